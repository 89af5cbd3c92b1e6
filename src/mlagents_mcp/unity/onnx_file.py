"""Parses ONNX files with the onnx package's own schema."""

import hashlib
import importlib.util
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import read_shared

if TYPE_CHECKING:
    from onnx import ModelProto


@cache
def _schema() -> Any:
    """Loads only the generated module, because importing the whole package takes over a second."""
    package = importlib.util.find_spec("onnx")
    assert package and package.origin
    spec = importlib.util.spec_from_file_location("onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse_model(data: bytes) -> "ModelProto":
    model: ModelProto = _schema().ModelProto.FromString(data)
    return model


def read_whole_model(path: Path) -> bytes:
    """Returns the file, with any weights that it keeps in other files put inside it. Newer torch exports them so."""
    data = read_shared(path)
    if b"location" not in data:
        return data
    from google.protobuf.message import DecodeError

    try:
        model = parse_model(data)
    except DecodeError:  # whoever reads its signature says so
        return data
    external = [tensor for tensor in _tensors(model) if tensor.data_location == tensor.EXTERNAL]
    for tensor in external:
        tensor.raw_data = _external_weights(path, {entry.key: entry.value for entry in tensor.external_data})
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model.SerializeToString() if external else data


def whole_model_sha256(path: Path) -> str:
    return hashlib.sha256(read_whole_model(path)).hexdigest()


def _tensors(model: "ModelProto") -> list[Any]:
    constants = [attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t")]
    return [*model.graph.initializer, *constants]


def weights_in(path: Path) -> list[Any]:
    from onnx.numpy_helper import to_array

    return [to_array(tensor) for tensor in _tensors(parse_model(read_whole_model(path)))]


def normalizes(path: Path) -> bool:
    return any("running_mean" in tensor.name for tensor in _tensors(parse_model(read_shared(path))))


def _external_weights(model: Path, entries: dict[str, str]) -> bytes:
    name = PureWindowsPath(entries.get("location", "")).name
    # The trainer copies its final model out of the behavior's folder, and we copy the best. The weights stay there.
    folders = [model.parent, model.with_suffix(""), *(run / model.parent.name for run in model.parents[3:4])]
    for folder in folders:
        with suppress(OSError, ValueError), (folder / name).open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            data = file.read(int(entries.get("length", -1)))
            if len(data) == int(entries.get("length", len(data))):
                return data
    message = f"{model.name} keeps its weights in {name}, which is missing or cut short."
    raise Failure("model_unreadable", message, "Put that file beside the model, or use the checkpoint's .pt file.")
