"""Whether `speedups: batched` learns as well for each step as `exact`, on the demo game with four players."""

from collections.abc import Iterator
from statistics import fmean, median

from measuring import Row, scratch_project

from mlagents_mcp.campaigns.speed import speed_of
from mlagents_mcp.metrics.estimates import estimate_of
from mlagents_mcp.metrics.series import REWARD
from mlagents_mcp.runs.view.run import Run
from support.workspace import Workspace

_SEEDS, _STEPS, _PLAYERS = range(10, 110, 10), 24_000, 4


def _train(project: Workspace, mode: str, seed: int) -> tuple[float, float]:
    """Returns the mean reward over the whole curve, which is lower for a run that learns later, and the speed."""
    project.train(f"{mode}{seed}", speedups=mode, seed=seed, num_envs=_PLAYERS)
    run = Run.named(project.settings, f"{mode}{seed}")
    return fmean(run.curves("Seeker").scalars[REWARD].values), speed_of(run).steps_per_second


def measure() -> Iterator[Row]:
    with scratch_project(real_trainer=True) as project:
        project.config(max_steps=_STEPS, summary_freq=2000, checkpoint_interval=_STEPS)
        project.build("--agents", 4)
        pairs = [(_train(project, "exact", seed), _train(project, "batched", seed)) for seed in _SEEDS]
    exact, batched = (fmean(pair[side][0] for pair in pairs) for side in (0, 1))
    low, high = estimate_of(ours[0] - usual[0] for usual, ours in pairs).interval
    speed = median(ours[1] / usual[1] for usual, ours in pairs)
    measured = (
        f"A mean reward of {batched:.3f} against {exact:.3f} (95% interval of the difference {low:+.3f} to "
        f"{high:+.3f}), at {speed:.2f} times the steps a second"
    )
    yield Row("`batched` against `exact`, over ten seeds", measured, "No loss that they can detect", high >= 0)
