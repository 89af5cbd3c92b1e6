"""Runs side by side, in numbers and as a picture."""

import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mlagents_mcp.errors import Failure, did_you_mean
from mlagents_mcp.host.files import cache_dir, modified, write_atomically
from mlagents_mcp.metrics.comparison import rank
from mlagents_mcp.metrics.score import lessons, score_key
from mlagents_mcp.metrics.series import ELO, ENTROPY, EPISODE_LENGTH, GROUP_REWARD, REWARD, Series
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.launch.plan import game_in
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import describe, replies
from mlagents_mcp.tools.arguments import MAX_COMPARED, CompareRuns, PlotMetrics
from mlagents_mcp.trainer.config import values

_PLOTS_KEPT = 100
_GAME_SETTINGS = ("env_path", "num_envs", "num_areas", "time_scale", "env_args", "seed")


def _every_id(args: CompareRuns | PlotMetrics) -> list[str]:
    ids = list(dict.fromkeys([*args.run_ids, *(one for group in (args.groups or {}).values() for one in group)]))
    if len(ids) > MAX_COMPARED:
        raise Failure("limit_exceeded", f"That is {len(ids)} runs, and the limit is {MAX_COMPARED}.", "Name fewer.")
    return ids


def compare_runs(project: Project, args: CompareRuns, progress: Progress) -> replies.Comparison:
    process_table, key = ProcessTable(), args.metric_key
    entries: dict[str, replies.Compared] = {}
    measured: dict[str, tuple[Run, str, Series]] = {}
    for run_id in _every_id(args):
        progress.report(f"Reading {run_id}")
        try:
            run = Run(project, project.existing_run(run_id), process_table)
            behavior = run.behavior(args.behavior_name)
            scalars = run.curves(behavior).scalars
            if behavior is None or key not in scalars:
                fix = f"{did_you_mean(key, scalars)}get_metrics lists its available_keys."
                raise Failure("no_metrics", f"Run {run_id!r} has no {key!r}.", fix)
            measured[run_id] = (run, behavior, scalars[key])
            entries[run_id] = _entry(behavior, scalars[key], args.last_n)
        except Failure as failure:
            entries[run_id] = {"error": failure.message, "code": failure.code, "fix": failure.fix}
    groups = {name: [one for one in ids if one in measured] for name, ids in (args.groups or {}).items()}
    ranking = rank({run_id: series for run_id, (_, _, series) in measured.items()}, groups or None, key)
    differences = _differences({run_id: _settings(run, behavior) for run_id, (run, behavior, _) in measured.items()})
    reply: replies.Comparison = {
        "metric_key": key,
        "comparison": entries,
        "ranking": [
            {"rank": place, "run_id": one.run_id, "score": round(one.score, 4), "points": one.points}
            for place, one in enumerate(ranking.runs, 1)
        ],
        "ranked_over_steps": list(ranking.window),
        "settings_differences": differences,
        "caveats": [*ranking.caveats, *_caveats(key, measured, differences)],
    }
    if groups:
        reply["groups"] = {
            group.name: {
                "mean": round(group.mean, 4),
                "interval": describe.interval(group.interval),
                "run_ids": group.runs,
                "probability_better": {other: None if p is None else round(p, 4) for other, p in group.beats.items()},
            }
            for group in ranking.groups
        }
    return reply


def _entry(behavior: str, series: Series, last_n: int) -> replies.Compared:
    finite = list(filter(math.isfinite, series.values[:])) or [math.nan]
    return {
        "behavior_name": behavior,
        "final_value": round(series.values[-1], 4),
        "max_value": round(max(finite), 4),
        "min_value": round(min(finite), 4),
        "num_points": len(series),
        "final_step": series.steps[-1],
        "trend": describe.points(series, last_n),
    }


def _settings(run: Run, behavior: str) -> dict[str, Any]:
    """Empty when nothing says what the run was trained with."""
    settings = run.settings(behavior)
    if settings is None:
        return {}
    game = run.effective_attempt.settings.game if run.effective_attempt else game_in(run.config)
    parent = run.record.parents.get(behavior) if run.record else None
    settings = settings | {"init_path": parent.path if parent else settings["init_path"]}
    known = {name: getattr(game, name) for name in _GAME_SETTINGS} if run.config else {}
    return values.flatten(
        values.for_json(settings | known | {"environment_parameters": run.config.get("environment_parameters")})
    )


def _differences(settings: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    known = {run_id: found for run_id, found in settings.items() if found}
    table = {
        key: {run_id: found.get(key) for run_id, found in known.items()}
        for key in sorted({k for f in known.values() for k in f})
    }
    return {key: row for key, row in table.items() if any(value != next(iter(row.values())) for value in row.values())}


def _caveats(key: str, measured: Mapping[str, tuple[Run, str, Series]], differences: Mapping[str, Any]) -> list[str]:
    curves = [run.curves(behavior) for run, behavior, _ in measured.values()]
    self_play = any(ELO in one.scalars for one in curves) or any(
        (run.settings(b) or {}).get("self_play") for run, b, _ in measured.values()
    )
    caveats = []
    if "num_envs" in differences:
        caveats.append("num_envs differs, which by itself changes how much is learned in a given number of steps.")
    if self_play and key in (REWARD, GROUP_REWARD):
        caveats.append(
            "Under self-play, reward is not comparable: each run plays its own opponent, which improves with it."
        )
    if key == ELO:
        caveats.append(
            "Each ELO is measured against that run's own past selves, so it shows progress and not strength."
        )
    if key == REWARD and any(score_key(one) == GROUP_REWARD for one in curves):
        caveats.append(f"These are team runs, whose signal is in {GROUP_REWARD}.")
    if len({tuple(sorted(lessons(one).items())) for one in curves if lessons(one)}) > 1:
        caveats.append("The runs are in different curriculum lessons, and a harder lesson pays less.")
    if len({behavior for _, behavior, _ in measured.values()}) > 1:
        caveats.append("The runs' behaviors have different names; see behavior_name in each entry.")
    return caveats


def plot_metrics(project: Project, args: PlotMetrics, _: Progress) -> replies.Plot:
    from mlagents_mcp.metrics.plot import render  # matplotlib takes half a second

    runs = [Run.named(project, run_id) for run_id in _every_id(args)]
    behaviors = {run.id: run.behavior(args.behavior_name) for run in runs}
    curves = {run.id: run.curves(behaviors[run.id]) for run in runs}
    available = sorted({key for one in curves.values() for key in one.scalars})
    usual = [*map(score_key, curves.values()), EPISODE_LENGTH, ENTROPY, "Losses/Value Loss"]
    wanted = list(dict.fromkeys(args.metric_keys or usual))
    keys = [key for key in wanted if key in available]
    if not keys:
        fix = (
            f"{did_you_mean(wanted[0], available)}Choose from available_keys."
            if available
            else "Wait for the first summary."
        )
        raise Failure("no_metrics", "There is nothing to plot.", fix, available_keys=available)
    image = render(
        curves, keys, args.groups, args.smoothing, ", ".join(dict.fromkeys(filter(None, behaviors.values())))
    )
    path = cache_dir() / "plots" / f"{hashlib.sha256(image).hexdigest()[:16]}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, image, durable=False)
    for old in sorted(path.parent.glob("*.png"), key=modified)[:-_PLOTS_KEPT]:
        with suppress(OSError):
            old.unlink()
    reply: replies.Plot = {"path": str(path), "metric_keys": keys, "behavior_names": behaviors}
    absent = [key for key in args.metric_keys or () if key not in available]
    absent += [run_id for run_id, found in curves.items() if not found.scalars]
    if absent:
        reply["note"] = f"Left out for lack of data: {', '.join(absent)}."
    return reply
