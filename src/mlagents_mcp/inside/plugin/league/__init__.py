"""Keeps self-play's opponents in the run's folder, counts the games against them, and chooses them for a league."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Callable

from .matches import Matches


def _around(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(ghost: Any, *args: Any, **kwargs: Any) -> Any:
        stock = functools.partial(original, ghost, *args, **kwargs)
        matches = getattr(ghost, "matches", None)
        return wrapper(matches, stock) if matches else stock()

    setattr(owner, name, wrapped)


def install(folder: Path, is_league: bool) -> None:
    """Without `is_league`, the trainer chooses its opponents as it always does."""
    from mlagents.trainers.ghost.trainer import GhostTrainer
    from mlagents.trainers.trainer_controller import TrainerController

    create_policy = GhostTrainer.create_policy
    create_manager = TrainerController._create_trainer_and_manager

    def create_manager_and_link(controller: Any, env_manager: Any, *args: Any, **kwargs: Any) -> Any:
        result = create_manager(controller, env_manager, *args, **kwargs)
        for manager in env_manager.agent_managers.values():
            manager.trajectory_queue.manager = manager  # only it knows which agents are in the middle of a game
        return result

    def create_policy_and_pool(ghost: Any, parsed_id: Any, spec: Any, *args: Any, **kwargs: Any) -> Any:
        policy = create_policy(ghost, parsed_id, spec, *args, **kwargs)
        if ghost.is_training and ghost.current_policy_snapshot and not hasattr(ghost, "matches"):
            ghost.matches = None
            try:
                ghost.matches = Matches(ghost, folder / ghost.brain_name, is_league, parsed_id, spec)
            except Exception as fault:
                print(f"  mlagents-mcp leaves the opponents to this trainer, which it does not fit: {fault!r}")
        return policy

    GhostTrainer.create_policy = create_policy_and_pool
    TrainerController._create_trainer_and_manager = create_manager_and_link
    _around(GhostTrainer, "advance", Matches.advance)
    _around(GhostTrainer, "_save_snapshot", Matches.save_snapshot)
    _around(GhostTrainer, "_swap_snapshots", Matches.swap)
    _around(GhostTrainer, "save_model", Matches.save_model)
