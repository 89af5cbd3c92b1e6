"""Where a curve began, peaked and ended, measured against its own noise. docs/verdicts.md explains the method."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress, pairwise, product
from statistics import fmean, median
from typing import NamedTuple

from mlagents_mcp.metrics.series import Episodes, Series

FEWEST_POINTS = 5
# In standard errors. It is above the usual 2, because the best of several windows is taken.
SIGNIFICANT = 3.75
LIKELY = 2.5
LONG_SUMMARY = 20_000  # steps, in which a simple game can be learned
LEAST_FALL = 0.1  # of the peak's size: a smaller one is a sag
EVERY_STEP = range(2**62)

_BLOCKS = 50
_MOST_POINTS = 1000  # so that judging costs the same however long the run
_LOST_SHARE = 0.6
_PLUNGE = 3
_NEGLIGIBLE_SHARE = 0.05  # of the whole gain
_WIDTHS = (1, 2, 3, 4, 6, 9, 13)


class Level(NamedTuple):
    """The mean of some neighbouring points."""

    value: float
    points: float  # how many points it is as certain as
    step: int  # of the last of them


@dataclass(frozen=True)
class Trend:
    """A curve's start, peak and end. gain, lately and collapse are in standard errors."""

    points: int
    noise: float
    start: Level
    peak: Level
    end: Level
    gain: float  # from the start to the end
    lately: float  # into the last quarter, or into the last eighth if that is a clear change
    collapse: float = 0.0  # from the peak down to the end, if it has lost most of its rise and stayed down
    drift: float = 1.0  # by how much slow wandering would make those errors larger

    @property
    def still_rising(self) -> bool:
        return self.lately > max(SIGNIFICANT / 2, _NEGLIGIBLE_SHARE * self.gain)

    @property
    def has_levelled_off(self) -> bool:
        """A short curve that is not clearly rising may still be, so this takes more points than a trend does."""
        return (
            self.points >= 4 * FEWEST_POINTS
            and not self.is_falling
            and self.lately < max(1, _NEGLIGIBLE_SHARE * self.gain)
        )

    @property
    def is_past_peak(self) -> bool:
        error = self.noise * math.sqrt(1 / self.peak.points + 1 / self.end.points)
        return self.peak.value - self.end.value > max(SIGNIFICANT * error, LEAST_FALL * abs(self.peak.value))

    @property
    def is_falling(self) -> bool:
        return -self.lately > max(SIGNIFICANT, _NEGLIGIBLE_SHARE * self.gain)


def _is_outlier(values: list[float], at: int) -> bool:
    """Whether a point lies far from the median of three. At an end, the third is projected from the other two."""
    if 0 < at < len(values) - 1:
        usual = median(values[at - 1 : at + 2])
    else:
        inner, next_inner = values[1:3] if at == 0 else values[-2:-4:-1]
        usual = median([values[at], inner, 3 * inner - 2 * next_inner])
    neighbours = [*values[max(0, at - 4) : at], *values[at + 1 : at + 5]]
    return abs(values[at] - usual) > max(neighbours) - min(neighbours)


def _blocks(series: Series, first: int, last: int) -> tuple[list[int], list[float]]:
    """Averages a long curve down to 50 points. Slow wandering then counts as noise, and not as many pieces of proof."""
    stride = (last - first) // _MOST_POINTS + 1
    places = list(range(first, last, stride))
    values = list(series.values[first:last:stride])
    if not math.isfinite(sum(values)):
        places = list(compress(places, map(math.isfinite, values)))
        values = list(filter(math.isfinite, values))
    # Short episodes end first, so a low first summary shows learning only if it is a good part of the run.
    trusts_first = 0 < len(series) <= _BLOCKS and series.steps[0] >= LONG_SUMMARY
    for pick in (max, min) * 2:
        if len(values) > FEWEST_POINTS:
            at = values.index(pick(values))
            if _is_outlier(values, at) and not (trusts_first and pick is min and places[at] == 0):
                del values[at], places[at]
    count = min(len(values), _BLOCKS)
    blocks = list(pairwise(len(values) * n // max(1, count) for n in range(count + 1)))
    return [series.steps[places[end - 1]] for _, end in blocks], [fmean(values[begin:end]) for begin, end in blocks]


def _noise(values: Sequence[float]) -> float:
    """Estimates one point's deviation from how far each lies off the line between its neighbours."""
    bends = sorted(abs(a - 2 * b + c) for a, b, c in zip(values, values[1:], values[2:], strict=False))
    # The sharpest bends are left out, because they are where it learned or fell. 1.65 scales the rest to a deviation.
    return fmean(bends[: len(bends) - len(bends) // 10]) / 1.65


def _wandering(values: Sequence[float]) -> float:
    """What one point's deviation would have to be to explain how the means of several bend. A policy drifts."""
    width = len(values) // 10
    means = [fmean(values[at : at + width]) for at in range(len(values) - width + 1)] if width > 2 else []
    bends = sorted(abs(a - 2 * b + c) for a, b, c in zip(means, means[width:], means[2 * width :], strict=False))
    # The gentlest quarter is where it neither learned nor fell. 0.78 scales it to a deviation.
    return bends[len(bends) // 4] * math.sqrt(width) / 0.78 if bends else 0.0


def trend_of(
    series: Series | None, steps_in: range = EVERY_STEP, episodes: Sequence[Episodes] = (), *, from_peak: bool = False
) -> Trend | None:
    """Returns the trend over some steps, or None if there are too few points to have one.

    A warm start begins `from_peak`. It has no rise to lose, so a fall is measured against the height of the peak.
    """
    if series is None:
        return None
    first, last = bisect_left(series.steps, steps_in.start), bisect_left(series.steps, steps_in.stop)
    steps, values = _blocks(series, first, last)
    if (count := len(values)) < FEWEST_POINTS:
        return None
    # A few points can line up by luck. The spread of the episodes behind them says how little noise is possible.
    sampling = [one.std / math.sqrt(one.count) for one in episodes[first:last]] if last - first <= _BLOCKS else []
    noise = max(
        _noise(values),
        median(sampling or [0]),
        0.01 * (max(values) - min(values)),
        1e-4 * abs(values[0]),
        1e-12,
    )
    drift = max(1.0, _wandering(values) / noise)
    sums = [0.0, *accumulate(values)]

    def level(begin: int, points: int) -> Level:
        return Level((sums[begin + points] - sums[begin]) / points, points, steps[begin + points - 1])

    def errors(pair: tuple[Level, Level]) -> float:
        low, high = pair
        return (high.value - low.value) / (noise * math.sqrt(1 / low.points + 1 / high.points))

    widths = sorted({width for width in _WIDTHS if width <= count / 3} | {count // 3})
    starts = [level(0, width) for width in widths]
    # What happened within the first block or two of a long run shows only from closer up.
    early = (
        trend_of(series, range(steps_in.start, steps[count // 10]), episodes) if last - first > 4 * _BLOCKS else None
    )
    early_start, early_peak = (
        (one._replace(points=1 / (1 + (early.noise / noise) ** 2 / one.points)) for one in (early.start, early.peak))
        if early
        else (None, None)
    )
    starts += [early_start] if early_start else []
    ends = [level(count - width, width) for width in widths[1:] or widths]  # one point is no end, if there are more
    start, end = max(product(starts, ends), key=errors)
    eighth, quarter = (
        errors((level(count - 2 * width, width), level(count - width, width)))
        for width in (max(2, count // 8), max(1, count // 4))
    )
    lately = eighth if abs(eighth) > SIGNIFICANT else 0.0 if quarter < 0 and eighth > -LIKELY else quarter

    top = max(2, count // 10)
    peak_at = max(range(count - top + 1), key=lambda begin: level(begin, top).value)
    peak = level(peak_at, top)
    if early_peak and errors((peak, early_peak)) > SIGNIFICANT:
        peak, peak_at = early_peak, count // 10 - top
    before = [one for one in starts if one.step <= steps[max(0, peak_at - 1)] and one.step < peak.step]
    low = max(before or [peak], key=lambda one: errors((one, peak)))
    # A run that earned from its first summary has no rise to lose either, but it can still plunge.
    from_peak = from_peak or 0 < _PLUNGE * peak.value < peak.value - ends[-1].value
    if from_peak and errors((low, peak)) <= SIGNIFICANT:
        low = Level(peak.value - abs(peak.value), top, low.step)
    rise = peak.value - low.value
    lows = [one for one in ends if one.points <= count - peak_at - top and peak.value - one.value > _LOST_SHARE * rise]
    if lows and max(values[-2:]) < peak.value - rise / 2:
        fallen = max(lows, key=lambda one: errors((one, peak)))
        # A short climb has few points to prove itself with, so a clear fall makes up for a little doubt about the rise.
        fall = errors((fallen, peak))
        if (collapse := max(min(fall, 1.2 * errors((low, peak))), fall / 2 if from_peak else 0)) > SIGNIFICANT:
            return Trend(
                count,
                noise,
                starts[0] if from_peak else low,
                peak,
                fallen,
                errors((start, end)),
                lately,
                collapse,
                drift,
            )
    trend = Trend(count, noise, start, peak, end, errors((start, end)), lately, drift=drift)
    return replace(trend, end=ends[0]) if trend.is_falling else trend
