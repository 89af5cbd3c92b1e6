"""Tries random policies while the reward tells no step from another. Learning from noise would settle on just one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers.buffer import BufferKey, RewardSignalUtil

_UPDATES_EACH = 4  # so that a policy has time to get somewhere
_MOST_GAIN = 5.0
_ENOUGH_SIGNALS = 4
_PATIENCE = 16  # updates, after which a first success was only luck


class Search:
    """Knows whether a run from scratch has yet seen anything to learn from."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        has_a_policy = trainer.load or trainer.trainer_settings.init_path or trainer.optimizer.bc_module
        self.signals = _ENOUGH_SIGNALS if has_a_policy else 0
        self.updates = 0
        self.learns_until = 1  # in the first update, the critic cannot tell an ending from a time limit yet
        self.first_rewards: dict[str, float] = {}

    def _has_signal(self, name: str) -> bool:
        buffer = self.trainer.update_buffer
        is_real = np.asarray(buffer[BufferKey.MASKS]) > 0
        keys = (RewardSignalUtil.rewards_key, RewardSignalUtil.returns_key, RewardSignalUtil.value_estimates_key)
        rewards, returns, estimates = (np.asarray(buffer[key(name)])[is_real] for key in keys)
        # With the same reward at each step, an ending still tells something, and a time limit does not.
        is_done = np.asarray(buffer[BufferKey.DONE])[is_real] > 0
        has_ended = is_done & np.isclose(returns, rewards, rtol=1e-3, atol=0) & (estimates != 0)
        return bool((rewards != self.first_rewards.setdefault(name, rewards[0])).any() or has_ended.any())

    def goes_on(self) -> bool:
        """Call it before each update."""
        self.updates += 1
        if self.signals < _ENOUGH_SIGNALS and any(map(self._has_signal, self.trainer.optimizer.reward_signals)):
            self.signals += 1
            self.learns_until = self.updates + _PATIENCE
        return self.signals < _ENOUGH_SIGNALS and self.updates > self.learns_until

    def try_another(self) -> None:
        if self.updates % _UPDATES_EACH == 0:
            gain = np.random.uniform(0, _MOST_GAIN)
            with torch.no_grad():
                for name, weights in self.trainer.policy.actor.action_model.named_parameters():
                    if name.endswith(".weight"):
                        weights.normal_(0, gain / math.sqrt(weights.shape[1]))
