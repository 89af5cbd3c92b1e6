"""The tools that look closely at a run: its diagnosis, its players, and TensorBoard."""

from dataclasses import asdict
from typing import Any, Literal

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.codes import Learning
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.time_split import time_split
from mlagents_mcp.metrics.goal import GoalArgument
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.verdict import verdict_of
from mlagents_mcp.runs.view import telemetry
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tasks import tensorboard as boards
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import OfRun, Reply, RunState
from mlagents_mcp.tools.tool import BehaviorArguments, RunArguments, tool
from mlagents_mcp.trainer.results import read_json


class DiagnoseRun(BehaviorArguments):
    """The arguments of diagnose_run."""

    goal: GoalArgument = None


class Diagnosis(RunState, total=False):
    """The reply of diagnose_run."""

    judged_on: str
    learning: Learning
    verdict: str
    time_split: dict[str, Any] | None


@tool("reads")
def diagnose_run(project: Project, args: DiagnoseRun, _: Progress) -> Diagnosis:
    """Learn why a run failed, stalled, is slow or is not learning, with evidence and fixes. Use it before
    get_training_logs.
    """
    run = Run.named(project, args.run_id).judged_on(args.goal)
    behavior = run.behavior(args.behavior_name)
    state = replies.run_state(run, behavior, thorough=True, only=args.behavior_name)
    findings, verdict = state.get("findings", []), verdict_of(run, behavior)
    # The sentence itself tells of these, so only other trouble is put before it.
    others = (one for one in findings if one.severity != "info" and one.code not in ("not_learning", "reward_collapse"))
    split = time_split(read_json(run.files.timers_file), is_headless=bool(run.game.env_path and run.game.no_graphics))
    reply: Diagnosis = {
        **state,
        "findings": findings,
        "judged_on": verdict.key,
        "learning": verdict.learning,
        "verdict": next((f"{one.message} " for one in others), "") + verdict.sentence,
        "time_split": dict(split) if split else None,
    }
    notes = replies.curve_caveats(run, behavior)
    if run.state.inferred:
        notes.append("It was started by hand, so its console could not be read.")
    if run.state.live:
        notes.append(
            "The trainer writes its timers only at exit"
            + (", so time_split is of the launch before." if split else ".")
        )
    if notes:
        reply["note"] = " ".join(notes)
    return reply


class Telemetry(OfRun, total=False):
    """The reply of get_telemetry."""

    players: list[dict[str, Any]]


@tool("reads")
def get_telemetry(project: Project, args: RunArguments, _: Progress) -> Telemetry:
    """CPU, memory and own JSON metrics of a live run's Unity players, to find a leak. For training progress, use
    get_run_status.
    """
    run = Run.named(project, args.run_id)
    players = telemetry.sample_players(run) if run.state.live else []
    reply: Telemetry = {"run_id": run.id, "players": [asdict(player) for player in players]}
    if not run.state.live:
        reply["note"] = f"The run is {run.state.status}, so it has no players."
    elif not players:
        reply["note"] = "No player of it runs on this machine: it is starting, or trains in the Editor or elsewhere."
    elif all(player.port is None for player in players):
        reply["note"] = (
            "No player serves JSON at /metrics on loopback. That is the game's own doing, "
            "and a release build may have none."
        )
    return reply


class Tensorboard(Arguments):
    """The arguments of tensorboard."""

    action: Literal["start", "stop", "status"] = Field(description="What to do.")
    port: int | None = Field(default=None, ge=1, le=65535, description="Default: the first free from 6006.")


class Board(Reply, total=False):
    """The reply of tensorboard."""

    running: bool
    url: str | None


@tool("adds")
def tensorboard(project: Project, args: Tensorboard, progress: Progress) -> Board:
    """Start, stop or find this project's TensorBoard, for a person. To see curves yourself, use plot_metrics."""
    if args.action == "stop":
        boards.stop(project)
    board = boards.start(project, args.port, progress) if args.action == "start" else boards.current(project)
    reply: Board = {"running": board is not None, "url": board.url if board else None}
    if board and args.port not in (None, board.port):
        reply["note"] = "It was already running on another port. Stop it first to change that."
    return reply
