"""Why a folder that we did not launch shows no training."""

import os
from pathlib import Path, PureWindowsPath

from mlagents_mcp.base.codes import EndReason
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.pointers import check_pointers
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.trainer.config.settings import section
from mlagents_mcp.trainer.results import ResultFolder, newest_launch
from mlagents_mcp.trainer.timers import last_exit

_DEFAULT_TIMEOUT = 60
_NOT_BUILDS = (".yaml", ".yml", ".json", ".unity", ".onnx", ".pt")


def explained_state(files: ResultFolder) -> State | None:
    """Returns the state if the folder's files name a reason."""
    unread = check_pointers(files) or _holds_runs(files)
    for found in unread or _unconnected(files):
        reason: EndReason = "interrupted" if unread else "error"
        return State(end_reason=reason, inferred=True, detail=f"{found.message} {found.evidence}", findings=(found,))
    return None


def nested_runs(folder: Path | str) -> list[Path]:
    """Returns the runs in a folder that is no run itself."""
    is_run = any(os.path.isdir(f"{folder}{os.sep}{name}") for name in ("run_logs", ".mlagents-mcp"))
    return [] if is_run or newest_launch(folder) else ResultFolder(Path(folder)).runs_inside()


def _holds_runs(files: ResultFolder) -> list[Finding]:
    inside = nested_runs(files.path)
    if not inside:
        return []
    names = ", ".join(path.relative_to(files.path.parent).as_posix() for path in inside[:10])
    message = f"{files.path.name!r} is not a run, but a folder that holds runs."
    fix = f"Move them up into {files.path.parent}, or set MLAGENTS_RESULTS_DIR to {inside[0].parent}."
    return [Finding("holds_other_runs", "warning", message, f"It holds {names}.", fix)]


def _unconnected(files: ResultFolder) -> list[Finding]:
    ended = last_exit(files)
    if ended is None or ended.stepped:
        return []
    game = section(stored_config(files.saved_config), "env_settings")
    if PureWindowsPath(str(game.get("env_path"))).suffix.lower() in _NOT_BUILDS:
        fix = "Give the config without --env. --env takes the built game, and is left out to train in the Editor."
        return [Finding("build_missing", "warning", "env_path is not a build.", f"It is {game['env_path']}.", fix)]
    timeout = game["timeout_wait"] if isinstance(game.get("timeout_wait"), int) else _DEFAULT_TIMEOUT
    if ended.waited < timeout and not ended.broken_off:
        return []  # a game that connects, and has a behavior that the config lacks, ends like this
    how = "was broken off" if ended.broken_off else "gave up"
    evidence = f"timers.json shows that the trainer {how} after {ended.waited:.0f} s, with no step from the game."
    fix = (
        f"Check that {game['env_path']} starts, and that its first scene has an agent that asks for decisions."
        if game.get("env_path")
        else f"Start it again and press Play within {timeout} s, in a scene whose agent has Behavior Type Default "
        "and a Decision Requester."
    )
    message = "The game never connected, or never asked for a decision."
    return [Finding("never_connected", "warning", message, evidence, fix)]
