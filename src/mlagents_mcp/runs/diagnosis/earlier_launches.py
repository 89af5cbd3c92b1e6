"""Findings about what earlier launches left in a run's folder."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import parse_hyperparameter_text

_SAME_LAUNCH_SECONDS = 60  # the behaviors of one launch open their event files within this of each other


def check_earlier_launches(run: Run) -> Iterator[Finding]:
    """Runs that we launch start in an empty folder, so only runs started by hand can hold stale files."""
    if not (run.attempt and run.record and not run.record.attempts[0].resumed):
        yield from _stale_files(run)
        yield from _changed_trainer(run)


def _is_abandoned(run: Run, behavior: str) -> bool:
    """Whether a behavior has no curves, and was last started before the behavior that is trained now."""
    curves, current = run.curves(behavior), run.curves(run.behavior(None)).launches
    started = max((launch.started for launch in curves.launches), default=0)
    return bool(current) and not curves.scalars and started < current[0].started - _SAME_LAUNCH_SECONDS


def _stale_files(run: Run) -> Iterator[Finding]:
    abandoned = [behavior for behavior in run.behaviors if _is_abandoned(run, behavior)]
    stale: list[Path] = []
    for behavior in run.behaviors:
        checkpoints = run.checkpoints(behavior)
        final = checkpoints.final_file
        stale += checkpoints.stale
        if behavior in abandoned:
            stale += [*([final] if final else []), *(path for one in checkpoints.listed for path in one.files)]
    if stale:
        names = ", ".join(str(path.relative_to(run.files.path)) for path in stale[:4])
        yield Finding(
            "stale_files",
            "info",
            "The folder holds models from an earlier run with the same id, or from before a rewind.",
            f"{len(stale)} files, among them {names}.",
            "Take models from export_model, which passes over them, and not from the folder by hand.",
        )
    elif abandoned:
        message = "The folder holds a behavior from an earlier run with the same id."
        yield Finding("stale_files", "info", message, ", ".join(abandoned[:4]), "Nothing: it is passed over.")


def _changed_trainer(run: Run) -> Iterator[Finding]:
    for behavior in run.behaviors:
        launches = [one for one in run.curves(behavior).launches if one.settings and one.first_step is not None]
        for earlier, later in pairwise(launches):
            old, new = (parse_hyperparameter_text(one.settings).get("trainer_type") for one in (earlier, later))
            if old and new and old != new and not later.restarted:
                yield Finding(
                    "settings_changed",
                    "info",
                    f"{behavior} was resumed with another trainer, as happens when the config is left out.",
                    f"From step {later.first_step:,}: trainer_type was {old} and is now {new}.",
                    "If that was not meant, start a run with the right config and init_from a checkpoint before it.",
                )
