"""Recovers weights that can be trained on from a model. It is the inverse of `reexport`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import Spaces
from mlagents_mcp.host.files import cache_file, copy_atomically, write_atomically
from mlagents_mcp.models.policy import settings_from_layers, trainer_with_python
from mlagents_mcp.models.reexport import export_files, run_export
from mlagents_mcp.models.same_outputs import difference
from mlagents_mcp.models.spaces import Source
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer.run_script import script_process
from mlagents_mcp.trainer.weights import Weights, describe, read_weights
from mlagents_mcp.unity.onnx_file import parse_model, read_whole_model, whole_model_sha256
from mlagents_mcp.unity.signature import read_signature

if TYPE_CHECKING:
    from onnx import GraphProto

_TOLERANCE = 1e-3
# A model keeps only each input's mean and spread. A high count keeps new steps from shifting them under the policy.
_NORMALIZER_STEPS = 1_000_000
_ENCODER = "network_body.observation_encoder."
_RENAMED = (  # since mlagents 0.22
    (r"^network_body\.(linear_encoder|_body_encoder)\.", "network_body._body_endoder."),
    (r"^network_body\.(?=processors\.|rsa\.|x_self_encoder\.)", _ENCODER),
)


def _cannot(path: Path, why: str) -> Failure:
    fix = "Give the .pt file that was saved with it, or another model, or start from scratch."
    return Failure("init_invalid", f"Training cannot start from {path.name}: {why}", fix)


def _constants(graph: "GraphProto") -> dict[str, Any]:
    from onnx.numpy_helper import to_array

    found = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            found[node.output[0]] = to_array(node.attribute[0].t)
        elif node.op_type == "Identity" and node.input[0] in found:  # how torch stores equal tensors
            found[node.output[0]] = found[node.input[0]]
    return found


def _in_torchs_order(gates: Any) -> Any:
    """ONNX stacks an LSTM's gates as input, output, forget and cell."""
    parts = np.split(gates, 4)
    return np.concatenate([parts[0], parts[2], parts[3], parts[1]])


def _folded(graph: "GraphProto", constants: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The export has computed some tensors ahead, which has cost them their names. Their neighbours still have one."""
    made_by = {output: node for node in graph.node for output in node.output}
    for node in graph.node:
        sources = [made_by[name] for name in node.input if name in made_by and name not in constants]
        before = sources[0] if sources else None
        if (
            node.op_type == "Div"
            and before
            and before.input[-1].endswith(".running_mean")
            and node.input[1] in constants
        ):
            normalizer = before.input[-1].removesuffix("running_mean")
            yield f"{normalizer}running_variance", constants[node.input[1]].ravel() ** 2 * _NORMALIZER_STEPS
            yield f"{normalizer}normalization_steps", np.array(_NORMALIZER_STEPS)
        elif node.op_type == "Add" and before and before.op_type == "MatMul" and before.input[1] in constants:
            for bias in (name for name in node.input if name.endswith(".bias")):
                yield f"{bias.removesuffix('bias')}weight", constants[before.input[1]].T
        elif node.op_type == "LSTM" and all(name in constants for name in node.input[1:4]):
            inputs, hidden, biases = (constants[name][0] for name in node.input[1:4])
            tensors = (inputs, hidden, *np.split(biases, 2))
            for name, gates in zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), tensors, strict=True):
                yield f"network_body.lstm.lstm.{name}_l0", _in_torchs_order(gates)


def layers_in(path: Path) -> dict[str, Any]:
    """Returns a model's tensors under the names that a checkpoint gives them."""
    read_signature(path)
    model = parse_model(read_whole_model(path))
    if model.producer_name == "tf2onnx":
        raise _cannot(path, "it was trained with TensorFlow, whose networks no current trainer has.")
    try:
        constants = _constants(model.graph)
        named = constants | dict(_folded(model.graph, constants))
    except (ValueError, TypeError, IndexError) as error:
        raise _cannot(path, f"its tensors cannot be read ({error}).") from None
    layers = {}
    for name, tensor in named.items():
        if name.startswith(("network_body.", "action_model.")):
            current = name
            for old, new in _RENAMED:
                current = re.sub(old, new, current)
            layers[current] = tensor
            layers[current.replace(f"{_ENCODER}processors.", "network_body.processors.")] = tensor  # it has both
    if not any(name.startswith("action_model.") for name in layers):
        raise _cannot(path, "its layers do not have the trainer's names, so another program has made or changed it.")
    return layers


def network_in(path: Path) -> Weights:
    return _network_of(layers_in(path))


def _network_of(layers: dict[str, Any]) -> Weights:
    return describe(None, {name: tensor.shape for name, tensor in layers.items()})


def recover(project: Project, path: Path, progress: Progress) -> Path:
    """Returns a cached .pt, with its model beside it. It is exported again, and must give the model's own outputs."""
    layers = layers_in(path)
    trainer = trainer_with_python(project, "Recovering the weights of an .onnx")
    weights = cache_file("recovered", f"{whole_model_sha256(path)} {trainer.python}", suffix=".pt")
    if read_weights(weights) and os.path.isfile(weights.with_suffix(".onnx")):
        return weights
    signature = read_signature(path)
    spaces = Spaces(signature.observations, signature.continuous_actions, signature.discrete_branches)
    with script_process(project, trainer) as running:
        files = export_files(running, settings_from_layers(_network_of(layers)))
        files["layers_path"] = running.folder / "layers.npz"
        np.savez(files["layers_path"], **layers)
        if misfit := run_export(running, Source(path.name, spaces), files, progress):
            raise _cannot(path, f"the trainer cannot build its network. {misfit}")
        if not (gap := difference(path, files["model_path"])) < _TOLERANCE:
            raise _cannot(path, f"the trainer's network gives other outputs with its weights, by up to {gap:.2g}.")
        weights.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(weights.with_suffix(".onnx"), read_whole_model(files["model_path"]))
        copy_atomically(files["weights_path"], weights)
    return weights
