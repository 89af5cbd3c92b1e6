"""The tools that give a run's curves and logs."""

from typing import Literal

from pydantic import Field

from mlagents_mcp.base.codes import Status
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.metrics.series import EPISODE_LENGTH, REWARD, Series
from mlagents_mcp.metrics.summaries import thin
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view import logs
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import OfRun, Point
from mlagents_mcp.tools.tool import BehaviorArguments, LastN, RunArguments, tool

USUAL_KEYS = (REWARD, EPISODE_LENGTH, "Losses/Policy Loss", "Losses/Value Loss", "Policy/Learning Rate")


class GetMetrics(BehaviorArguments):
    """The arguments of get_metrics."""

    metric_keys: list[str] | None = Field(
        default=None, description="Exact keys. Default: reward, length, losses, learning rate."
    )
    last_n: LastN = 20
    max_points: int | None = Field(default=None, ge=2, description="The whole curve, thinned to this many points.")


class Metrics(OfRun, total=False):
    """The reply of get_metrics."""

    metrics: dict[str, list[Point]]
    total_points: dict[str, int]
    available_keys: list[str]
    caveats: list[str]


@tool("reads", legacy=True)
def get_metrics(project: Project, args: GetMetrics, _: Progress) -> Metrics:
    """A run's curves as numbers, with available_keys, custom statistics included. For a picture, use plot_metrics."""
    try:
        run = Run.named(project, args.run_id)
    except Failure as failure:
        if failure.code != "run_not_found":
            raise
        return {"run_id": args.run_id, "metrics": {}, "note": f"{failure.message} {failure.fix}"}
    behavior = run.behavior(args.behavior_name)
    scalars = run.curves(behavior).scalars
    found = {key: scalars[key] for key in args.metric_keys or USUAL_KEYS if key in scalars}
    reply: Metrics = {
        **replies.of_run(run, behavior),
        "metrics": {key: _curve(series, args) for key, series in found.items()},
        "total_points": {key: len(series) for key, series in found.items()},
        "available_keys": sorted(scalars),
    }
    if not scalars:
        reply["note"] = "There are no metrics yet. The first come after summary_freq steps."
    elif missing := [key for key in args.metric_keys or ([] if found else USUAL_KEYS) if key not in scalars]:
        reply["note"] = f"The run has no {missing[0]!r}. {did_you_mean(missing[0], scalars)}See available_keys."
    if caveats := replies.curve_caveats(run, behavior):
        reply["caveats"] = caveats
    return reply


def _curve(series: Series, args: GetMetrics) -> list[Point]:
    if args.max_points:
        return [{"step": step, "value": round(value, 6)} for step, value in thin(series, args.max_points)]
    return replies.points(series, args.last_n, 6)


class GetTrainingLogs(RunArguments):
    """The arguments of get_training_logs."""

    last_n_lines: LastN = 50
    source: Literal["trainer", "player"] = Field(
        default="trainer", description="player: Unity's logs, with repeats folded."
    )
    contains: str | None = Field(default=None, description="Only lines with this text, in any case.")


class Logs(OfRun, total=False):
    """The reply of get_training_logs."""

    status: Status
    log_lines: list[str]
    total_buffered: int


@tool("reads", legacy=True)
def get_training_logs(project: Project, args: GetTrainingLogs, _: Progress) -> Logs:
    """Read the trainer's console, or the game's log, where C# exceptions go. Try diagnose_run first."""
    run, wanted = Run.named(project, args.run_id), (args.contains or "").casefold()
    if args.source == "player":
        paths, (lines, whole) = logs.game_logs(run), logs.player_lines(run, wanted)
        absent = "It has no Player log, and no messages of the Editor were kept. Look in Unity's Console window."
    else:
        paths, (lines, whole) = logs.console_files(run), logs.trainer_lines(run)
        lines = [line for line in lines if wanted in line.casefold()] if wanted else lines
        absent = (
            "Its trainer has not started."
            if run.record
            else "It was started by hand, so its console was not kept. Try source='player'."
        )
    reply: Logs = {
        "run_id": run.id,
        "status": run.state.status,
        "log_lines": replies.newest(lines, args.last_n_lines),
        "total_buffered": len(lines),
    }
    if not paths:
        reply["note"] = absent
    elif not whole:
        reply["note"] = f"Only the last {logs.WINDOW_BYTES // 2**20} MB were read. The rest is in {paths[-1].parent}."
    return reply
