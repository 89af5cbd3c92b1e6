"""What one behavior earned, saw and did while one model played it."""

from array import array
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

ACTION_BINS = 21


@dataclass(eq=False)
class Trace:
    """The rewards of one agent's episode, one for each action, with its group's."""

    rewards: "array[float]" = field(default_factory=lambda: array("f"))
    is_whole: bool = True  # or else it had begun before the recording
    has_ended: bool = False
    timed_out: bool = False
    late_reward: float = 0.0  # what came before the next episode's first action, and so counts for neither

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def values(self) -> Any:
        """Ask only once its episode or the recording has ended."""
        return np.array(self.rewards, np.float64)

    @cached_property
    def total(self) -> float:
        return float(self.values.sum())


@dataclass(eq=False)
class SensorValues:
    """The range of each number that a sensor gives."""

    name: str
    shape: tuple[int, ...]
    low: Any
    high: Any
    mean: Any
    spread: Any
    has_only_flags: bool  # each value was 0 or 1
    changes: Any  # whether it ever changed within an episode
    shift: Any  # how far it moves, on average, from one rise in reward to the next

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    def name_of(self, index: int) -> str:
        return f"{self.name}[{index}]"


@dataclass(eq=False)
class ActionUse:
    """How often one continuous action or one discrete branch took each value."""

    name: str
    is_continuous: bool
    counts: Any  # of each choice, or in equal bins from -1 to 1
    allowed: Any  # how often each choice was not masked
    flips: float  # the share of steps at which it went back the other way

    @property
    def shares(self) -> Any:
        return self.counts / max(1, self.counts.sum())

    @property
    def mean(self) -> float:
        return float(self.shares @ np.linspace(-1, 1, ACTION_BINS))

    @property
    def size(self) -> float:
        return float(self.shares @ np.abs(np.linspace(-1, 1, ACTION_BINS)))

    @property
    def at_limit(self) -> float:
        return float(self.shares[0] + self.shares[-1])


@dataclass(eq=False)
class Recording:
    """One stretch of play."""

    traces: list[Trace] = field(default_factory=list)
    sensors: list[SensorValues] = field(default_factory=list)
    actions: list[ActionUse] = field(default_factory=list)
    rises: int = 0  # how often the reward rose again within an episode
    samples: list[Any] = field(default_factory=list)  # a batch of observations for each sensor
    # Of one agent's episode: a row of actions for each of its first steps, and some of its images with their steps.
    followed_actions: list[list[float]] = field(default_factory=list)
    followed_images: list[tuple[int, Any]] = field(default_factory=list)

    @cached_property
    def ended(self) -> list[Trace]:
        return [trace for trace in self.traces if trace.has_ended and trace.is_whole]

    @property
    def longest_open(self) -> int:
        return max((len(trace) for trace in self.traces if not trace.has_ended), default=0)
