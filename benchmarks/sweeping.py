"""The default sweep against unpruned random search: the steps that each takes to find an equally good setting.

Both search the default space from one seed. A setting's confirmed score is its mean on three fresh seeds, and the goal
is the lower of the two winners' confirmed scores. A search has found it with the first trial that scored that much and
is confirmed to, or else with its winner. The steps of confirming are counted for neither.
"""

import json
from collections.abc import Iterator
from functools import cache
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple

from measuring import Row, scratch_project

from mlagents_mcp.campaigns.records import Campaign
from support.workspace import Workspace

_REPEATS, _TRIALS, _STEPS = 3, 16, 16_000
_FRESH_SEEDS = (1_000_001, 1_000_002, 1_000_003)
_SEARCHES = {"default": {}, "random": {"sampler": "random", "stop_early": False}}
_numbers = count()


class Trial(NamedTuple):
    params: str
    score: float | None  # None when it was dropped
    steps_so_far: int


def _run(project: Workspace, **plan: Any) -> tuple[str, list[dict[str, Any]]]:
    name = f"c{next(_numbers)}"
    project.server.ok("start_campaign", name=name, max_parallel=2, **plan)
    ended = project.server.ok("get_campaign", name=name, wait_timeout=3600, limit=-1)
    assert ended["status"] == "completed", ended
    return name, ended["runs"]


def _search(project: Workspace, seed: int, options: dict[str, Any]) -> list[Trial]:
    name, runs = _run(project, sweep={"job": project.job("", seed=seed), "trials": _TRIALS, **options})
    trials, steps = [], 0
    for trial, run in zip(Campaign(project.settings, name).read().trials, runs, strict=True):
        steps += run["step"]
        trials.append(Trial(json.dumps(trial.params), run["score"] if run["status"] == "completed" else None, steps))
    return trials


@cache
def _confirmed(project: Workspace, params: str) -> float:
    overrides = {f"behaviors.Seeker.{key}": value for key, value in json.loads(params).items()}
    jobs = [project.job(f"confirm-{next(_numbers)}", seed=seed, overrides=overrides) for seed in _FRESH_SEEDS]
    return fmean(run["score"] for run in _run(project, jobs=jobs)[1])


def _winner(trials: list[Trial]) -> Trial:
    return max((trial for trial in trials if trial.score is not None), key=lambda trial: trial.score)


def _steps_to(project: Workspace, trials: list[Trial], goal: float) -> int:
    promising = (one for one in trials if one == _winner(trials) or (one.score is not None and one.score >= goal))
    return next(trial.steps_so_far for trial in promising if _confirmed(project, trial.params) >= goal)


def measure() -> Iterator[Row]:
    with scratch_project(real_trainer=True) as project:
        project.config(max_steps=_STEPS, summary_freq=400, checkpoint_interval=_STEPS)
        to_goal, in_all, best = ({name: [] for name in _SEARCHES} for _ in range(3))
        for repeat in range(_REPEATS):
            searches = {name: _search(project, 1000 * repeat, options) for name, options in _SEARCHES.items()}
            scores = {name: _confirmed(project, _winner(trials).params) for name, trials in searches.items()}
            for name, trials in searches.items():
                to_goal[name].append(_steps_to(project, trials, min(scores.values())))
                in_all[name].append(trials[-1].steps_so_far)
                best[name].append(scores[name])
    ratio, whole = (sum(steps["default"]) / sum(steps["random"]) for steps in (to_goal, in_all))
    each = ", ".join(f"{ours / theirs:.2f}" for ours, theirs in zip(*to_goal.values(), strict=True))
    measured = (
        f"{ratio:.2f} of random search's (each repeat: {each}). All {_TRIALS} trials take {whole:.2f} of its steps, "
        f"and the winners confirm at {fmean(best['default']):.2f} against {fmean(best['random']):.2f}"
    )
    yield Row("The default sweep's steps to an equally good setting", measured, "0.5", ratio <= 0.5)
