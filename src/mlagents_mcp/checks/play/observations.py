"""Findings about what an agent is shown."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.play.plays import Plays
from mlagents_mcp.metrics.recording import Recording, SensorValues

_FEWEST_STEPS = 200
_SMALL = 32  # a larger sensor may be a map, most of which play has not reached
_LARGE = 50.0
_TINY = 1e-3  # of the spread of the sensor's liveliest value
_JITTER = 1e-6  # of a value's size: what physics does to a body at rest
_MOST_NAMED = 6
_FIXES = {
    "camera": "Leave no_graphics off, and check that the sensor's camera is enabled and looks at the scene.",
    "ray": "Check the rays' length, layer mask and Detectable Tags, and that the objects have colliders.",
    "vector": "In CollectObservations(), read each value anew, from the object that moves. Check that Space Size is "
    "the number of values that it adds, since Unity fills the rest with zeros.",
}


class SeenSensor(NamedTuple):
    """One sensor over all the recordings."""

    values: SensorValues  # in the subject's play
    is_constant: Any
    is_large: Any
    is_tiny: Any
    changes: bool  # within an episode

    @property
    def kind(self) -> str:
        return "camera" if self.values.is_image else "ray" if "ray" in self.values.name.lower() else "vector"


def seen_sensors(plays: Plays, subject: Recording) -> list[SeenSensor]:
    found = []
    for number, own in enumerate(subject.sensors):
        every = [recording.sensors[number] for recording in plays.recordings if recording.sensors]
        low = np.min([sensor.low for sensor in every], axis=0)
        high = np.max([sensor.high for sensor in every], axis=0)
        spread = np.max([sensor.spread for sensor in every], axis=0)
        is_constant = high - low <= _JITTER * abs(high)
        is_large = np.hypot(own.mean, own.spread) > _LARGE
        is_tiny = ~is_constant & (high - low < _TINY * min(1.0, spread.max(initial=0)))
        if own.low.size:
            found.append(SeenSensor(own, is_constant, is_large, is_tiny, any(s.changes.any() for s in every)))
    return found


def _named(sensor: SensorValues, which: Any) -> str:
    indices = np.flatnonzero(which)
    listed = [
        f"{sensor.name_of(index)} is {sensor.low[index]:.3g}"
        + ("" if sensor.low[index] == sensor.high[index] else f" to {sensor.high[index]:.3g}")
        for index in indices[:_MOST_NAMED]
    ]
    more = f", and {len(indices) - _MOST_NAMED} more are alike" if len(indices) > _MOST_NAMED else ""
    return f"{', '.join(listed)}{more}."


def _constant(sensors: list[SeenSensor], steps: int, longest: int, is_failing: bool) -> Iterator[Finding]:
    for sensor in sensors:
        name = sensor.values.name
        fix = _FIXES[sensor.kind]
        if sensor.is_constant.all():
            # A goal or a setting that only some levels change has a small sensor of its own.
            is_sure = sensor.kind != "vector" or len(sensors) == 1 or sensor.is_constant.size > 3 or is_failing
            message = f"{name} always gives the same, so the agent learns nothing from it."
            evidence = f"None of its values changed in {steps:,} steps."
            yield Finding("observation_constant", "warning" if is_sure else "info", message, evidence, fix)
        elif sensor.kind == "vector" and sensor.is_constant.any() and not sensor.values.has_only_flags:
            # A flag that play has not reached, or the height of a flat world, is harmless.
            zeros = (sensor.is_constant & (sensor.values.high == 0)).sum()
            is_sure = is_failing or (4 <= sensor.is_constant.size <= min(_SMALL, 2 * zeros))
            message = f"{sensor.is_constant.sum()} of the {sensor.is_constant.size} values of {name} never change."
            evidence = _named(sensor.values, sensor.is_constant)
            yield Finding("observation_constant", "warning" if is_sure else "info", message, evidence, fix)
    if longest > 3 and not any(s.changes for s in sensors) and not all(s.is_constant.all() for s in sensors):
        message = "No observation changes during an episode, so the agent cannot see what its actions do."
        evidence = f"They differed only between episodes, in {steps:,} steps."
        fix = f"{_FIXES['vector']} If it does not move at all, check that OnActionReceived() applies the actions."
        yield Finding("observation_constant", "warning", message, evidence, fix)


def _scale(sensors: list[SeenSensor], is_failing: bool) -> Iterator[Finding]:
    fix = "Divide it by its largest value in CollectObservations(). Or set normalize: true, as create_config does."
    for sensor in (sensor for sensor in sensors if sensor.kind != "camera"):
        if sensor.is_large.any():
            message = "Some observations are far larger than 1, which drowns the others unless they are normalised."
            yield Finding("observation_scale", "warning", message, _named(sensor.values, sensor.is_large), fix)
        elif sensor.is_tiny.any():
            message = "Some observations change too little to be noticed, unless they are normalised."
            evidence = _named(sensor.values, sensor.is_tiny)
            yield Finding("observation_scale", "warning" if is_failing else "info", message, evidence, fix)


def check_observations(plays: Plays, *, normalizes: bool, is_failing: bool = False) -> list[Finding]:
    """What is harmless in a game that gets learned is a likely cause when the model `is_failing`."""
    lengths = [len(trace) for recording in (plays.random, plays.subject) for trace in recording.traces]
    steps = sum(len(trace) for recording in plays.recordings for trace in recording.traces)
    if steps < _FEWEST_STEPS:
        return []
    sensors = seen_sensors(plays, plays.subject)
    return [*_constant(sensors, steps, max(lengths), is_failing), *(() if normalizes else _scale(sensors, is_failing))]
