"""Which checkpoint a caller means, when the newest weights may have no model beside them."""

from contextlib import suppress

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.runs.diagnosis.missing_files import weights_without_model
from mlagents_mcp.runs.options import CheckpointChoice
from mlagents_mcp.runs.store.checkpoints import Checkpoint
from mlagents_mcp.runs.view.run import Run


def best_without_model(run: Run, behavior: str) -> Checkpoint | None:
    """Returns the best checkpoint if that is one whose weights were never exported."""
    found = run.checkpoints(behavior)
    bare, modelled, score = found.best_weights, found.best, found.score
    if bare is None or bare.model or (run.state.live and bare == found.listed[-1]):  # it may be exporting them now
        return None
    rivals = [one for one in (modelled, bare) if one]
    best = max(rivals, key=lambda one: (one.step >= score.comparable_since, score.checkpoint_merit(one.step), one.step))
    return bare if best is bare else None


def choose(run: Run, behavior: str, which: CheckpointChoice | None, *, weights: bool = False) -> Checkpoint:
    """Like `Checkpoints.choose`, but weights that were never exported count too. Such a checkpoint has no model."""
    found, bare = run.checkpoints(behavior), weights_without_model(run, behavior)
    if which == "best" and (best := best_without_model(run, behavior)):
        return best
    saved = run.output.status.get(behavior)
    step = saved.final_step if which == "final" and saved else which
    for one in reversed(bare):
        if step in (None, "latest", one.step):
            return one
    try:
        return found.choose(which, weights=weights)
    except Failure as failure:
        if failure.code == "checkpoint_not_found":  # a pointer is better pulled than exported again
            with suppress(Failure):
                return found.choose(which, weights=True)
        raise
