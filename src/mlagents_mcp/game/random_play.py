"""What an agent earns and sees while it plays at random."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlagents_mcp.game.steps import Steps

_MOST_STEPS = 200_000


@dataclass
class Episode:
    """The rewards of one agent's episode so far, with its group's."""

    rewards: list[float] = field(default_factory=list)
    has_ended: bool = False
    timed_out: bool = False


@dataclass
class RandomPlay:
    """The episodes of one brain, and the range of its vector observations."""

    episodes: list[Episode] = field(default_factory=list)
    largest_observation: float = 0.0
    has_only_flags: bool = True  # each observation was 0 or 1
    _open: dict[int, Episode] = field(default_factory=dict)
    _steps: int = 0

    def add(self, steps: Steps) -> None:
        self._steps += len(steps.deciding)
        if self._steps > _MOST_STEPS:
            return
        for ending in steps.ending:
            if episode := self._open.pop(ending.agent, None):
                episode.rewards.append(ending.reward + ending.group_reward)
                episode.has_ended = True
                episode.timed_out = ending.interrupted
        for decision in steps.deciding:
            if decision.agent in self._open:
                self._open[decision.agent].rewards.append(decision.reward + decision.group_reward)
            else:
                self._open[decision.agent] = Episode()
                self.episodes.append(self._open[decision.agent])
        for values in steps.observations:
            if values.ndim == 2 and values.size:
                self._add_vectors(values)

    def _add_vectors(self, values: Any) -> None:
        self.largest_observation = max(self.largest_observation, float(np.abs(values).max()))
        self.has_only_flags = self.has_only_flags and bool(((values == 0) | (values == 1)).all())
