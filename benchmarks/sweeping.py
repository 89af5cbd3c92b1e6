"""The default sweep against random search without early stopping, replayed on recorded curves.

Both train the baseline and then their trials, one at a time, on one recorded seed. A setting's worth is its score on
the other seeds. The goal is the lower worth of the two winners, and a search has reached it once its leader is worth
that much. Every step until then counts. The default sweep has no confirming runs, so there are none to count.
"""

import random
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean, quantiles
from typing import NamedTuple

from measuring import Row
from optuna.trial import TrialState
from sweep_curves import SEEDS, STEPS, TASKS, UNTUNED, Task, record_missing

from mlagents_mcp.campaigns.request import Job, Sweep
from mlagents_mcp.campaigns.stages.search import RUNGS, Search, TrialResult, is_hopeless, rungs_of
from mlagents_mcp.campaigns.sweep_planning import trial_count
from mlagents_mcp.metrics.score import Score

_REPEATS = 100
_DEFAULT = Sweep(job=Job(config_path="unused"))
_RANDOM = _DEFAULT.model_copy(update={"sampler": "random", "stop_early": False})


class Progress(NamedTuple):
    """Where a search stands when one of its runs has ended."""

    steps: int
    worth: float  # of its leader


@cache
def _recorded(task: Task, setting: int | None, seed: int) -> tuple[float, dict[int, float]]:
    score = Score(task.curves(UNTUNED if setting is None else task.settings[setting], seed))
    return score.final, rungs_of(score, STEPS)


def replay(task: Task, sweep: Sweep, repeat: int) -> list[Progress]:
    def worth(setting: int | None) -> float:
        return fmean(_recorded(task, setting, other)[0] for other in SEEDS if other != seed)

    seed = SEEDS[repeat % len(SEEDS)]
    search = Search(task.space, task.config, sweep.sampler, 1000 * repeat)
    baseline = TrialResult({}, TrialState.COMPLETE, *_recorded(task, None, seed))
    best, history, progress = baseline.value, [], [Progress(STEPS, worth(None))]
    for _ in range(trial_count(sweep)):
        params = search.suggest(history)
        setting = task.nearest(params)
        final, rungs = _recorded(task, setting, seed)
        result, trained, leader = TrialResult(params, TrialState.COMPLETE, final, rungs), STEPS, progress[-1].worth
        for rung in rungs if sweep.stop_early else ():
            so_far = {at: value for at, value in rungs.items() if at <= rung}
            if is_hopeless(TrialResult(params, TrialState.RUNNING, None, so_far), history, baseline):
                result, trained = TrialResult(params, TrialState.PRUNED, None, so_far), rung * STEPS // RUNGS
                break
        if result.value is not None and result.value > best:
            best, leader = result.value, worth(setting)
        history.append(result)
        progress.append(Progress(progress[-1].steps + trained, leader))
    return progress


def _steps_to_goal(*searches: list[Progress]) -> list[int]:
    goal = min(search[-1].worth for search in searches)
    return [next(point.steps for point in search if point.worth >= goal) for search in searches]


def _ratio(pairs: Sequence[Sequence[int]]) -> float:
    ours, theirs = map(sum, zip(*pairs, strict=True))
    return ours / theirs


def compare(task: Task, ours: list[list[Progress]], theirs: list[list[Progress]]) -> Row:
    pairs = list(map(_steps_to_goal, ours, theirs))
    ratio, draw = _ratio(pairs), random.Random(0)
    low, *_, high = quantiles((_ratio(draw.choices(pairs, k=len(pairs))) for _ in range(1000)), n=40)
    first, _, third = quantiles(_ratio([pair]) for pair in pairs)
    whole = _ratio([(one[-1].steps, other[-1].steps) for one, other in zip(ours, theirs, strict=True)])
    our_worth, their_worth = (fmean(search[-1].worth for search in side) for side in (ours, theirs))
    measured = (
        f"{ratio:.2f} of random search's (95% interval {low:.2f} to {high:.2f}; half of the {len(pairs)} repeats "
        f"lie between {first:.2f} and {third:.2f}). The whole sweep takes {whole:.2f} of its steps, and the winners "
        f"score {our_worth:.2f} against {their_worth:.2f}, where the baseline scores "
        f"{fmean(search[0].worth for search in ours):.2f}"
    )
    return Row(f"The default sweep's steps to an equally good setting, {task.name}", measured, "0.5", ratio <= 0.5)


def measure() -> Iterator[Row]:
    record_missing()
    for task in TASKS:
        yield compare(task, *([replay(task, one, repeat) for repeat in range(_REPEATS)] for one in (_DEFAULT, _RANDOM)))
