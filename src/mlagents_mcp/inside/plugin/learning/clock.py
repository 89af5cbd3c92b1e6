"""Makes schedules and lessons go by the step at which the time will be up, if that comes before max_steps."""

from __future__ import annotations

import time
from typing import Any

_LEAST_SECONDS = 2.0  # it is the supervisor that ends the run, so the trainer must not think that it is done


def install(seconds: float) -> None:
    from mlagents.trainers.trainer.rl_trainer import RLTrainer
    from mlagents.trainers.trainer.trainer import Trainer

    configured = Trainer.get_max_steps.fget
    increment_step = RLTrainer._increment_step
    starts: dict[str, tuple[float, int]] = {}

    def last_step(trainer: Any) -> int:
        now = time.monotonic()
        began, first_step = starts.get(trainer.brain_name, (now, 0))
        if now <= began or trainer.get_step <= first_step:
            return int(configured(trainer))
        speed = (trainer.get_step - first_step) / (now - began)
        left = max(_LEAST_SECONDS, began + seconds - now)
        return int(min(configured(trainer), trainer.get_step + 1 + speed * left))

    def increment_and_reschedule(trainer: Any, *args: Any, **kwargs: Any) -> None:
        increment_step(trainer, *args, **kwargs)
        starts.setdefault(trainer.brain_name, (time.monotonic(), trainer.get_step))  # a checkpoint is loaded by now
        for name, schedule in vars(trainer.optimizer).items():
            if name.startswith("decay_"):
                schedule.max_step = trainer.get_max_steps

    Trainer.get_max_steps = property(last_step)
    RLTrainer._increment_step = increment_and_reschedule
