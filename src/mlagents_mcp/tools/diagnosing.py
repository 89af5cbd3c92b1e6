"""What is wrong, before a launch or with a run, and the instruments for looking closer."""

from dataclasses import asdict

from mlagents_mcp import tensorboard as boards
from mlagents_mcp.checks.learning import last_lesson_change, shape_of
from mlagents_mcp.checks.time_split import time_split
from mlagents_mcp.findings import errors, worst_first
from mlagents_mcp.metrics.score import score_key, window_mean
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.launch import setup_check
from mlagents_mcp.runs.view import telemetry
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import describe, replies
from mlagents_mcp.tools.arguments import CheckSetup, OfBehavior, OfRun, Tensorboard
from mlagents_mcp.trainer.results import read_json


def check_setup(project: Project, args: CheckSetup, progress: Progress) -> replies.Setup:
    planned = args.model_dump(exclude={"config_path", "probe"}, exclude_none=True)
    checks, trainer, config = setup_check.check_everything(project, args.config_path, planned, progress)
    behaviors = setup_check.probe_build(checks, config) if args.probe else None
    reply: replies.Setup = {
        "ok": not errors(checks.findings),
        "findings": worst_first(checks.findings),
        "trainer": str(trainer) if trainer else None,
        "versions": checks.versions,
        "skipped": checks.skipped,
    }
    if behaviors is not None:
        reply["behaviors"] = behaviors
    return reply


def diagnose_run(project: Project, args: OfBehavior, _: Progress) -> replies.Diagnosis:
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    state = describe.run_state(run, behavior, thorough=True, only=args.behavior_name)
    findings, key = state.get("findings", []), score_key(run.curves(behavior))
    trouble = next((f"{one.message} " for one in findings if one.severity != "info"), "")
    split = time_split(read_json(run.files.timers_file))
    reply: replies.Diagnosis = {
        **state,
        "findings": findings,
        "judged_on": key,
        "verdict": trouble + _learning(run, behavior, key),
        "time_split": dict(split) if split else None,
    }
    notes = describe.curve_caveats(run, behavior)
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


def _learning(run: Run, behavior: str | None, key: str) -> str:
    curves = run.curves(behavior)
    series = curves.scalars.get(key)
    if series is None or (now := window_mean(series, points=3)) is None:
        return "There is no score to judge yet." if run.state.live else "It has no score to judge."
    changed = last_lesson_change(curves)
    shape = shape_of(series, changed)
    if shape is None:
        return f"{key} began at {series.values[0]:.3f} and is lately {now:.3f}. It is too early to judge a trend."
    change = f"{key} went from {shape.means[0]:.3f} to {shape.means[-1]:.3f}{' in this lesson' if changed else ''}"
    if shape.improved:
        return f"It has learned: {change}, and {'is still rising' if shape.still_rising else 'has levelled off'}."
    fell = shape.means[0] - shape.means[-1] > shape.margin
    return f"{change}, which is {'a real fall' if fell else 'within its noise'}."


def get_telemetry(project: Project, args: OfRun, _: Progress) -> replies.Telemetry:
    run = Run.named(project, args.run_id)
    players = telemetry.sample_players(run) if run.state.live else []
    reply: replies.Telemetry = {"run_id": run.id, "players": [asdict(player) for player in players]}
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


def tensorboard(project: Project, args: Tensorboard, progress: Progress) -> replies.Board:
    if args.action == "stop":
        boards.stop(project)
    board = boards.start(project, args.port, progress) if args.action == "start" else boards.current(project)
    reply: replies.Board = {"running": board is not None, "url": board.url if board else None}
    if board and args.port not in (None, board.port):
        reply["note"] = "It was already running on another port. Stop it first to change that."
    return reply
