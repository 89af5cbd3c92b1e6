"""Reads a checkpoint's step and layer shapes without torch, and without running any code that it holds."""

import collections
import io
import pickle
import re
import struct
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from mlagents_mcp.host.files import open_shared, read_shared

_BODY_LAYER = re.compile(
    # A layer whose weights a goal makes has only a bias of its own.
    r"network_body\.(?:_body_endoder|_body_encoder|linear_encoder)\.(?:seq_layers\.\d+\.weight|layers\.\d+\.bias)"
)
_MAX_INDEX_BYTES = 16 * 2**20
_READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)


@dataclass(frozen=True)
class Weights:
    """A checkpoint's step and network settings. A field is None if the file does not reveal it."""

    step: int | None = None
    hidden_units: int | None = None
    num_layers: int | None = None
    memory_size: int | None = None
    normalize: bool | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict, compare=False)  # of the policy's layers


class _Tensor(NamedTuple):
    storage: tuple[str, str]  # element type, and the archive member that holds the values
    shape: tuple[int, ...]


class _Placeholder:
    def __init__(self, *_: object) -> None:
        pass


class _ShapeReader(pickle.Unpickler):
    """Unpickles a checkpoint with harmless stand-ins for its classes, keeping only tensor shapes."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "OrderedDict":
            return collections.OrderedDict
        if name.startswith("_rebuild_tensor"):
            return lambda storage, _offset, shape, *_: _Tensor(storage, tuple(shape))
        return name if name.endswith("Storage") else _Placeholder

    def persistent_load(self, pid: Any) -> tuple[str, str]:
        return pid[1], pid[2]


def is_intact(path: Path) -> bool:
    """Returns False for a .pt or .onnx file that is missing, or was cut short by a kill or a full disk."""
    try:
        if path.suffix == ".pt":
            with open_shared(path) as file, zipfile.ZipFile(file) as archive:
                return bool(archive.namelist())
        # Parsing it as an empty message still checks that the length of every field fits the file.
        data = read_shared(path)
        Empty.FromString(data)
    except (*_READ_ERRORS, DecodeError):
        return False
    return len(data) > 64


def read_weights(path: Path, *, verify: bool = True) -> Weights | None:
    """Returns None if the file is not a complete ML-Agents checkpoint. `verify` reads all of it to be sure."""
    try:
        with open_shared(path) as file, zipfile.ZipFile(file) as archive:
            index = next(member for member in archive.infolist() if member.filename.endswith("/data.pkl"))
            if index.file_size > _MAX_INDEX_BYTES or (verify and archive.testzip()):
                return None
            state = _ShapeReader(io.BytesIO(archive.read(index))).load()
            kind, key = next(iter(state["global_step"].values())).storage
            values = archive.read(index.filename.replace("data.pkl", f"data/{key}"))
        shapes = {name: tensor.shape for name, tensor in state["Policy"].items()}
        step = struct.unpack_from({"FloatStorage": "<f", "IntStorage": "<i"}.get(kind, "<q"), values)[0]
    except (*_READ_ERRORS, pickle.UnpicklingError, StopIteration, LookupError, AttributeError, TypeError, ValueError):
        return None
    return describe(int(step), shapes)


def describe(step: int | None, shapes: dict[str, tuple[int, ...]]) -> Weights:
    layers = [shape for name, shape in shapes.items() if _BODY_LAYER.fullmatch(name)]
    recurrent = next((shape for name, shape in shapes.items() if name.endswith("lstm.weight_hh_l0")), None)
    normalizes = any(".normalizer." in name for name in shapes)
    # Only vector observations are normalized, and without normalization they leave no trace in the weights.
    only_vectors = not any(".processors." in name for name in shapes)
    return Weights(
        step=step,
        # Releases differ in which constants they store beside the layers.
        shapes={name: shape for name, shape in shapes.items() if name.startswith(("network_body.", "action_model."))},
        hidden_units=layers[0][0] if layers else None,
        num_layers=len(layers) or None,
        memory_size=2 * recurrent[1] if recurrent else 0,
        normalize=normalizes if normalizes or only_vectors else None,
    )
