"""Running an ONNX model as Unity does."""

import random
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.game.steps import Actions, Decision, Steps, idle_actions, random_actions
from mlagents_mcp.models.lookup import RANDOM
from mlagents_mcp.unity.onnx_file import parse_model
from mlagents_mcp.unity.signature import JOINED_VERSION, Signature

if TYPE_CHECKING:
    from onnx import ModelProto

_ACTION_OUTPUTS = ("continuous_actions", "discrete_actions")
_ONLY_ERRORS = 3


def _fix_chance(model: "ModelProto", seed: int, deterministic: bool) -> None:
    """Seeds the nodes that sample, or takes their chance away. Older models have no deterministic outputs to use."""
    rng = random.Random(seed)
    for node in model.graph.node:
        if node.op_type == "Multinomial" and deterministic:
            node.op_type = "ArgMax"
            del node.attribute[:]
            node.attribute.add(name="axis", i=1, type="INT")
        elif node.op_type == "Multinomial" or node.op_type.startswith("RandomNormal"):
            settings = {"seed": float(rng.getrandbits(24))} | ({"scale": 1e-30} if deterministic else {})
            kept = [one for one in node.attribute if one.name not in settings]
            del node.attribute[:]
            node.attribute.extend(kept)
            for name, value in settings.items():
                node.attribute.add(name=name, f=value, type="FLOAT")


class Policy:
    """A model that chooses actions for one behavior and team, and keeps each agent's memory."""

    def __init__(self, path: Path, signature: Signature, seed: int, deterministic: bool) -> None:
        model = parse_model(path.read_bytes())
        _fix_chance(model, seed, deterministic)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ONLY_ERRORS
        # Threads help only with images, and must not spin while the game needs the cores.
        options.intra_op_num_threads = 0 if any(len(shape) == 3 for shape in signature.observations) else 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no narrower base
            raise _unplayable(error) from None
        self._inputs = {one.name.removesuffix(":0"): one.name for one in self._session.get_inputs()}
        outputs = {one.name.removesuffix(":0"): one.name for one in self._session.get_outputs()}
        if outputs.keys().isdisjoint(_ACTION_OUTPUTS) and "action" in outputs:  # from before hybrid actions
            outputs[_ACTION_OUTPUTS[not signature.continuous_actions]] = outputs["action"]
        if deterministic:  # these are what Unity reads, and for SAC they are not the likeliest actions
            outputs |= {name: outputs[own] for name in _ACTION_OUTPUTS if (own := f"deterministic_{name}") in outputs}
        self._outputs = {name: outputs[name] for name in (*_ACTION_OUTPUTS, "recurrent_out") if name in outputs}
        self._signature, self._channels_last = signature, model.producer_name == "tf2onnx"
        self._rng, self._noise = np.random.default_rng(seed), 0.0 if deterministic else 1.0
        self._memories: dict[int, Any] = {}

    def _available(self, steps: Steps) -> dict[str, Any]:
        """Returns every input that some release's models take."""
        given = {f"obs_{number}": one for number, one in enumerate(steps.observations)}
        if steps.spec.discrete_branches:
            given["action_masks"] = steps.allowed
        if size := self._signature.memory_size:
            blank = np.zeros((1, size), np.float32)
            given["recurrent_in"] = np.stack([self._memories.get(one.agent, blank) for one in steps.deciding])
        if self._signature.version == JOINED_VERSION:
            count = len(steps.deciding)
            vectors = [one for one in steps.observations if one.ndim == 2]
            given["vector_observation"] = np.concatenate([np.zeros((count, 0), np.float32), *vectors], axis=1)
            for number, image in enumerate(one for one in steps.observations if one.ndim == 4):
                given[f"visual_observation_{number}"] = image.transpose(0, 2, 3, 1) if self._channels_last else image
            given["epsilon"] = self._noise * self._rng.standard_normal(
                (count, steps.spec.continuous_actions), np.float32
            )
        return given

    def act(self, steps: Steps) -> Actions:
        if steps.ending and self._signature.memory_size:
            self._end_memories(steps)
        return self._run(steps) if steps.deciding else idle_actions(steps)

    def _end_memories(self, steps: Steps) -> None:
        """Unity runs an episode's last observation with an empty memory, and the next episode starts from the result.

        Only an agent that decides again in the same step starts from nothing.
        """
        ended = [Decision(ending.agent, 0.0, 0.0, 0) for ending in steps.ending]
        for row in ended:
            self._memories.pop(row.agent, None)
        self._run(Steps(steps.spec, ended, (), steps.final_observations))
        for agent in {row.agent for row in ended} & {row.agent for row in steps.deciding}:
            del self._memories[agent]

    def _run(self, steps: Steps) -> Actions:
        available = self._available(steps)
        inputs = {
            full: np.ascontiguousarray(available[name]) for name, full in self._inputs.items() if name in available
        }
        try:
            out = dict(zip(self._outputs, self._session.run(list(self._outputs.values()), inputs), strict=True))
        except Exception as error:
            raise _unplayable(error) from None
        if "recurrent_out" in out:
            self._memories.update(zip((one.agent for one in steps.deciding), out["recurrent_out"], strict=True))
        nothing = np.zeros((len(steps.deciding), 0))
        continuous, discrete = (out.get(name, nothing) for name in _ACTION_OUTPUTS)
        if not np.isfinite(continuous).all():
            raise Failure("nan_values", "The model gives actions that are NaN.", "Choose an earlier checkpoint.")
        if steps.spec.discrete_branches and self._signature.version == JOINED_VERSION:
            # These models give log probabilities. Adding Gumbel noise and taking the highest samples from them.
            discrete = steps.likeliest(discrete + self._noise * self._rng.gumbel(size=discrete.shape))
        return continuous.tolist(), discrete.tolist()


class Baseline:
    """Plays at random, or does nothing."""

    def __init__(self, name: str, seed: int) -> None:
        self._rng = np.random.default_rng(seed) if name == RANDOM else None

    def act(self, steps: Steps) -> Actions:
        return random_actions(steps, self._rng) if self._rng else idle_actions(steps)


def _unplayable(error: Exception) -> Failure:
    fix = "Use a model as mlagents-learn exported it, or give its .pt file."
    return Failure("model_unreadable", f"The model cannot be run: {str(error)[:300]}", fix)
