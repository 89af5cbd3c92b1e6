"""Models whose play is known without training, and runs that have them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from support.runs import START, write_run

TO_TARGET = np.array([[-1, 0], [0, -1], [1, 0], [0, 1]])


def linear_policy(weights, bias=0.0, noise=0.01):
    observations, actions = np.shape(weights)
    constants = {"version_number": [3], "memory_size": [0], "continuous_action_output_shape": [actions]}
    values = {"weights": weights, "bias": np.zeros(actions) + bias} | {
        f"{name}.1": constants[name] for name in constants
    }
    nodes = [
        helper.make_node("Gemm", ["obs_0", "weights", "bias"], ["mean"]),
        helper.make_node("RandomNormalLike", ["mean"], ["noise"], scale=float(noise)),
        helper.make_node("Add", ["mean", "noise"], ["sample"]),
        helper.make_node("Clip", ["sample"], ["continuous_actions"], min=-1.0, max=1.0),
        helper.make_node("Clip", ["mean"], ["deterministic_continuous_actions"], min=-1.0, max=1.0),
        *(helper.make_node("Identity", [f"{name}.1"], [name]) for name in constants),
    ]
    outputs = dict.fromkeys(constants, (1,))
    outputs |= dict.fromkeys(("continuous_actions", "deterministic_continuous_actions"), ("batch", actions))
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("obs_0", TensorProto.FLOAT, ["batch", observations])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in outputs.items()],
        [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in values.items()],
    )
    opsets = [helper.make_opsetid("", 9)]
    return helper.make_model(graph, producer_name="pytorch", opset_imports=opsets, ir_version=4).SerializeToString()


def walker(gain, noise=0.01):
    """It heads for its target: well with a gain of 5, slowly with 0.5, and not at all with 0."""
    return linear_policy(gain * TO_TARGET, noise=noise)


# In the game `track`.
FINISHER = linear_policy([[0], [0]], bias=1)
FARMER = linear_policy([[0], [-2]], bias=1)


def write_run_of(project, run_id, model, env_path, behavior="Seeker", start=START, **options):
    """A run that was started by hand, and ended with this model."""
    top = {"env_settings": {"env_path": env_path}}
    run = write_run(project.results / run_id, behavior=behavior, top=top, start=start, **options)
    for path in run.rglob("*.onnx"):
        path.write_bytes(model)
    return run
