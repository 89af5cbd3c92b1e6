"""Which of the game's observations the old weights have seen, and where."""

from __future__ import annotations

import re
from itertools import combinations, islice
from typing import NamedTuple

from .axes import Axis, Misfit, extended, given

VECTOR, BUFFER, CAMERA = 1, 2, 3  # how many sides the shape of each has
ATTENTION_WIDTH = 128

_STACKED = re.compile(r"StackingSensor_size(\d+)_")
_USE_A_LIST = "Give adapt.observations: for each new position, the old position or null."
_MAKE_NAMES_KNOWN = "Resume the old run for a moment in the old game, so that its sensors' names are recorded."


class Sensor(NamedTuple):
    """One sensor. Its name is empty, and the sides of a camera are 0, where they are not known."""

    name: str
    shape: tuple[int, ...]
    is_goal: bool = False

    @property
    def kind(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        return f"{self.name or 'a sensor'} {list(self.shape) if all(self.shape) else ''}".strip()


class Inputs(NamedTuple):
    """The old and the new sensors, and what has become of what."""

    old: list[Sensor]
    new: list[Sensor]
    vectors: Axis  # counts through all vector sensors
    others: dict[int, int]  # the old index of each camera and buffer sensor that is still there

    def part(self, index: int) -> list[int | None]:
        start = width(self.new[:index])
        return self.vectors.sources[start : start + self.new[index].shape[0]]


def width(sensors: list[Sensor]) -> int:
    return sum(one.shape[0] for one in sensors if one.kind == VECTOR)


def old_sensors(shapes: dict[str, tuple[int, ...]], recorded: list[Sensor]) -> list[Sensor] | None:
    """Returns None if all that the policy's layers tell is how many vector observations there were in all."""
    seen, _ = _in_layers(shapes)
    sensors = [seen.get(index) for index in range(max(seen, default=-1) + 1)]
    kinds = {index: one.kind for index, one in enumerate(recorded) if one.kind != VECTOR}
    others = {index: one.kind for index, one in seen.items() if one.kind != VECTOR}
    if recorded and kinds == others and width(recorded) == _vector_width(shapes):
        return recorded
    known = [one for one in sensors if one]
    return known if width(known) == _vector_width(shapes) else None


def guessed_sensors(shapes: dict[str, tuple[int, ...]]) -> list[Sensor]:
    """Takes all vector observations for one sensor, which is right if they came after all other sensors."""
    seen, _ = _in_layers(shapes)
    if set(seen) != set(range(len(seen))):
        raise Misfit("These weights do not tell how large each old sensor was. Put their .onnx file beside the .pt.")
    return [*(seen[index] for index in sorted(seen)), Sensor("", (_vector_width(shapes),))]


def _in_layers(shapes: dict[str, tuple[int, ...]]) -> tuple[dict[int, Sensor], int]:
    """Returns the sensors that have layers of their own, and how wide the output of all but the vectors is."""
    seen, encoded = {}, 0
    for name, shape in shapes.items():
        found = re.fullmatch(r"network_body\.observation_encoder\.processors\.(\d+)\.(.*)", name)
        if found and found[2] == "normalizer.running_mean":
            seen[int(found[1])] = Sensor("", shape)
        elif found and found[2] in ("dense.weight", "dense.0.weight"):
            seen[int(found[1])], encoded = Sensor("", (0, 0, 0)), encoded + shape[0]
        elif found and found[2].startswith("self_ent_encoder"):
            seen[int(found[1])] = Sensor("", (0, 0))
    return seen, encoded + ATTENTION_WIDTH * any(one.kind == BUFFER for one in seen.values())


def _vector_width(shapes: dict[str, tuple[int, ...]]) -> int:
    firsts = [shapes.get(f"network_body._body_endoder.{kind}.0.weight") for kind in ("seq_layers", "layers")]
    first = firsts[0] or firsts[1]
    if not first:
        raise Misfit(
            "The weights have no layer network_body._body_endoder that takes the observations. They are from a "
            "release before 0.29, or have one layer and a goal sensor. Train from scratch."
        )
    return first[1] - _in_layers(shapes)[1]


def _pairs(old: list[Sensor], new: list[Sensor], kind: int) -> dict[int, int]:
    """Gives the old index for each new one. Unity sorts sensors by name, so an added one may come first."""
    before, now = ({index: one for index, one in enumerate(side) if one.kind == kind} for side in (old, new))
    # Without its number, an agent's own VectorSensor_size3 is still told from a component called VectorSensor.
    old_names, names = (
        {re.sub(r"(?<=_size)\d+$", "", _STACKED.sub("", one.name)): index for index, one in side.items() if one.name}
        for side in (before, now)
    )
    if (len(old_names), len(names)) == (len(before), len(now)) and names.keys() & old_names.keys():
        return {index: old_names[name] for name, index in names.items() if name in old_names}
    if len(now) == len(before) or not (now and before):
        return dict(zip(now, before))
    shapes = [one.shape for one in before.values()]
    ways = (way for way in combinations(now, len(before)) if [now[index].shape for index in way] == shapes)
    alike = list(islice(ways, 2))
    if len(alike) != 1:
        advice = _USE_A_LIST if kind == VECTOR else _MAKE_NAMES_KNOWN
        raise Misfit(f"A sensor was added or removed, and the weights do not tell which. {advice}")
    return dict(zip(alike[0], before))


def _frames(sensor: Sensor) -> int:
    stacked = _STACKED.match(sensor.name)
    return int(stacked[1]) if stacked else 1


def _old_frames(old: Sensor, new: Sensor) -> int:
    size, frames = old.shape[0], _frames(new)
    if old.name or frames == 1:
        return _frames(old)
    each = new.shape[0] // frames
    possible = {frames} if size % frames == 0 and size // frames <= each else set()
    possible |= {size // each} if size % each == 0 else set()
    if len(possible) != 1:
        raise Misfit(f"{new} had {size} values, and the weights do not tell how they were stacked. {_USE_A_LIST}")
    return possible.pop()


def _appended(old: Sensor, new: Sensor, start: int) -> list[int | None]:
    """Each frame of a stack grows at its end. The newest frame is the last, so more frames come in front."""
    old_frames, frames = _old_frames(old, new), _frames(new)
    had, has = old.shape[0] // old_frames, new.shape[0] // frames
    # More rays or tags put new values between the old ones, and users give ray sensors any name.
    if has < had or (has != had and new.name and "VectorSensor" not in new.name):
        raise Misfit(f"{new} had {old.shape[0]} values, and may not have simply grown at its end. {_USE_A_LIST}")
    return [
        start + frame * had + place if frame >= 0 and place < had else None
        for frame in range(old_frames - frames, old_frames)
        for place in range(has)
    ]


def match(old: list[Sensor], new: list[Sensor], listed: list[int | None] | None, *, is_guess: bool = False) -> Inputs:
    others = {**_pairs(old, new, CAMERA), **_pairs(old, new, BUFFER)}
    if listed is not None:
        return Inputs(old, new, given("observations", listed, width(old), width(new)), others)
    vectors = [one for one in new if one.kind == VECTOR]
    if is_guess and len(vectors) > 1:
        if width(old) != width(new):
            raise Misfit(f"The weights do not tell which sensor has changed. {_USE_A_LIST}")
        return Inputs(old, new, extended(width(old), width(new)), others)
    pairs = _pairs(old, new, VECTOR)
    sources: list[int | None] = []
    for index, one in enumerate(new):
        if index in pairs:
            sources += _appended(old[pairs[index]], one, width(old[: pairs[index]]))
        elif one.kind == VECTOR:
            sources += [None] * one.shape[0]
    return Inputs(old, new, Axis(sources, width(old)), others)
