"""Which checkpoint a caller means, when the newest weights may have no model beside them."""

from contextlib import suppress

from mlagents_mcp.errors import Failure
from mlagents_mcp.runs.diagnosis.missing_files import weights_without_model
from mlagents_mcp.runs.options import CheckpointChoice
from mlagents_mcp.runs.store.checkpoints import Checkpoint
from mlagents_mcp.runs.view.run import Run


def best_without_model(run: Run, behavior: str) -> Checkpoint | None:
    """Returns the best checkpoint if that is one whose weights were never exported."""
    found, bare = run.checkpoints(behavior), weights_without_model(run, behavior)
    since = found.score.comparable_since
    rivals = [one for one in (found.best, *bare) if one and one.step >= since and one.step not in found.doubtful]
    scores = {one: (score, one.step) for one in rivals if (score := found.score.around(one.step)) is not None}
    best = max(scores, key=lambda one: scores[one], default=None)
    return best if best in bare else None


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
