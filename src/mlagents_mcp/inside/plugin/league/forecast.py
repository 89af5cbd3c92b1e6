"""The opponent that a league fields in place of the latest policy.

Against its past or its present, a policy overshoots, and circles the best mix of strategies ever more widely. Against
where it is heading, it is punished before it gets there. Optimistic gradient descent converges for the same reason.
"""

from __future__ import annotations

from collections import deque
from typing import Any

_UPDATES_AHEAD = 6  # which must be a small part of one circle


class Forecast:
    """Extrapolates a behavior's weights from how they have moved in its last few updates."""

    def __init__(self, latest: dict[str, Any]) -> None:
        self._recent = deque([latest], maxlen=_UPDATES_AHEAD + 1)

    def follow(self, latest: dict[str, Any]) -> None:
        if latest is not self._recent[-1]:  # the trainer makes a new copy after each update
            self._recent.append(latest)

    def weights(self, actor: Any) -> dict[str, Any]:
        """Only what is learned moves on. A normaliser's variance, for one, could turn negative."""
        earlier = self._recent[0]
        latest = self._recent[-1]
        learned = [name for name, weights in actor.named_parameters() if weights.requires_grad]
        return {**latest, **{name: 2 * latest[name] - earlier[name] for name in learned}}
