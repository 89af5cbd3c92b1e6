"""The tools that put runs side by side, in numbers and as a picture."""

import math
from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.metrics.comparison import rank
from mlagents_mcp.metrics.goal import GoalArgument, as_goal, goal_for_metric
from mlagents_mcp.metrics.plot_files import save_plot
from mlagents_mcp.metrics.score import Score, share_curricula
from mlagents_mcp.metrics.series import ELO, ENTROPY, EPISODE_LENGTH, Series
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.comparison import (
    check_same_game,
    comparison_caveats,
    settings_differences,
    shared_goal,
)
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import Point, Reply
from mlagents_mcp.tools.tool import MAX_COMPARED, BehaviorName, Groups, LastN, tool


class CompareRuns(Arguments):
    """The arguments of compare_runs."""

    run_ids: list[str] = Field(max_length=MAX_COMPARED, description="The runs.")
    metric_key: str | None = Field(default=None, description="Default: the goal, or else ELO or reward.")
    goal: GoalArgument = None
    last_n: LastN = 20
    groups: Groups = None
    behavior_name: BehaviorName = None


class Compared(Reply, total=False):
    """One run's values of the metric, or why it has none."""

    behavior_name: str | None
    final_value: float | None
    max_value: float | None
    min_value: float | None
    num_points: int
    final_step: int
    trend: list[Point]


class Ranked(TypedDict, total=False):
    """A run's place in the ranking."""

    rank: int
    run_id: str
    score: float
    points: int


class GroupResult(TypedDict):
    """The mean of a group of seeds, and how sure its lead is."""

    mean: float
    interval: list[float] | None
    run_ids: list[str]
    probability_better: dict[str, float | None]


class Comparison(Reply, total=False):
    """The reply of compare_runs."""

    metric_key: str
    judged_on: str
    comparison: dict[str, Compared]
    ranking: list[Ranked]
    ranked_over_steps: list[int]
    groups: dict[str, GroupResult]
    settings_differences: dict[str, dict[str, Any]]
    caveats: list[str]


@tool("reads", legacy=True, whole=("comparison",))
def compare_runs(project: Project, args: CompareRuns, progress: Progress) -> Comparison:
    """Learn which settings trained better: it compares the curves of runs or groups of seeds, and plays nothing. To
    learn which model is better, use rank_models.
    """
    process_table = ProcessTable()
    goal = as_goal(args.goal)
    if goal and args.metric_key not in (None, "", goal.metric):
        raise Failure("invalid_argument", "metric_key and goal name different metrics.", "Give only one of them.")
    goal = goal or shared_goal(project, _every_id(args), args.behavior_name, process_table)
    goal = goal_for_metric(args.metric_key, goal) or goal
    key = goal.metric
    entries: dict[str, Compared] = {}
    measured: dict[Run, str] = {}
    for run_id in _every_id(args):
        progress.report(f"Reading {run_id}")
        try:
            run = Run(project, project.existing_run(run_id), process_table)
            behavior = run.behavior(args.behavior_name)
            scalars = run.curves(behavior).scalars
            if behavior is None or key not in scalars:
                fix = f"{did_you_mean(key, scalars)}get_metrics lists its available_keys."
                raise Failure("no_metrics", f"Run {run_id!r} has no {key!r}.", fix)
            measured[run] = behavior
            entries[run_id] = _entry(behavior, scalars[key], args.last_n)
        except Failure as failure:
            entries[run_id] = {"error": failure.message, "code": failure.code, "fix": failure.fix}
    curves = {run.id: run.curves(behavior).scalars[key] for run, behavior in measured.items()}
    groups = {name: [one for one in ids if one in curves] for name, ids in (args.groups or {}).items()}
    scores = {run.id: Score(run.curves(behavior)) for run, behavior in measured.items()}
    by_lesson = share_curricula(score.curves for score in scores.values())
    ranking = rank(curves, groups or None, goal, lambda run_id, step: scores[run_id].lesson(step) if by_lesson else 0)
    differences = settings_differences(measured)
    reply: Comparison = {
        "metric_key": key,
        "judged_on": key,
        "comparison": entries,
        "ranking": [
            {"rank": place, "run_id": one.run_id, "score": round(one.score, 4), "points": one.points}
            for place, one in enumerate(ranking.runs, 1)
        ],
        "ranked_over_steps": list(ranking.window),
        "settings_differences": differences,
        "caveats": [*ranking.caveats, *comparison_caveats(key, measured, differences)],
    }
    if findings := list(check_same_game(measured, ranking)):
        reply["findings"] = findings
    if key == ELO and len(ranking.runs) > 1:
        reply["note"] = "ELO cannot be compared between runs. To learn which model is stronger, use rank_models."
    if groups:
        reply["groups"] = {
            group.name: {
                "mean": round(group.mean, 4),
                "interval": replies.interval(group.interval),
                "run_ids": group.runs,
                "probability_better": {other: replies.rounded(p) for other, p in group.beats.items()},
            }
            for group in ranking.groups
        }
    return reply


def _entry(behavior: str, series: Series, last_n: int) -> Compared:
    finite = list(filter(math.isfinite, series.values[:])) or [math.nan]
    return {
        "behavior_name": behavior,
        "final_value": round(series.values[-1], 4),
        "max_value": round(max(finite), 4),
        "min_value": round(min(finite), 4),
        "num_points": len(series),
        "final_step": series.steps[-1],
        "trend": replies.points(series, last_n),
    }


class PlotMetrics(Arguments):
    """The arguments of plot_metrics."""

    run_ids: list[str] = Field(max_length=MAX_COMPARED, description="The runs.")
    metric_keys: list[str] | None = Field(
        default=None, description="One panel each. Default: score, length, entropy, loss."
    )
    behavior_name: BehaviorName = None
    groups: Groups = None
    smoothing: float = Field(default=0.6, ge=0, le=1, description="As in TensorBoard; 0 for none.")


class Plot(Reply, total=False):
    """The reply of plot_metrics."""

    path: str
    metric_keys: list[str]
    behavior_names: dict[str, str | None]
    available_keys: list[str]


@tool("reads", image="path")
def plot_metrics(project: Project, args: PlotMetrics, _: Progress) -> Plot:
    """Show the learning curves of one or more runs as a PNG. For numbers use get_metrics, and for a page to share
    write_report.
    """
    from mlagents_mcp.metrics.plot import render  # matplotlib takes half a second

    runs = [Run.named(project, run_id) for run_id in _every_id(args)]
    behaviors = {run.id: run.behavior(args.behavior_name) for run in runs}
    curves = {run.id: run.curves(behaviors[run.id]) for run in runs}
    available = sorted({key for one in curves.values() for key in one.scalars})
    scores = [Score(own) for own in curves.values()]
    usual = [
        *(key for score in scores for key in (score.progress_key, score.key)),
        EPISODE_LENGTH,
        ENTROPY,
        "Losses/Value Loss",
    ]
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
    reply: Plot = {"path": str(save_plot(image)), "metric_keys": keys, "behavior_names": behaviors}
    absent = [key for key in args.metric_keys or () if key not in available]
    absent += [run_id for run_id, found in curves.items() if not found.scalars]
    if absent:
        reply["note"] = f"Left out for lack of data: {', '.join(absent)}."
    return reply


def _every_id(args: CompareRuns | PlotMetrics) -> list[str]:
    ids = list(dict.fromkeys([*args.run_ids, *(one for group in (args.groups or {}).values() for one in group)]))
    if len(ids) > MAX_COMPARED:
        raise Failure("limit_exceeded", f"That is {len(ids)} runs, and the limit is {MAX_COMPARED}.", "Name fewer.")
    return ids
