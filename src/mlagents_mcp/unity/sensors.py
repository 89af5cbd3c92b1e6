"""Works out the observation shapes of the sensor components that come with ML-Agents."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from mlagents_mcp.unity.documents import Fields, number
from mlagents_mcp.unity.signature import Shape


@dataclass(frozen=True)
class Observation:
    """What one sensor feeds into the model."""

    name: str
    kind: str
    shape: Shape | None
    """None when the shape is set in code. Such an entry may stand for any number of model inputs."""
    is_uncompressed: bool = False
    """Whether it is an image whose Compression Type is None."""


class Sensor(NamedTuple):
    """A built-in sensor component, and how its shape follows from its saved fields."""

    kind: str
    shape: Callable[[Fields], Shape | None]
    sized_by: tuple[str, ...] = ()
    """The C# properties that change its shape."""
    name_suffix: str = ""


def _tags(fields: Fields) -> int:
    return number(fields, "detectabletags.array.size")


def _rays(fields: Fields) -> Shape:
    return ((_tags(fields) + 2) * (2 * number(fields, "raysperdirection", 3) + 1),)


def _image(fields: Fields) -> Shape:
    return (1 if number(fields, "grayscale") else 3, number(fields, "height", 84), number(fields, "width", 84))


def _grid(fields: Fields) -> Shape:
    return (_tags(fields), number(fields, "gridsize.x", 16), number(fields, "gridsize.z", 16))


def _buffer(fields: Fields) -> Shape:
    return (number(fields, "maxnumobservables"), number(fields, "observablesize"))


_RAYS = Sensor("ray", _rays, ("ObservationStacks", "RaysPerDirection", "DetectableTags"))

SENSORS = {
    "f67c7e722ba14acd9153bb4488bff6e4": _RAYS,
    "6bb6b867a41448888c1cd4f99643ad71": _RAYS,
    "282f342c2ab144bf38be65d4d0c4e07d": Sensor("camera", _image, ("ObservationStacks", "Width", "Height", "Grayscale")),
    "132e1194facb64429b007ea1edf562d0": Sensor(
        "render_texture",
        lambda fields: _image(fields) if "width" in fields else None,
        ("ObservationStacks", "RenderTexture", "Grayscale"),
    ),
    "2a501962d056745d1a30e99146ee39fe": Sensor(
        "grid", _grid, ("ObservationStacks", "GridSize", "DetectableTags"), "-OneHot"
    ),
    "dd8012d5925524537b27131fef517017": Sensor("buffer", _buffer, ("MaxNumObservables", "ObservableSize")),
    "38b7cc1f5819445aa85e9a9b054552dc": Sensor(
        "vector", lambda fields: (number(fields, "observationsize"),), ("ObservationStacks", "ObservationSize")
    ),
    "df0f8be9a37d6486498061e2cbc4cd94": Sensor("rigid_body", lambda fields: None),
    "e57a788acd5e049c6aa9642b450ca318": Sensor("articulation_body", lambda fields: None),
    "530d2f105aa145bd8a00e021bdd925fd": Sensor("match3", lambda fields: None),
}


def is_uncompressed(fields: Fields) -> bool:
    return not (number(fields, "compression", 1) and number(fields, "compressiontype", 1))


def stacked(observation: Observation, stacks: int) -> Observation:
    """Returns the observation with the name and shape that Unity gives it after stacking."""
    if stacks <= 1:
        return observation
    shape = observation.shape and (observation.shape[0] * stacks, *observation.shape[1:])
    return replace(observation, name=f"StackingSensor_size{stacks}_{observation.name}", shape=shape)


def in_input_order(observations: Iterable[Observation]) -> tuple[list[Observation], bool]:
    """Sorts by name as .NET's invariant culture does, and says whether that order is certain."""
    listed = list(observations)
    ordered = sorted(listed, key=lambda each: _sort_key(each.name))
    # .NET runtimes disagree on where punctuation sorts, and equal names may come in any order.
    otherwise = sorted(ordered, key=lambda each: _sort_key(each.name.replace("-", "")), reverse=True)
    same = [each.shape for each in ordered] == [each.shape for each in reversed(otherwise)]
    return ordered, same and all(re.fullmatch(r"[-\w :.()]*", each.name, re.ASCII) for each in listed)


def _sort_key(name: str) -> tuple[list[tuple[bool, str]], str]:
    """Sorts punctuation before digits before letters. Case only breaks ties, with lower case first."""
    return [(character.isalnum(), character) for character in name.lower()], name.swapcase()
