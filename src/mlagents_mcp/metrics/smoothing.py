"""Computes the smoothed lines and seed bands that a plot draws."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlagents_mcp.metrics.series import Series

Floats = NDArray[np.float64]

# At 1, old points would never fade, and the line would stop following the curve.
_MAX_SMOOTHING = 0.999
_BAND_POINTS = 1000


class Line(NamedTuple):
    """One metric's raw and smoothed values."""

    steps: Floats
    raw: Floats
    smooth: Floats


class Band(NamedTuple):
    """The mean and range of several seeds at each step."""

    steps: Floats
    mean: Floats
    low: Floats
    high: Floats


def smoothed(series: Series, smoothing: float) -> Line | None:
    """Applies TensorBoard's debiased moving average to the finite points. Returns None if there are none."""
    steps, raw = np.array(series.steps[:], dtype=float), np.array(series.values[:], dtype=float)
    finite = np.isfinite(raw)
    if not finite.any():
        return None
    weight = min(max(smoothing, 0.0), _MAX_SMOOTHING)
    smooth, mean, total_weight = [], 0.0, 0.0
    for value in raw[finite].tolist():
        total_weight = total_weight * weight + 1
        mean += (value - mean) / total_weight
        smooth.append(mean)
    return Line(steps[finite], raw[finite], np.array(smooth))


def band(lines: Sequence[Line]) -> Band | None:
    """Returns the seeds' mean and range over only the steps that all cover, so the mean never jumps when one ends."""
    first, last = max(line.steps[0] for line in lines), min(line.steps[-1] for line in lines)
    if first >= last:
        return None
    steps = np.unique(np.concatenate([line.steps for line in lines]))
    steps = steps[(first <= steps) & (steps <= last)]
    if len(steps) > _BAND_POINTS:
        steps = np.linspace(first, last, _BAND_POINTS)
    values = np.array([np.interp(steps, line.steps, line.smooth) for line in lines])
    return Band(steps, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
