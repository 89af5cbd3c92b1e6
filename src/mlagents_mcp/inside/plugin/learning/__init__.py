"""Changes to how the trainer learns: the improved learner, schedules by the clock, and what a start or resume needs."""

from __future__ import annotations

from typing import Any, Callable

from . import clock, demonstrations, entropy, settling


def install(learner: str, seconds: float | None, report: Callable[..., None]) -> None:
    """`seconds` is how long the run will train, if its schedules go by that. `report` takes a saver and facts."""
    from mlagents.trainers.poca.trainer import POCATrainer
    from mlagents.trainers.ppo.trainer import PPOTrainer
    from mlagents.trainers.sac.trainer import SACTrainer

    settling.load_only_what_is_there()
    if seconds:
        clock.install(seconds)
    if learner == "improved":
        demonstrations.install()
    for trainer_class in (PPOTrainer, POCATrainer, SACTrainer):
        _prepare_after_loading(trainer_class, learner == "improved" and trainer_class is not SACTrainer, report)


def _prepare_after_loading(trainer_class: Any, improves: bool, report: Callable[..., None]) -> None:
    original = trainer_class.add_policy

    def add_policy(trainer: Any, *args: Any, **kwargs: Any) -> None:
        original(trainer, *args, **kwargs)
        if type(trainer) is not trainer_class or not trainer.is_training:  # a user's own trainer is left alone
            return
        try:
            entropy.keep(trainer)
            weights = trainer.trainer_settings.init_path
            if trainer.load:
                settling.resume(trainer)
            elif weights and (improves or settling.lacks_critic(weights)):
                settling.begin(trainer)
            if improves:
                from .updating import take_over

                take_over(trainer, report)
        except Exception as fault:
            print(f"  mlagents-mcp leaves the learning to this trainer, which it does not fit: {fault!r}")

    trainer_class.add_policy = add_policy
