"""Reads the inputs and outputs of an exported ONNX model."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.lfs import LFS_POINTER
from mlagents_mcp.unity.onnx_file import parse_model, read_whole_model

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

Shape = tuple[int, ...]

MAX_MODEL_BYTES = 1 << 30
# Models of format version 2 join all vector observations into one input, and Unity compares only the sum of
# their discrete branches, whether the model states that sum or each branch.
JOINED_VERSION = 2

_EXPORT_AGAIN = "Use an .onnx file that mlagents-learn finished writing."
_OBSERVATION = re.compile(r"(vector_observation|visual_observation|obs)(?:_(\d{1,6}))?")
_INPUT_ORDER = ("vector_observation", "visual_observation", "obs")
_MAX_CONSTANT_BYTES = 1 << 16
_NUMBER_TYPES: dict[int, Any] = {1: "f", 6: "i", 7: "q", 11: "d"}  # by ONNX's number for each


@dataclass(frozen=True)
class Signature:
    """The observation shapes that a model takes and the actions that it gives."""

    observations: tuple[Shape, ...]
    continuous_actions: int
    discrete_branches: tuple[int, ...]
    memory_size: int = 0
    version: int | None = 3
    problems: tuple[str, ...] = ()
    """The reasons why Unity would refuse the model for any agent."""
    deterministic: bool = field(default=True, compare=False)
    """Whether it has the outputs that Deterministic Inference needs."""

    def as_loaded_by(self, package: str | None) -> "Signature":
        """Package 1.x finds a model's memory in its own way, so what later ones refuse says nothing of it."""
        is_old = self.version == JOINED_VERSION and self.memory_size and (package or "").startswith("1.")
        return replace(self, problems=()) if is_old else self


def read_signature(path: Path) -> Signature:
    model = _load(path)
    try:
        return _signature(model)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise _unreadable(path, f"is not a model from ML-Agents: {error}") from error


def differences(a: Signature, b: Signature) -> list[str]:
    """Lists why one model cannot replace the other. Memory size is ignored, since Unity adapts to the model's."""
    observations, branches = [a.observations, b.observations], [a.discrete_branches, b.discrete_branches]
    if JOINED_VERSION in (a.version, b.version):
        observations = [joined_observations(each) for each in observations]
        branches = [joined_branches(each) for each in branches]
    found = []
    if observations[0] != observations[1]:
        found.append(f"Observations differ: {shapes_text(a.observations)} against {shapes_text(b.observations)}.")
    if a.continuous_actions != b.continuous_actions:
        found.append(f"Continuous actions differ: {a.continuous_actions} against {b.continuous_actions}.")
    if branches[0] != branches[1]:
        found.append(f"Discrete branches differ: {list(a.discrete_branches)} against {list(b.discrete_branches)}.")
    return found


def joined_observations(shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """Returns the shapes as a version 2 model has them, with all vectors joined into the first input."""
    flat = sum(shape[0] for shape in shapes if len(shape) == 1)
    others = sorted((shape for shape in shapes if len(shape) > 1), key=len, reverse=True)
    return ((flat,), *others) if flat else tuple(others)


def joined_branches(branches: tuple[int, ...]) -> tuple[int, ...]:
    return (sum(branches),) if branches else ()


def shapes_text(shapes: Iterable[Shape | None]) -> str:
    return " + ".join("?" if shape is None else "x".join(map(str, shape)) for shape in shapes) or "none"


def _unreadable(path: Path, why: str, fix: str = _EXPORT_AGAIN) -> Failure:
    return Failure("model_unreadable", f"{path.name} {why}.", fix)


def _load(path: Path) -> "ModelProto":
    if path.suffix.lower() in (".nn", ".sentis"):
        raise _unreadable(path, f"is in Unity's own {path.suffix} format, whose shapes cannot be read here")
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise _unreadable(path, f"is over the limit of {MAX_MODEL_BYTES >> 20} MB for a model")
        data = read_whole_model(path)
    except OSError as error:
        raise _unreadable(path, f"cannot be opened: {error.strerror}", "Check the path and its permissions.") from error
    if data.startswith(LFS_POINTER):
        raise _unreadable(path, "is a Git LFS pointer, not the model itself", "Run `git lfs pull`.")

    from google.protobuf.message import DecodeError

    try:
        model = parse_model(data)
    except DecodeError as error:
        raise _unreadable(path, "is cut short, or is not an ONNX file") from error
    # The operator sets follow the graph, so a file cut between the two still parses.
    if not model.opset_import:
        raise _unreadable(path, "is cut short, or is not an ONNX file")
    return model


def _tensor_name(name: str) -> str:
    """Drops the ":0" that models converted from TensorFlow add to each tensor's name."""
    return name.removesuffix(":0")


def _constant(graph: "GraphProto", name: str) -> tuple[int, ...]:
    """Returns the values of a constant output, following Identity nodes. It is empty if there is no such output."""
    tensors = {_tensor_name(tensor.name): tensor for tensor in graph.initializer}
    sources = {}
    for node in graph.node:
        if node.op_type == "Identity" and node.input and node.output:
            sources[_tensor_name(node.output[0])] = _tensor_name(node.input[0])
        elif node.op_type == "Constant" and node.attribute and node.output:
            tensors[_tensor_name(node.output[0])] = node.attribute[0].t
    while name not in tensors and name in sources:
        name = sources.pop(name)
    tensor = tensors.get(name)
    if tensor is None or tensor.data_location == tensor.EXTERNAL or tensor.ByteSize() > _MAX_CONSTANT_BYTES:
        return ()
    typed = [*tensor.float_data, *tensor.int32_data, *tensor.int64_data, *tensor.double_data]
    raw = memoryview(tensor.raw_data).cast(_NUMBER_TYPES[tensor.data_type])
    return tuple(map(int, typed or raw))


def _observations(model: "ModelProto") -> tuple[Shape, ...]:
    found = {}
    for tensor in model.graph.input:
        if named := _OBSERVATION.fullmatch(_tensor_name(tensor.name)):
            shape = tuple(dimension.dim_value for dimension in tensor.type.tensor_type.shape.dim[1:])
            if len(shape) == 3 and model.producer_name == "tf2onnx":
                shape = (shape[2], shape[0], shape[1])
            if named[1] != "vector_observation" or any(shape):
                found[_INPUT_ORDER.index(named[1]), int(named[2] or 0)] = shape
    return tuple(shape for _, shape in sorted(found.items()))


def _signature(model: "ModelProto") -> Signature:
    graph = model.graph
    continuous = sum(_constant(graph, "continuous_action_output_shape"))
    branches = tuple(size for size in _constant(graph, "discrete_action_output_shape") if size)
    if not continuous and not branches:
        only_kind = _constant(graph, "action_output_shape")
        if not only_kind:
            raise ValueError("it states no action sizes")
        is_continuous = any(_constant(graph, "is_continuous_control"))
        continuous, branches = (sum(only_kind), ()) if is_continuous else (0, only_kind)
    version = next(iter(_constant(graph, "version_number")), None)
    memory = _constant(graph, "memory_size")
    names = {_tensor_name(tensor.name) for tensor in (*graph.input, *graph.output)}

    problems = []
    if version is None or not memory:
        problems.append(f"It lacks the constant {'version_number' if version is None else 'memory_size'}.")
    elif version not in (2, 3):
        problems.append(f"Its format is version {version}, and Unity loads only versions 2 and 3.")
    if any(memory) and (missing := [name for name in ("recurrent_in", "recurrent_out") if name not in names]):
        problems.append(f"It claims a memory of {sum(memory)} but has no {' or '.join(missing)}.")
    elif any(memory) and version == JOINED_VERSION:
        problems.append("It is a version 2 model with memory, which ML-Agents 2.0 and later do not load.")
    if branches and "action_masks" not in names:
        problems.append("It has discrete actions but no action_masks input.")
    deterministic = any(name.startswith("deterministic_") for name in names)
    return Signature(_observations(model), continuous, branches, sum(memory), version, tuple(problems), deterministic)
