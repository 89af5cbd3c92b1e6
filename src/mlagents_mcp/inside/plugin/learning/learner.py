"""PPO's and POCA's update, changed to learn more from each step. docs/learning.md gives the reasons."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import BufferKey, RewardSignalUtil

from . import settling
from .rollout import Batch, as_tensor, select, split, steps_of
from .searching import Search

_ACTION_RANGE = 3.0  # the trainer clips a continuous action to this, and divides it by this
_FIRST_NOISE = 1.0  # as a share of an action's range
_FIRST_GAIN = 0.05
_KL = 0.02  # how far an update should move the policy
_MOST_WEIGHT = 2.0
_LEAST_SPREAD = 0.01  # advantages below this share of the returns are noise, and are not blown up
_SPREAD_KEPT = 0.9
_LEAST_SIZE = 1e-4  # an update with smaller advantages hardly moves, and says nothing of the rate
_WARM_UP = 50  # gradient steps in which Adam's estimates are still poor
_FASTER = 2.0  # for the critic and the noise, which a large step harms less than it does the policy


def initialize_policy(actor: Any) -> None:
    """Starts with a policy that tries everything alike."""
    with torch.no_grad():
        for name, weights in actor.action_model.named_parameters():
            if name.endswith("log_sigma"):
                weights.fill_(math.log(_ACTION_RANGE * _FIRST_NOISE))
            else:
                weights.mul_(_FIRST_GAIN)


def initialize_critic(critic: Any) -> None:
    """Starts with a critic that assumes no scale of reward."""
    with torch.no_grad():
        for weights in critic.value_heads.parameters():
            weights.zero_()


class Targets(NamedTuple):
    """What an update learns towards, for each step."""

    log_probs: Any  # by the policy as the update found it, which is what it must stay close to
    weights: Any  # how much likelier the action has become since it was taken, and 0 for padding
    advantages: Any
    returns: dict[str, Any]


class Learner:
    """Updates one trainer's networks from its buffer. The networks and their units stay as the trainer has them."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        self.optimizer = trainer.optimizer
        self.actor = trainer.policy.actor
        self.critic = self.optimizer.critic
        self.settings = trainer.hyperparameters
        self.sequence_length = trainer.policy.sequence_length
        self.has_groups = hasattr(self.critic, "baseline")
        self.scales = dict.fromkeys(self.optimizer.reward_signals, 0.0)  # the typical size of each kind of return
        self.actor_rate = self.settings.learning_rate / 2
        self.spread = 0.0  # of the advantages
        self.search = Search(trainer)
        self.gradient_steps = 0
        release = tuple(map(int, torch.__version__.split(".")[:2]))
        fused = {"fused": True} if release >= (2, 4) else {}  # before that, it ran only on a card
        self.adam = torch.optim.Adam(self._parameter_groups(), eps=1e-7, **fused)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        # With shared_critic, the critic is the actor.
        parts = dict.fromkeys(self.critic.parameters(), "critic")
        for name, weights in self.actor.named_parameters():
            parts[weights] = "mean" if ".mu." in name else "noise" if name.endswith("log_sigma") else "actor"
        for stream, head in self.critic.value_heads.value_heads.items():
            parts.update(dict.fromkeys(head.parameters(), stream))
        groups = defaultdict(list)
        for weights, part in parts.items():
            if weights.requires_grad:
                groups[part].append(weights)
        return [{"params": weights, "part": part} for part, weights in groups.items()]

    def _rates(self, rate: float, actor_share: float) -> dict[str, float]:
        """Adam moves each weight by about the rate, so an output layer's rate is in the units of its output."""
        actor_rate = actor_share * min(rate, self.actor_rate)
        rates = {stream: _FASTER * rate * scale for stream, scale in self.scales.items()}
        rates.update(actor=actor_rate, mean=_ACTION_RANGE * actor_rate)
        rates.update(critic=_FASTER * rate, noise=_FASTER * rate * actor_share)
        return rates

    def _policy(self, batch: Batch) -> tuple[Any, Any, Any]:
        """Returns each step's log probability, its entropy as the trainer counts it, and how far it is out of range."""
        memories = batch.memory(BufferKey.MEMORY, self.sequence_length)
        encoding, _ = self.actor.network_body(batch.obs, memories=memories, sequence_length=self.sequence_length)
        distributions = self.actor.action_model._get_dists(encoding, batch.action_masks)
        log_probs = entropy = excess = 0
        if distributions.continuous is not None:
            normal = distributions.continuous
            log_probs = normal.log_prob(batch.continuous).sum(1)
            entropy = normal.entropy().sum(1)
            excess = (normal.mean.abs() - 1.1 * _ACTION_RANGE).clamp(min=0).square().mean(1)
        for branch, choices in enumerate(distributions.discrete or ()):
            logs = choices.all_log_prob()
            log_probs = log_probs + logs.gather(1, batch.discrete[:, branch, None])[:, 0]
            entropy = entropy - (choices.probs * logs).sum(1)
        return log_probs, entropy, excess

    def _values(self, batch: Batch) -> dict[str, dict[str, Any]]:
        length = self.sequence_length
        memories = batch.memory(BufferKey.CRITIC_MEMORY, length)
        if not self.has_groups:
            return {"Value": self.critic.critic_pass(batch.obs, memories, length)[0]}
        values, _ = self.critic.critic_pass([batch.obs, *batch.group_obs], memories, length)
        memories = batch.memory(BufferKey.BASELINE_MEMORY, length)
        baselines, _ = self.critic.baseline(batch.obs, (batch.group_obs, batch.group_actions), memories, length)
        return {"Value": values, "Baseline": baselines}

    def _targets(self, steps: Batch) -> Targets:
        buffer = self.trainer.update_buffer
        in_order = np.arange(buffer.num_experiences // self.sequence_length)
        with torch.no_grad():
            parts = split(in_order, self.sequence_length, self.settings.batch_size)
            log_probs = torch.cat([self._policy(select(steps, rows))[0] for rows in parts])
        weights = (log_probs - steps.log_probs).exp().clamp(max=_MOST_WEIGHT) * steps.is_real
        is_real = steps.is_real > 0
        returns = {name: as_tensor(buffer[RewardSignalUtil.returns_key(name)]) for name in self.scales}
        for name, values in returns.items():
            # It falls slowly, so that a rare reward keeps its size through the buffers that lack it.
            self.scales[name] = max(values[is_real].square().mean().sqrt().item(), 0.98 * self.scales[name], 1e-8)
        advantages = as_tensor(buffer[BufferKey.ADVANTAGES])
        # Agents in step can fill a buffer with a quiet part of their episodes, whose noise must not count as much.
        self.spread = max(advantages[is_real].std(unbiased=False).item(), _SPREAD_KEPT * self.spread)
        spread = self.spread + _LEAST_SPREAD * sum(self.scales.values())
        return Targets(log_probs, weights, (advantages - advantages[is_real].mean()) / spread, returns)

    def _policy_loss(self, batch: Batch, targets: Targets, epsilon: float, beta: float) -> tuple[Any, Any, float]:
        """Returns the clipped objective, the whole loss, and how far the policy has moved in this update."""
        log_probs, entropy, excess = self._policy(batch)
        change = (log_probs - targets.log_probs).clamp(-20, 5)
        ratio = change.exp()
        gain = torch.min(ratio * targets.advantages, ratio.clamp(1 - epsilon, 1 + epsilon) * targets.advantages)
        steps = batch.is_real.sum()
        objective = -(targets.weights * gain).sum() / steps
        loss = objective + ((0.01 * excess - beta * entropy) * batch.is_real).sum() / steps
        divergence = (targets.weights * (ratio - 1 - change)).sum() / steps
        return objective, loss, divergence.item()

    def _descend(self, loss: Any, rates: dict[str, float]) -> None:
        self.gradient_steps += 1
        for group in self.adam.param_groups:
            group["lr"] = rates[group["part"]] * min(1.0, self.gradient_steps / _WARM_UP)
        self.adam.zero_grad(set_to_none=True)
        loss.backward()
        self.adam.step()

    def update(self) -> dict[str, float]:
        """Returns the statistics of the update, under the trainer's names and in its units."""
        buffer = self.trainer.update_buffer
        steps = steps_of(buffer, len(self.trainer.policy.behavior_spec.observation_specs), self.has_groups)
        all_targets = self._targets(steps)
        rate = self.optimizer.decay_learning_rate.get_value(self.trainer.get_step)
        epsilon = self.optimizer.decay_epsilon.get_value(self.trainer.get_step)
        beta = self.optimizer.decay_beta.get_value(self.trainer.get_step)
        is_searching = self.search.goes_on()
        actor_share = 0.0 if is_searching else settling.actor_share(self.trainer)
        # Adam would make up for small advantages with larger steps, and a policy that has converged would drift.
        size = all_targets.advantages[steps.is_real > 0].std(unbiased=False).item()
        rates = self._rates(rate, actor_share * size)
        losses: dict[str, list[float]] = defaultdict(list)
        divergence = 0.0
        for _ in range(self.settings.num_epoch):
            order = np.random.permutation(buffer.num_experiences // self.sequence_length)
            divergences = []
            for rows in split(order, self.sequence_length, self.settings.batch_size):
                batch, targets = select(steps, rows), select(all_targets, rows)
                loss = 0
                for kind, estimates in self._values(batch).items():
                    for name, values in estimates.items():
                        error = ((values - targets.returns[name]).square() * batch.is_real).sum() / batch.is_real.sum()
                        loss = loss + 0.5 * error / self.scales[name] ** 2
                        losses[f"Losses/{kind} Loss"].append(error.item())
                if actor_share and divergence < 4 * _KL:  # past that, only the critic goes on
                    objective, policy_loss, moved = self._policy_loss(batch, targets, epsilon, beta * size)
                    losses["Losses/Policy Loss"].append(abs(objective.item()))
                    divergences.append(moved)
                    divergence = float(np.mean(divergences))
                    loss = loss + policy_loss
                self._descend(loss, rates)
        if is_searching:
            self.search.try_another()
        if actor_share == 1 and size > _LEAST_SIZE:
            factor = size * math.sqrt(_KL / max(divergence, 1e-9))
            self.actor_rate = min(rate, self.actor_rate * min(1.25, max(0.5, factor)))
        losses.setdefault("Losses/Policy Loss", [0.0])  # which is what the objective of an unchanged policy comes to
        stats = {name: float(np.mean(values)) for name, values in losses.items()}
        return {**stats, "Policy/Learning Rate": rate, "Policy/Epsilon": epsilon, "Policy/Beta": beta}
