"""The settings and state of a run that was started by hand, which only the trainer's own files tell."""

import time
from typing import Any

from mlagents_mcp.codes import EndReason
from mlagents_mcp.host.files import modified
from mlagents_mcp.host.processes import HOST
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, parse_hyperparameter_text
from mlagents_mcp.trainer.results import newest_launch, read_status

_QUIET_SECONDS = 120.0  # another machine's trainer counts as live until it has been silent for this long


def settings_by_hand(files: RunFiles, behavior: str, curves: Curves | None = None) -> dict[str, Any] | None:
    """The trainer saves its config only at exit, so a live or killed run has its settings only in its event file."""
    config = stored_config(files.saved_config)
    if behavior in behavior_names(config) and _exited(files):
        return behavior_settings(config, behavior)
    launches = (curves or read_curves(files.path / behavior)).launches
    if printed := parse_hyperparameter_text(launches[-1].settings if launches else ""):
        return behavior_settings({"behaviors": {behavior: printed}}, behavior)
    return behavior_settings(config, behavior) if behavior in behavior_names(config) else None


def _exited(files: RunFiles) -> bool:
    return max((saved.saved_at for saved in read_status(files).values()), default=-1) >= newest_launch(files.path)


def infer_state(files: RunFiles) -> State:
    """The state of a run that we did not start, when no trainer on this machine writes to it."""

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
    """Returns the name of another machine whose trainer has just written to these curves."""
    if not curves.launches or curves.launches[-1].host.split(".")[0] == HOST.split(".")[0]:
        return None
    launch, times = curves.launches[-1], curves.summaries.times[-2:]
    gap = times[-1] - times[0] if times and times[0] >= launch.started else 0.0
    return launch.host if abs(time.time() - launch.last_time) < max(_QUIET_SECONDS, 4 * gap) else None
