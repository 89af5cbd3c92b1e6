"""The opponent that a league fields in place of the latest policy.

Against its past or its present, a policy overshoots, and circles the best mix of strategies ever more widely. Against
where it is heading, it is punished before it gets there. Optimistic gradient descent converges for the same reason.
"""

from __future__ import annotations

from collections import deque
from typing import Any

_UPDATES_AHEAD = 4  # and up to twice that, which must be a small part of one circle


class Forecast:
    """Extrapolates a behavior's weights from how they have moved in its last few updates."""

    def __init__(self, ghost: Any) -> None:
        self._ghost = ghost
        # SAC's buffer is its whole memory, and says nothing of how often it updates.
        self._interval = min(ghost.steps_between_save, _UPDATES_AHEAD * ghost.trainer.hyperparameters.buffer_size)
        self._earlier = deque([self._latest], maxlen=2)
        self._kept_at = ghost.get_step

    @property
    def _latest(self) -> Any:
        return self._ghost.current_policy_snapshot[self._ghost.brain_name]

    def follow(self) -> None:
        if self._ghost.get_step - self._kept_at >= self._interval:
            self._kept_at = self._ghost.get_step
            self._earlier.append(self._latest)

    def weights(self, actor: Any) -> dict[str, Any]:
        """Only what is learned moves on. A normaliser's variance, for one, could turn negative."""
        latest = self._latest
        learned = [name for name, weights in actor.named_parameters() if weights.requires_grad]
        return {**latest, **{name: 2 * latest[name] - self._earlier[0][name] for name in learned}}
