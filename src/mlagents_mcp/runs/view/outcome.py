"""Why an attempt ended. The trainer exits with 0 after many failures, so its exit code is never enough."""

import math
import time
from typing import Any

from mlagents_mcp.base.codes import EndReason, status_of
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host.spawn import INTERRUPTED_CODES
from mlagents_mcp.runs.store.output import TrainerOutput
from mlagents_mcp.runs.store.records import Attempt, Outcome, StopRequest
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.trainer.config.settings import behavior_settings
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.weights import is_intact

_TRAINED_NOTHING = Finding(
    "nothing_to_train",
    "error",
    "The warm start trained nothing: the trainer took over the step count of its starting weights, and ended at once.",
    "It saved a model past max_steps, and wrote no summary. This happens when a game has two teams and no self_play.",
    "Add a self_play section to the behavior, or give all its agents the same Team Id. Then launch it again.",
)


def saved_models(output: TrainerOutput, attempt: Attempt, console: Console) -> dict[str, int]:
    """Returns the step of each final model that the attempt wrote, untrained ones included."""
    saved, began_at = {}, attempt.from_steps or console.resumed_from
    for behavior in output.behaviors:
        final = output.checkpoints(behavior).final_as_listed
        if final and final.model == output.files.final_model(behavior) and is_intact(final.model):
            # A resume leaves the earlier final model in place until it ends.
            is_new = not attempt.resumed or final.step > began_at.get(behavior, -1 if began_at else math.inf)
            if is_new or final.step in console.final_steps:
                saved[behavior] = final.step
    return saved


def _skipped_training(output: TrainerOutput, config: dict[Any, Any], behavior: str) -> bool:
    """Whether a behavior is at max_steps without having written the summaries on the way there."""
    settings = behavior_settings(config, behavior)
    return bool(not output.curves(behavior).summaries and 2 * settings["summary_freq"] <= settings["max_steps"])


def outcome_of(
    output: TrainerOutput, attempt: Attempt, console: Console, code: int | None, stop: StopRequest | None
) -> Outcome:
    """Judges an ended attempt by its files and console. `code` is None when nobody saw the trainer exit."""
    config = stored_config(output.files.attempt(attempt.number).config)
    saved = saved_models(output, attempt, console)
    expected = {*saved, *console.behaviors}
    reached = bool(saved) and all(saved.get(b, -1) >= behavior_settings(config, b)["max_steps"] for b in expected)
    clean = not (console.gave_up or console.policy_load_errors or console.thread_died)
    if code is None:
        clean &= bool(saved) and not console.exceptions
    reason: EndReason
    detail, findings = "", []
    if (
        reached
        and attempt.loads_weights
        and not attempt.resumed
        and any(_skipped_training(output, config, b) for b in saved)
    ):
        reason, findings = "error", [_TRAINED_NOTHING]
    elif reached and clean and (code in (0, None) or stop):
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
    return Outcome(
        end_reason=reason,
        ended_at=time.time(),
        detail=detail,
        findings=findings,
        return_code=code,
        saved=trained,
        stopped_by=stop.stopped_by if stop else None,
    )
