"""How fast a build trains, read from runs that have ended."""

from collections.abc import Sequence

from mlagents_mcp.campaigns.records import Speed, SpeedTrial
from mlagents_mcp.metrics.series import EPISODE_LENGTH
from mlagents_mcp.metrics.summaries import window_mean
from mlagents_mcp.runs.view.run import Run

_WORTHWHILE_GAIN = 1.1  # less is within the noise of a short run, and more players take memory


def speed_of(run: Run) -> Speed | None:
    """Returns the speed of the run's last launch, or None if that saved nothing."""
    attempt = run.attempt
    if not (attempt and attempt.outcome and attempt.connected_at):
        return None
    steps = sum(step - attempt.from_steps.get(name, 0) for name, step in attempt.outcome.saved.items())
    stops = (entry["at"] for entry in run.store.journal.entries("stopping"))
    stopped_at = min((at for at in stops if at > attempt.connected_at), default=attempt.outcome.ended_at)
    seconds = stopped_at - attempt.connected_at
    if steps <= 0 or seconds <= 0:
        return None
    lengths = (run.curves(name).scalars.get(EPISODE_LENGTH) for name in run.behaviors)
    return Speed(
        steps_per_second=steps / seconds,
        overhead_seconds=attempt.outcome.ended_at - attempt.created_at - seconds,
        # With no episode seen to end, they may be as long as the whole launch.
        episode_steps=max((window_mean(series) or 1 for series in lengths if series), default=steps),
        peak_memory=attempt.outcome.peak_memory,
    )


def fastest(trials: Sequence[SpeedTrial]) -> SpeedTrial | None:
    """A later trial has to be clearly faster to win."""
    best, to_beat = None, 0.0
    for trial in trials:
        if trial.speed and trial.speed.steps_per_second > to_beat:
            best, to_beat = trial, _WORTHWHILE_GAIN * trial.speed.steps_per_second
    return best
