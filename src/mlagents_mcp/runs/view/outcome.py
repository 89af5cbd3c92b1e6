"""Why an attempt ended. The trainer exits with 0 after many failures, so its exit code is never enough."""

import time

from mlagents_mcp.codes import EndReason, status_of
from mlagents_mcp.host.files import modified
from mlagents_mcp.host.spawn import INTERRUPTED_CODES
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import Attempt, Outcome, StopRequest
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.trainer.config.settings import behavior_settings
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.weights import is_intact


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


def outcome_of(
    files: RunFiles, attempt: Attempt, console: Console, code: int | None, stop: StopRequest | None
) -> Outcome:
    """Judges an ended attempt by its files and console. `code` is None when nobody saw the trainer exit."""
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
