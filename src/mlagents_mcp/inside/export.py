"""Exports saved weights as the trainer would have: `python export.py REQUEST.json REPLY.json`.

Given `layers_path`, it takes the weights from those arrays, and saves them as a checkpoint too.
"""

from __future__ import annotations

import itertools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Releases differ in which constants they store beside these.
LAYERS = ("network_body.", "action_model.")
MAX_SENSORS_FOR_GOALS = 8


def serializer_class() -> Any:
    try:
        from mlagents.trainers.torch_entities.model_serialization import ModelSerializer
    except ModuleNotFoundError:  # before 0.30
        from mlagents.trainers.torch.model_serialization import ModelSerializer
    return ModelSerializer


def behavior_specs(request: dict[str, Any], has_goals: bool) -> Iterator[Any]:
    """Yields each spec that the request allows. Nothing records which sensors are goal signals, so all are tried."""
    from mlagents_envs.base_env import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType

    plain, image = DimensionProperty.NONE, DimensionProperty.TRANSLATIONAL_EQUIVARIANCE
    channels_last = tuple(serializer_class()._get_onnx_shape((1, 2, 3))) != (1, 2, 3)  # before 1.0
    properties = {
        1: (plain,),
        2: (DimensionProperty.VARIABLE_SIZE, plain),
        3: (image, image, plain) if channels_last else (plain, image, image),
    }
    shapes = [tuple(shape) for shape in request["observations"]]
    if channels_last and request["channels_first"]:
        shapes = [(*shape[1:], shape[0]) if len(shape) == 3 else shape for shape in shapes]
    kinds = [ObservationType.DEFAULT]
    if has_goals and len(shapes) <= MAX_SENSORS_FOR_GOALS:
        kinds.append(ObservationType.GOAL_SIGNAL)
    for chosen in itertools.product(kinds, repeat=len(shapes)):
        sensors = [ObservationSpec(shape, properties[len(shape)], chosen[n], "") for n, shape in enumerate(shapes)]
        yield BehaviorSpec(sensors, ActionSpec(request["continuous_actions"], tuple(request["discrete_branches"])))


def layers_of(state: dict[str, Any]) -> dict[str, list[int]]:
    return {name: list(tensor.shape) for name, tensor in state.items() if name.startswith(LAYERS)}


def export(request: dict[str, Any]) -> str | None:
    """Writes the model, or returns why the weights do not fit the network that the request describes."""
    import numpy as np
    from mlagents.torch_utils import set_torch_config, torch
    from mlagents.trainers import learn
    from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
    from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
    from mlagents.trainers.exception import UnityTrainerException
    from mlagents.trainers.trainer import TrainerFactory

    name, target = request["behavior_name"], Path(request["model_path"])
    options = learn.parse_command_line([request["config_path"], "--torch-device=cpu"])
    set_torch_config(options.torch_settings)
    factory = TrainerFactory(options.behaviors, str(target.parent), False, False, 0, EnvironmentParameterManager())
    trainer = factory.generate(name)
    if "layers_path" in request:
        state = {layer: torch.tensor(array) for layer, array in np.load(request["layers_path"]).items()}
    else:
        state = torch.load(request["weights_path"], map_location="cpu")["Policy"]
    stored, fitting, misfit = layers_of(state), [], ""
    for spec in behavior_specs(request, any("hypernet" in layer for layer in stored)):
        try:
            policy = trainer.create_policy(BehaviorIdentifiers.from_name_behavior_id(name), spec)
        except UnityTrainerException as error:
            return str(error)
        built = layers_of(policy.actor.state_dict())
        # The trainer's own loader would only warn, and leave random values in such a layer.
        wrong = next((one for one in sorted({*stored, *built}) if stored.get(one) != built.get(one)), None)
        if wrong:
            misfit = f"{wrong} is {stored.get(wrong, 'missing')} in the weights, not {built.get(wrong, 'missing')}."
        else:
            fitting.append(policy)
    if len(fitting) != 1:
        return "The weights do not show which sensor is the goal signal." if fitting else misfit
    fitting[0].actor.load_state_dict({layer: state[layer] for layer in stored}, strict=False)
    if "layers_path" in request:
        torch.save(
            {name: module.state_dict() for name, module in fitting[0].get_modules().items()}, request["weights_path"]
        )
    serializer_class()(fitting[0]).export_policy_model(str(target.with_suffix("")))
    return None


def main(request_path: str, reply_path: str) -> None:
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    misfit = export(json.loads(Path(request_path).read_bytes()))
    Path(reply_path).write_text(json.dumps({"misfit": misfit}), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
