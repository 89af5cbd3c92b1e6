"""A run's model files, as export_model and check_checkpoint list them."""

from collections.abc import Sequence
from pathlib import Path

from mlagents_mcp.host.lfs import is_pointer
from mlagents_mcp.runs.store.checkpoints import Checkpoint
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.weights import is_intact


def written_checkpoints(run: Run, behaviors: Sequence[str]) -> list[Checkpoint]:
    """Returns the checkpoints that have a model, by step, without one that the trainer is still writing."""
    listed = sorted((one for name in behaviors for one in run.checkpoints(name).listed), key=lambda one: one.step)
    newest = {one.behavior: one for one in listed}
    return [
        one
        for one in listed
        if one.model and (_is_written(run, one.model) if one is newest[one.behavior] else not is_pointer(one.model))
    ]


def _is_written(run: Run, model: Path) -> bool:
    return not is_pointer(model) and (model.suffix != ".onnx" or run.state.inferred or is_intact(model))


def model_files(run: Run, behaviors: Sequence[str]) -> dict[Path, str]:
    """Returns each model file with its behavior, by step, with the final models last."""
    found = {one.model: one.behavior for one in written_checkpoints(run, behaviors) if one.model}
    for name in behaviors:
        if (final := run.checkpoints(name).final_file) and _is_written(run, final):
            found.pop(final, None)
            found[final] = name
    return found


def starting_weights(run: Run, behavior: str) -> Path | None:
    """The .pt file for a warm start. The trainer rewrites checkpoint.pt in place, so a live run's is not offered."""
    found = run.checkpoints(behavior)
    point = None if run.state.live else found.resume_point
    return point[0] if point else found.latest.weights if found.latest else None
