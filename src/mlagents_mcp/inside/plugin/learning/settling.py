"""Holds a trained policy still while the critic learns what it is worth. Random advice would only undo it."""

from __future__ import annotations

import contextlib
import os
from types import SimpleNamespace
from typing import Any

KEY = "mlagents_mcp:settling"  # in a checkpoint, so that a resume holds the policy for the rest of the time
_BUFFERS = 10
_SAC_STEPS = 20_000
_MOST_SHARE = 0.1  # of the run


def lacks_critic(path: str) -> bool:
    """Weights that were recovered from a model have none."""
    from mlagents.torch_utils import torch

    return not any(name.startswith("Optimizer:") for name in torch.load(path, map_location="cpu"))


def load_only_what_is_there() -> None:
    """The trainer would warn of each part that recovered weights lack, as if something had gone wrong."""
    from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver

    original = TorchModelSaver.initialize_or_load

    def initialize_or_load(saver: Any, *args: Any, **kwargs: Any) -> None:
        modules = saver.modules
        # A second team loads the weights again, and by then our own parts are among the modules.
        saver.modules = {name: module for name, module in modules.items() if not name.startswith("mlagents_mcp:")}
        with contextlib.suppress(Exception):  # the trainer says what is wrong with the file
            if saver.initialize_path and lacks_critic(saver.initialize_path):
                saver.modules = {name: module for name, module in modules.items() if name in ("Policy", "global_step")}
        try:
            original(saver, *args, **kwargs)
        finally:
            saver.modules = {**modules, **saver.modules}

    TorchModelSaver.initialize_or_load = initialize_or_load


def begin(trainer: Any) -> None:
    settings = trainer.hyperparameters
    is_sac = hasattr(trainer.optimizer, "policy_optimizer")
    _hold_back(trainer, settings.buffer_init_steps + _SAC_STEPS if is_sac else _BUFFERS * settings.buffer_size)


def resume(trainer: Any) -> None:
    from mlagents.torch_utils import torch

    with contextlib.suppress(OSError):  # a trainer that was patched to load other files
        saved = torch.load(os.path.join(trainer.model_saver.model_path, "checkpoint.pt"), map_location="cpu")
        if KEY in saved and trainer.policy.get_current_step() < 2 * saved[KEY]["steps"]:
            _hold_back(trainer, saved[KEY]["steps"])


def _held_steps(trainer: Any) -> float:
    return float(min(getattr(trainer, "settling_steps", 0), _MOST_SHARE * trainer.get_max_steps))


def actor_share(trainer: Any) -> float:
    """The share of its usual steps that the policy may take: none at first, and then more for as long again."""
    steps = _held_steps(trainer)
    return float(min(1.0, max(0.0, trainer.get_step / steps - 1))) if steps else 1.0


def _hold_back(trainer: Any, steps: float) -> None:
    """The trainer's own optimizer may have one rate for the policy and the critic, so its steps are partly undone."""
    trainer.settling_steps = steps
    trainer.model_saver.modules[KEY] = SimpleNamespace(state_dict=lambda: {"steps": _held_steps(trainer)})
    optimizer = getattr(trainer.optimizer, "policy_optimizer", None) or trainer.optimizer.optimizer
    original = optimizer.step
    held = [
        weights
        for name, weights in trainer.policy.actor.named_parameters()
        if weights.requires_grad and not name.startswith("value_heads.")
    ]

    def step() -> None:
        share = actor_share(trainer)
        before = [weights.data.clone() for weights in held] if share < 1 else []
        original()
        for weights, old in zip(held, before):
            weights.data.copy_(old + share * (weights.data - old))

    optimizer.step = step
