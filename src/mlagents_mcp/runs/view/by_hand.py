"""The settings and state of a run that was started by hand, which only the trainer's own files tell."""

import math
import time
from typing import Any

from mlagents_mcp.base.codes import EndReason
from mlagents_mcp.host.processes import HOST
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.output import TrainerOutput
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.runs.view.untrained import explained_state
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, parse_hyperparameter_text, section
from mlagents_mcp.trainer.results import SavedBehavior
from mlagents_mcp.trainer.timers import last_exit

_QUIET_SECONDS = 120.0  # another machine's trainer counts as live until it has been silent for this long


def settings_by_hand(output: TrainerOutput, behavior: str) -> dict[str, Any] | None:
    """The trainer saves its config only at exit, so a live or killed run has its settings only in its event file."""
    config = stored_config(output.files.saved_config)
    if behavior in behavior_names(config) and output.exited:
        return behavior_settings(config, behavior)
    launches = output.curves(behavior).launches
    if printed := parse_hyperparameter_text(launches[-1].settings if launches else ""):
        return behavior_settings({"behaviors": {behavior: printed}}, behavior)
    return behavior_settings(config, behavior) if behavior in behavior_names(config) else None


def infer_state(output: TrainerOutput) -> State:
    """The state of a run that we did not start, when no trainer on this machine writes to it."""

    def ended(reason: EndReason, detail: str = "") -> State:
        return State(end_reason=reason, inferred=True, detail=detail)

    if output.exited or (output.status and _was_only_played(output)):
        steps = {behavior: saved.final_step or max(saved.rewards) for behavior, saved in output.status.items()}
    else:
        curves = {behavior: output.curves(behavior) for behavior in output.behaviors}
        steps = {behavior: found.last_step for behavior, found in curves.items() if found.last_step}
        if host := next(filter(None, map(_writing_elsewhere, curves.values())), None):
            return State("training", inferred=True, detail=f"A trainer on {host} has just written to it.")
        finals = {behavior: step for behavior in steps if (step := _saved_without_status(output, behavior))}
        if steps and not finals:
            if explained := explained_state(output.files):
                return explained
            if last_exit(output.files):
                return ended("error", f"Its trainer exited near step {max(steps.values()):,} with no final model.")
            return ended("lost", f"Its trainer vanished near step {max(steps.values()):,} and wrote no final model.")
        steps |= finals
    if not any(steps.values()):
        if explained := explained_state(output.files):
            return explained
        if any(output.checkpoints(behavior).listed for behavior in output.behaviors) and not output.exited:
            return ended("interrupted", "It has checkpoints, but nothing says how it ended.")
        return ended("error", "It never trained.")
    for behavior, step in steps.items():
        settings = settings_by_hand(output, behavior)
        who = behavior if len(steps) > 1 else "It"
        if settings is None:
            return ended("interrupted", f"{who} ended at step {step:,}; no saved config says what it aimed for.")
        if step < settings["max_steps"]:
            return ended("interrupted", f"{who} ended early, at step {step:,} of {settings['max_steps']:,}.")
    return ended("max_steps")


def _was_only_played(output: TrainerOutput) -> bool:
    """Whether the last launch was with --inference, which writes curves but saves nothing."""
    settings = section(stored_config(output.files.saved_config), "checkpoint_settings")
    return bool(settings.get("inference") and last_exit(output.files))


def _saved_without_status(output: TrainerOutput, behavior: str) -> int | None:
    """Returns the step of the final model if the last launch wrote it, although its status file is missing."""
    final, last = output.checkpoints(behavior).final, output.curves(behavior).launches[-1]
    listed = output.status.get(behavior, SavedBehavior()).final_step
    return final.step if final and final.step != listed and final.step >= (last.last_step or math.inf) else None


def _writing_elsewhere(curves: Curves) -> str | None:
    """Returns the name of another machine whose trainer has just written to these curves."""
    if not curves.launches or curves.launches[-1].host.split(".")[0] == HOST.split(".")[0]:
        return None
    launch, times = curves.launches[-1], curves.summaries.times[-2:]
    gap = times[-1] - times[0] if times and times[0] >= launch.started else 0.0
    return launch.host if abs(time.time() - launch.last_time) < max(_QUIET_SECONDS, 4 * gap) else None
