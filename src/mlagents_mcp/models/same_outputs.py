"""Whether two models are the same policy, whichever release exported them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from mlagents_mcp.unity.onnx_file import parse_model, read_whole_model
from mlagents_mcp.unity.signature import read_signature

_SAMPLES = 16


def _without_chance(path: Path) -> tuple[Any, list[str]]:
    """Returns a session, and the outputs that describe its policy. Noise becomes a fixed function of the mean."""
    import onnxruntime

    model = parse_model(read_whole_model(path))
    graph = model.graph
    made_by = {output: node for node in graph.node for output in node.output}
    for node in graph.node:
        if node.op_type == "RandomNormalLike":
            node.op_type = "Cos"
            del node.attribute[:]

    def odds(name: str) -> list[str]:
        """The nearest softmax before an output, for each branch in turn."""
        node = made_by.get(name)
        if node is None or node.op_type == "Softmax":
            return [name] if node else []
        return [found for given in node.input[: None if node.op_type == "Concat" else 1] for found in odds(given)]

    given = {output.name for output in graph.output}
    branches = odds("discrete_actions")
    for name in branches:
        graph.output.add(name=name)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session, [*(name for name in ("continuous_actions", "recurrent_out") if name in given), *branches]


def _outputs(path: Path) -> Any:
    signature = read_signature(path)
    session, names = _without_chance(path)
    kinds = ("vector_observation", "visual_observation", "obs")
    inputs = [given.name for given in session.get_inputs()]
    sensors = [
        name for kind in kinds for name in sorted(inputs, key=lambda name: (len(name), name)) if name.startswith(kind)
    ]
    results = []
    for sample in range(_SAMPLES):
        rng = np.random.default_rng(sample)
        size = 10.0 ** (sample % 4 - 2)  # so that some stay within the normalizer's range, and some leave it
        feed = {
            name: size * rng.normal(size=(1, *shape))
            for name, shape in zip(sensors, signature.observations, strict=True)
        }
        feed["action_masks"] = np.ones((1, sum(signature.discrete_branches)))
        feed["recurrent_in"] = rng.uniform(-1, 1, (1, 1, signature.memory_size))
        results += session.run(names, {name: feed[name].astype(np.float32) for name in inputs})
    return np.concatenate([result.ravel() for result in results])


def difference(first: Path, second: Path) -> float:
    """The largest difference in actions, odds and memory on the same random inputs. Infinite if one cannot run."""
    try:
        return float(np.abs(_outputs(first) - _outputs(second)).max())
    except Exception:  # the runtime's exceptions share no narrower base
        return math.inf
