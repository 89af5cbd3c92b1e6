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

    create_policy = GhostTrainer.create_policy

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
    _around(GhostTrainer, "advance", Matches.advance)
    _around(GhostTrainer, "_save_snapshot", Matches.save_snapshot)
    _around(GhostTrainer, "_swap_snapshots", Matches.swap)
    _around(GhostTrainer, "save_model", Matches.save_model)
