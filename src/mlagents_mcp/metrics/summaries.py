"""Single numbers, and short lists of them, that stand for a curve."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import islice, pairwise
from statistics import fmean

from mlagents_mcp.metrics.series import Curves, Series

_PACE_SUMMARIES = 10
# A summary that took this many times longer than any other recent one holds a pause.
_PAUSE_FACTOR = 4


def window_mean(series: Series, step: int | None = None, points: int = 5) -> float | None:
    """The mean of the last `points` finite values at or before `step`."""
    end = len(series) if step is None else bisect_right(series.steps, step)
    values = (series.values[index] for index in reversed(range(end)))
    return _mean(islice(filter(math.isfinite, values), points))


def mean_around(series: Series, step: int, points: int = 5) -> float | None:
    """The mean of the `points` values nearest to `step`, or None if the step lies well outside the curve."""
    steps = series.steps
    if not steps:
        return None
    spacing = (steps[-1] - steps[0]) / (len(steps) - 1) if len(steps) > 1 else steps[0]
    if not steps[0] - 2 * spacing <= step <= steps[-1] + 2 * spacing:
        return None
    at = bisect_left(steps, step)
    near = sorted(range(max(at - points, 0), min(at + points, len(steps))), key=lambda index: abs(steps[index] - step))
    return _mean(filter(math.isfinite, (series.values[index] for index in near[:points])))


def thin(series: Series, max_points: int) -> list[tuple[int, float]]:
    """The whole curve in at most `max_points` real points: its ends, and the lowest and highest of each stretch."""
    count = len(series)
    if count <= max_points:
        return list(zip(series.steps, series.values, strict=True))
    values = series.values[:]

    def extremes(start: int, end: int) -> list[int]:
        finite = [index for index in range(start, end) if math.isfinite(values[index])]
        return [max(finite, key=values.__getitem__), min(finite, key=values.__getitem__)] if finite else [start]

    stretches = max((max_points - 2) // 2, 1)
    edges = [1 + (count - 2) * n // stretches for n in range(stretches + 1)]
    kept = [count - 1, 0, *(index for start, end in pairwise(edges) for index in extremes(start, end))]
    return [(series.steps[index], values[index]) for index in sorted(set(kept[: max(max_points, 0)]))]


def steps_per_second(curves: Curves) -> float | None:
    """The latest launch's recent pace, leaving out one long pause; None until it has written two summaries."""
    first_step = curves.launches[-1].first_step if curves.launches else None
    if first_step is None:
        return None
    summaries = curves.summaries
    start = max(bisect_left(summaries.steps, first_step), len(summaries) - _PACE_SUMMARIES - 1)
    points = zip(summaries.steps[start:], summaries.times[start:], strict=True)
    spans = [(step - earlier, time - then) for (earlier, then), (step, time) in pairwise(points) if time > then]
    if not spans:
        return None
    # Only the longest is suspect: where updates are slow and rare, long spans are part of the pace.
    longest = max(spans, key=_seconds_per_step)
    others = [span for span in spans if span is not longest]
    if others and _seconds_per_step(longest) > _PAUSE_FACTOR * max(map(_seconds_per_step, others)):
        spans = others
    return sum(steps for steps, _ in spans) / sum(seconds for _, seconds in spans)


def _seconds_per_step(span: tuple[int, float]) -> float:
    return span[1] / span[0]


def _mean(values: Iterable[float]) -> float | None:
    found = list(values)
    return fmean(found) if found else None
