"""Findings about files that a run should have and does not: models that were never exported, or never pulled."""

from collections.abc import Iterator

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.runs.store.checkpoints import Checkpoint
from mlagents_mcp.runs.store.pointers import check_pointers
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.timers import last_exit


def weights_without_model(run: Run, behavior: str) -> list[Checkpoint]:
    """Returns the whole weights that are newer than any model, oldest first, unless a save was merely cut short."""
    found, modelled = run.checkpoints(behavior), run.saved_step(behavior)
    newer = [one for one in found.listed if one.step > modelled and not one.model and one.usable]
    if run.state.live:
        return newer[:-1]  # the trainer writes the weights first, and may be exporting them now
    if not (found.listed or modelled) and (point := found.resume_point):
        newer = [Checkpoint(behavior, point[1], None, point[0])]
    return [] if len(newer) == 1 and modelled and _was_cut_short(run) else newer


def _was_cut_short(run: Run) -> bool:
    if run.attempt:
        return run.state.end_reason not in ("error", "max_steps")
    return not (run.output.exited or last_exit(run.files))


def check_missing_files(run: Run) -> Iterator[Finding]:
    if not run.state.live:
        yield from check_pointers(run.files)
    if not (run.output.event_files or run.output.status or run.files.logs.is_dir()):
        return  # parked weights have no model, and nothing else of a run either
    for behavior in run.behaviors:
        if bare := weights_without_model(run, behavior):
            modelled = run.saved_step(behavior)
            newest = f"The newest model is of step {modelled:,}." if modelled else "The behavior has no model at all."
            yield Finding(
                "export_broken",
                "warning",
                f"The weights of {behavior} at step {bare[-1].step:,} have no .onnx model beside them.",
                f"{newest} The export failed, or its files were removed.",
                f"The training is not lost: deploy_model with checkpoint={bare[-1].step} or 'best' exports weights "
                "again, and evaluate_model plays them. check_setup says whether the trainer can export.",
            )
