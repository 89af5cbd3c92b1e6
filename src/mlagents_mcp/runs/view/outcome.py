"""Why a launch ended, from evidence. The trainer exits 0 after many failures, so its exit code is never enough."""

import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from mlagents_mcp.errors import Failure
from mlagents_mcp.host.files import modified
from mlagents_mcp.host.processes import HOST
from mlagents_mcp.host.spawn import INTERRUPTED_CODES
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.status import EndReason, State, status_of
from mlagents_mcp.runs.store.records import Attempt, Outcome, RunFiles, StopRequest
from mlagents_mcp.trainer.config import document
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, parse_hyperparameter_text
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.results import newest_launch, read_status
from mlagents_mcp.trainer.weights import is_intact

_QUIET_SECONDS = 120.0  # another machine's trainer counts as live until it has been silent for this long


@lru_cache(maxsize=256)
def _parsed(path: Path, _version: tuple[int, int, int]) -> dict[Any, Any]:
    return document.read(path, saved=True).data


def stored_config(path: Path) -> dict[Any, Any]:
    """Shared, so never to be changed. Empty for a file that is missing or half-written."""
    with suppress(OSError, Failure):
        stat = os.stat(path)
        return _parsed(path, (stat.st_mtime_ns, stat.st_size, stat.st_ino))
    return {}


def saved_models(files: RunFiles, attempt: Attempt) -> dict[str, int]:
    """The step of each final model that the attempt wrote, untrained ones included."""
    since = modified(files.attempt(attempt.number).config)  # the file system's clock, which may not be ours
    saved = {}
    for behavior in files.behaviors():
        if modified(final := files.final_model(behavior)) >= since and is_intact(final):
            numbered = files.numbered(behavior).items()
            steps = [step for step, found in numbered if max(map(modified, found.values())) >= since]
            saved[behavior] = max(steps) if steps else read_curves(files.path / behavior).last_step
    return saved


def judge(files: RunFiles, attempt: Attempt, console: Console, code: int | None, stop: StopRequest | None) -> Outcome:
    """`code` is None when nobody saw the trainer exit."""
    config = stored_config(files.attempt(attempt.number).config)
    saved = saved_models(files, attempt)
    expected = {*saved, *console.behaviors}
    reached = bool(saved) and all(saved.get(b, -1) >= behavior_settings(config, b)["max_steps"] for b in expected)
    clean = not (console.gave_up or console.policy_load_errors or console.thread_died)
    if code is None:
        clean &= bool(saved) and not console.exceptions
    reason: EndReason
    detail = ""
    if reached and clean and (code in (0, None) or stop):
        reason = "max_steps"
    elif stop and status_of(stop.reason) == "completed" and not any(saved.values()):
        reason, detail = "error", f"{stop.detail} No model was saved."
    elif stop:
        reason, detail = stop.reason, stop.detail
    elif code in INTERRUPTED_CODES or (clean and console.interrupted and code in (0, None)):
        reason, detail = "interrupted", "Something other than stop_training interrupted the trainer."
    elif code is None and not console.exceptions and not console.gave_up:
        reason, detail = "lost", "Its processes vanished."
    else:
        reason = "error"
    trained = {behavior: step for behavior, step in saved.items() if step}
    return Outcome(end_reason=reason, ended_at=time.time(), detail=detail, return_code=code, saved=trained)


def settings_by_hand(files: RunFiles, behavior: str, curves: Curves | None = None) -> dict[str, Any] | None:
    """The saved config is only written at exit, so that of a live or killed launch is in its event file alone."""
    config = stored_config(files.saved_config)
    if behavior in behavior_names(config) and _exited(files):
        return behavior_settings(config, behavior)
    launches = (curves or read_curves(files.path / behavior)).launches
    if printed := parse_hyperparameter_text(launches[-1].settings if launches else ""):
        return behavior_settings({"behaviors": {behavior: printed}}, behavior)
    return behavior_settings(config, behavior) if behavior in behavior_names(config) else None


def _exited(files: RunFiles) -> bool:
    return max((saved.saved_at for saved in read_status(files).values()), default=-1) >= newest_launch(files.path)


def infer(files: RunFiles) -> State:
    """For a trainer that we did not start, and that does not run on this machine."""

    def ended(reason: EndReason, detail: str = "") -> State:
        return State(end_reason=reason, inferred=True, detail=detail)

    if _exited(files):
        steps = {behavior: saved.final_step or max(saved.rewards) for behavior, saved in read_status(files).items()}
    else:
        curves = {behavior: read_curves(files.path / behavior) for behavior in files.behaviors()}
        steps = {behavior: found.last_step for behavior, found in curves.items() if found.last_step}
        if host := next(filter(None, map(_writing_elsewhere, curves.values())), None):
            return State("training", inferred=True, detail=f"A trainer on {host} has just written to it.")
        launched = newest_launch(files.path)
        if steps and not any(modified(files.final_model(behavior)) >= max(launched, 1) for behavior in steps):
            return ended("lost", f"Its trainer vanished near step {max(steps.values()):,} and wrote no final model.")
    if not any(steps.values()):
        if any(map(files.numbered, files.behaviors())) and not _exited(files):
            return ended("interrupted", "It has checkpoints, but nothing says how it ended.")
        return ended("error", "It never trained.")
    for behavior, step in steps.items():
        settings = settings_by_hand(files, behavior)
        if settings is None:
            return ended("interrupted", f"It ended at step {step:,}; no saved config says what it aimed for.")
        if step < settings["max_steps"]:
            return ended("interrupted", f"It ended early, at step {step:,} of {settings['max_steps']:,}.")
    return ended("max_steps")


def _writing_elsewhere(curves: Curves) -> str | None:
    if not curves.launches or curves.launches[-1].host.split(".")[0] == HOST.split(".")[0]:
        return None
    launch, times = curves.launches[-1], curves.summaries.times[-2:]
    gap = times[-1] - times[0] if times and times[0] >= launch.started else 0.0
    return launch.host if abs(time.time() - launch.last_time) < max(_QUIET_SECONDS, 4 * gap) else None
