"""Puts the improved learner in the place of a trainer's own update."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from .learner import Learner, initialize_critic, initialize_policy
from .settling import lacks_critic


def take_over(trainer: Any, report: Callable[..., None]) -> None:
    weights = trainer.trainer_settings.init_path
    if not (trainer.load or weights):
        initialize_policy(trainer.policy.actor)
    if not trainer.load and (not weights or lacks_critic(weights)):
        initialize_critic(trainer.optimizer.critic)
    learner = Learner(trainer)

    def update_policy() -> bool:
        try:
            stats = learner.update()
        except Exception as fault:  # a trainer that was patched may have other networks
            print(f"  mlagents-mcp goes on with the trainer's own update, because its learner failed: {fault!r}")
            report(trainer.model_saver, learner="stock")
            del trainer._update_policy
            return bool(trainer._update_policy())
        for name, value in {**stats, **_update_the_rest(trainer)}.items():
            trainer.stats_reporter.add_stat(name, value)
        trainer.cumulative_returns_since_policy_update.clear()
        trainer._clear_update_buffer()
        return True

    trainer._update_policy = update_policy
    report(trainer.model_saver, learner="improved")


def _update_the_rest(trainer: Any) -> dict[str, float]:
    """Curiosity, RND, GAIL and behavioral cloning learn in the trainer's own way, from one pass over the buffer."""
    optimizer = trainer.optimizer
    buffer = trainer.update_buffer
    stats: dict[str, list[float]] = {}
    if set(optimizer.reward_signals) != {"extrinsic"}:
        size = min(trainer.hyperparameters.batch_size, buffer.num_experiences)
        buffer.shuffle(sequence_length=trainer.policy.sequence_length)
        for start in range(0, buffer.num_experiences - size + 1, size):
            for signal in optimizer.reward_signals.values():
                for name, value in signal.update(buffer.make_mini_batch(start, start + size)).items():
                    stats.setdefault(name, []).append(float(value))
    means = {name: float(np.mean(values)) for name, values in stats.items()}
    return {**means, **optimizer.bc_module.update()} if optimizer.bc_module else means
