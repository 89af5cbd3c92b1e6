"""What differs between runs, and what makes their curves unfit to compare. Each run comes with one of its behaviors."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.metrics.comparison import Ranking
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.score import Score, lessons, share_curricula
from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, REWARD, TEAM_REWARD
from mlagents_mcp.metrics.trend import FEWEST_POINTS
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import values

_GAME_SETTINGS = ("env_path", "num_envs", "num_areas", "time_scale", "env_args", "seed")


def _settings(run: Run, behavior: str) -> dict[str, Any]:
    """Empty when nothing says what the run was trained with."""
    settings = run.settings(behavior)
    if settings is None:
        return {}
    parent = run.record.parents.get(behavior) if run.record else None
    settings = settings | {"init_path": parent.path if parent else settings["init_path"]}
    known = {name: getattr(run.game, name) for name in _GAME_SETTINGS} if run.config else {}
    return values.flatten(
        values.for_json(settings | known | {"environment_parameters": run.config.get("environment_parameters")})
    )


def settings_differences(runs: Mapping[Run, str]) -> dict[str, dict[str, Any]]:
    """Returns each setting that is not the same in all runs, with its value in each."""
    known = {run.id: found for run, behavior in runs.items() if (found := _settings(run, behavior))}
    table = {
        key: {run_id: found.get(key) for run_id, found in known.items()}
        for key in sorted({k for f in known.values() for k in f})
    }
    return {key: row for key, row in table.items() if any(value != next(iter(row.values())) for value in row.values())}


def comparison_caveats(key: str, runs: Mapping[Run, str], differences: Mapping[str, Any]) -> list[str]:
    curves = [run.curves(behavior) for run, behavior in runs.items()]
    self_play = any(ELO in one.scalars for one in curves) or any(
        (run.settings(b) or {}).get("self_play") for run, b in runs.items()
    )
    caveats = []
    if "num_envs" in differences:
        caveats.append("num_envs differs, which by itself changes how much is learned in a given number of steps.")
    if self_play and key in (REWARD, GROUP_REWARD, TEAM_REWARD):
        caveats.append(
            "Under self-play, reward is not comparable: each run plays its own opponent, which improves with it. "
            "rank_models plays them against each other."
        )
    if key == ELO:
        caveats.append(
            "Each ELO is measured against that run's own past selves, so it shows progress and not strength. "
            "rank_models plays the models against each other."
        )
    if key == REWARD and (team_keys := {Score(own).reward_key for own in curves} - {REWARD}):
        caveats.append(f"These are team runs, whose signal is in {min(team_keys)}.")
    if not share_curricula(curves):
        caveats.append(
            "The runs do not share a curriculum, so their tasks may differ. Lessons did not count in the ranking. "
            "rank_models plays them all at one lesson."
        )
    elif len({tuple(sorted(lessons(one).items())) for one in curves}) > 1:
        caveats.append("The runs are in different lessons. A harder one pays less, so it ranks above a higher value.")
    if len(set(runs.values())) > 1:
        caveats.append("The runs' behaviors have different names; see behavior_name in each entry.")
    return caveats


def shared_goal(project: Project, run_ids: Sequence[str], behavior: str | None, process_table: ProcessTable) -> Goal:
    """Returns what most of these runs are judged on. A goal that the developer gave comes before the usual score."""
    votes: Counter[Goal] = Counter()
    for run_id in run_ids:
        with suppress(Failure):  # the comparison says what is wrong with that run
            run = Run(project, project.existing_run(run_id), process_table)
            score = Score(run.curves(run.behavior(behavior)))
            if score.series is not None:
                votes[score.goal] += len(run_ids) if score.goal == run.goal else 1
    return votes.most_common(1)[0][0] if votes else Goal(metric=REWARD)


def check_same_game(runs: Mapping[Run, str], ranking: Ranking) -> Iterator[Finding]:
    fix = "If the rewards have changed, compare the models with rank_models in one build."
    ranked = {run.run_id for run in ranking.runs}
    attempts = {run.id: run.effective_attempt for run in runs}
    hashes = {name: attempt.settings.build_hash for name, attempt in attempts.items() if attempt}
    if len(set(filter(None, hashes.values()))) > 1:
        evidence = ", ".join([f"{name}: {digest[:12]}" for name, digest in hashes.items() if digest][:8])
        message = "The runs were trained in different builds of the game."
        yield Finding("build_changed", "warning", message, evidence, fix)
    elif starts := _unlike_at_first({run: behavior for run, behavior in runs.items() if run.id in ranked}):
        message = "The runs earned so differently before they had learned that their rewards probably differ."
        yield Finding("build_changed", "warning", message, starts, fix)


def _unlike_at_first(runs: Mapping[Run, str]) -> str | None:
    """Untrained policies score alike in one game. A first summary may hold some learning, but no more than a run."""
    starts = []
    for run, behavior in runs.items():
        series = run.rewards(behavior)
        rewards = list(filter(math.isfinite, series.values[:])) if series else []
        if len(rewards) >= FEWEST_POINTS and not run.facts(behavior).warm_started:
            starts.append((rewards[0], max(rewards) - min(rewards), run.id))
    for (low, low_span, lower), (high, high_span, higher) in combinations(sorted(starts), 2):
        if high - low > max(2 * low_span, 2 * high_span, abs(low) / 2, abs(high) / 2):
            return f"In its first summary, {lower} earned {low:.4g} and {higher} {high:.4g}."
    return None
