"""Whether a behavior has learned, in a sentence."""

from collections.abc import Sequence

from mlagents_mcp.checks.learning import shape_of
from mlagents_mcp.findings import Finding
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.runs.view.run import Run


def verdict(run: Run, behavior: str | None, findings: Sequence[Finding]) -> str:
    """Names the worst finding, if there is one, and then says what the score did."""
    trouble = next((f"{one.message} " for one in findings if one.severity != "info"), "")
    return trouble + _learning(Score(run.curves(behavior)), run.state.live)


def _learning(score: Score, live: bool) -> str:
    key, series, changed = score.key, score.series, score.comparable_since
    if series is None or (now := score.recent(3)) is None:
        return "There is no score to judge yet." if live else "It has no score to judge."
    shape = shape_of(series, changed)
    if shape is None:
        return f"{key} began at {series.values[0]:.3f} and is lately {now:.3f}. It is too early to judge a trend."
    change = f"{key} went from {shape.means[0]:.3f} to {shape.means[-1]:.3f}{' in this lesson' if changed else ''}"
    if shape.improved:
        return f"It has learned: {change}, and {'is still rising' if shape.still_rising else 'has levelled off'}."
    fell = shape.means[0] - shape.means[-1] > shape.margin
    return f"{change}, which is {'a real fall' if fell else 'within its noise'}."
