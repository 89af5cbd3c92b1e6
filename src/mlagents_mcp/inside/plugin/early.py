"""Saves checkpoints early in a run, and keeps some from all of it. A game's easy opponents come from those."""

from __future__ import annotations

import math
from typing import Any

_FIRST_STEP = 4000
_NEWEST_KEPT = 4


def install() -> None:
    from mlagents.trainers.policy.checkpoint_manager import ModelCheckpointManager
    from mlagents.trainers.trainer.rl_trainer import RLTrainer

    maybe_save = RLTrainer._maybe_save_model

    def maybe_save_early(trainer: Any, step_after_process: int) -> None:
        step = trainer.get_step
        if 0 < step < trainer.trainer_settings.checkpoint_interval and trainer._next_save_step:
            doubled = _FIRST_STEP * 2 ** max(0, math.floor(math.log2(step / _FIRST_STEP)) + 1)
            trainer._next_save_step = min(trainer._next_save_step, doubled)
        maybe_save(trainer, step_after_process)

    def thin(checkpoints: list[dict[str, Any]], keep: int) -> list[dict[str, Any]]:
        """Drops the one whose neighbours are closest in proportion, where the trainer drops the oldest."""
        while 0 < keep < len(checkpoints):
            steps = [max(1, checkpoint["steps"]) for checkpoint in checkpoints]
            inner = range(1, len(steps) - min(_NEWEST_KEPT, max(1, keep // 3)))
            crowded = min(inner, key=lambda at: steps[at + 1] / steps[at - 1], default=0)
            ModelCheckpointManager.remove_checkpoint(checkpoints.pop(crowded))
        return checkpoints

    RLTrainer._maybe_save_model = maybe_save_early
    ModelCheckpointManager._cleanup_extra_checkpoints = staticmethod(thin)
