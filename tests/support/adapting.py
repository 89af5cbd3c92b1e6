"""Builds the real trainer's networks for an old and a new game, adapts the one to the other, and compares them.

It runs in the trainer's Python, with a case on each line of its input, and writes results.json.
"""

import json
import sys
import tempfile
from pathlib import Path

from mlagents.torch_utils import torch
from mlagents.trainers import learn
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import RunOptions
from mlagents.trainers.trainer import TrainerFactory
from mlagents_envs.base_env import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType

sys.path.insert(0, str(Path(__file__).parents[2] / "src/mlagents_mcp/inside"))

from plugin.adapting import new_inputs
from plugin.adapting.axes import Misfit
from plugin.adapting.checkpoint import adapt
from plugin.speedups.fingerprints import find

AgentAction = find("mlagents.trainers.torch_entities.agent_action:AgentAction")
ROWS = 32


def build(game):
    sensors = []
    for name, shape in game["sensors"].items():
        buffer = (DimensionProperty.VARIABLE_SIZE, DimensionProperty.NONE)
        sides = buffer if len(shape) == 2 else (DimensionProperty.UNSPECIFIED,) * len(shape)
        kind = ObservationType.GOAL_SIGNAL if name == "Goal" else ObservationType.DEFAULT
        sensors.append(ObservationSpec(tuple(shape), sides, kind, name))
    spec = BehaviorSpec(sensors, ActionSpec(game["continuous"], tuple(game["branches"])))
    settings = RunOptions.from_dict({"behaviors": {"A": {"hyperparameters": {}, **game["settings"]}}}).behaviors
    folder, name = tempfile.mkdtemp(dir="."), BehaviorIdentifiers.from_name_behavior_id("A")
    trainer = TrainerFactory(settings, folder, True, False, 0, EnvironmentParameterManager()).generate("A")
    trainer.add_policy(name, trainer.create_policy(name, spec))
    return trainer, spec


def scramble(trainer):
    """As if it had trained for a million steps."""
    for module in trainer.model_saver.modules.values():
        for name, tensor in module.state_dict().items() if isinstance(module, torch.nn.Module) else ():
            if name.endswith("normalization_steps"):
                tensor.fill_(10**6)
            elif name.endswith("running_variance"):
                tensor.uniform_(0.5e6, 2e6)
            elif name.endswith(("bias", "running_mean", "log_sigma")):
                tensor.normal_(0, 0.3)


def outputs(trainer, spec, observations, continuous):
    """What the policy and each critic make of two steps in a row."""
    actor, optimizer, found = trainer.policy.actor, trainer.optimizer, {}

    def memory(size):
        return {"memories": torch.zeros(1, ROWS // 2, size), "sequence_length": 2}

    encoding, _ = actor.network_body(observations, **memory(actor.memory_size))
    chosen = actor.action_model._get_dists(encoding, torch.ones(ROWS, sum(spec.action_spec.discrete_branches)))
    if chosen.continuous:
        found["mean"], found["spread"] = chosen.continuous.mean, chosen.continuous.std
    found.update((f"branch {number}", one.probs) for number, one in enumerate(chosen.discrete or ()))
    critic, size = optimizer.critic, optimizer.critic.memory_size
    if hasattr(critic, "baseline"):
        action = AgentAction(continuous, [torch.ones(ROWS).long() for _ in spec.action_spec.discrete_branches])
        found["value"] = critic.critic_pass([observations] * 2, **memory(size))[0]["extrinsic"]
        found["baseline"] = critic.baseline(observations, ([observations], [action]), **memory(size))[0]["extrinsic"]
    else:
        found["value"] = critic.critic_pass(observations, **memory(size))[0]["extrinsic"]
    if hasattr(optimizer, "q_network"):
        found["q"] = optimizer.q_network(observations, continuous, **memory(size))[0]["extrinsic"].reshape(ROWS, -1)
    return found


def everything_learns(trainer, spec, observations, continuous):
    """Whether a few updates move each unit of the policy, and the weights from each input."""
    layers = [one for name, one in trainer.policy.actor.named_parameters() if name.endswith("weight") and one.ndim == 2]
    before, optimizer = [one.clone() for one in layers], torch.optim.SGD(layers, 0.01)
    for _ in range(5):
        found = outputs(trainer, spec, observations, continuous)
        optimizer.zero_grad()
        sum((one * torch.randn_like(one)).sum() for one in found.values()).backward()
        optimizer.step()
    moved = [old != new for old, new in zip(before, layers)]
    return all(one.any(0).all() and one.any(1).all() for one in moved)


def first_normalizer(trainer):
    return getattr(trainer.policy.actor.network_body.observation_encoder.processors[0], "normalizer", None)


def resumed(trainer, game):
    saved, (later, _) = {name: one.state_dict() for name, one in trainer.model_saver.modules.items()}, build(game)
    later.policy.actor.load_state_dict(saved["Policy"])
    new_inputs.follow(saved, later.model_saver.modules)
    return later


def normalized_later(trainer, spec, game):
    """The mean and spread of each input, once the first normalizer has seen a zero, a resume, and values around 50."""
    if first_normalizer(trainer) is None:
        return None
    values = 50 + 10 * torch.randn(8000, spec.observation_specs[0].shape[0])
    first_normalizer(trainer).update(0 * values[:1])
    normalizer = first_normalizer(resumed(trainer, game))
    for part in values.split(100):
        normalizer.update(part)
    return [normalizer(values).mean(0).tolist(), normalizer(values).std(0).tolist()]


def run(case):
    torch.manual_seed(0)
    (old, old_spec), (new, spec) = build(case["old"]), build(case["new"])
    scramble(old)
    saved, modules = {name: one.state_dict() for name, one in old.model_saver.modules.items()}, new.model_saver.modules
    try:
        told = adapt(saved, modules, spec, case["asked"])
    except Misfit as misfit:
        return {"refused": str(misfit)}
    for name, module in modules.items():
        module.load_state_dict(saved[name])
    new_inputs.follow(saved, modules)
    observations = [torch.randn(ROWS, *one.shape) for one in spec.observation_specs]
    continuous, places = torch.randn(ROWS, spec.action_spec.continuous_size), case["actions"]
    after = outputs(new, spec, observations, continuous)
    seen = [observations[index] if part is None else observations[index][..., part] for index, part in case["seen"]]
    before = outputs(old, old_spec, seen, continuous[:, places]) if seen else {}
    differences = {}
    for name, value in before.items():
        same = after[name][:, places] if name in ("mean", "spread") else after[name][..., : value.shape[-1]]
        differences[name] = (same - value).abs().max().item()
    first_row = {name: value[0].tolist() for name, value in after.items()}
    learns = everything_learns(new, spec, observations, continuous)
    return {
        **told,
        "differences": differences,
        "outputs": first_row,
        "learns": learns,
        "normalized": normalized_later(new, spec, case["new"]),
    }


if __name__ == "__main__":
    learn.parse_command_line([])  # registers the kinds of trainer
    Path("results.json").write_text(json.dumps([run(json.loads(line)) for line in sys.stdin]))
