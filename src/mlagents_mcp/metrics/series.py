"""The immutable types that hold what a behavior's event files say."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mlagents_mcp.metrics.goal import Goal

REWARD = "Environment/Cumulative Reward"
GROUP_REWARD = "Environment/Group Cumulative Reward"
TEAM_REWARD = "Environment/Team Reward"  # ours: the sum of the two above
EPISODE_LENGTH = "Environment/Episode Length"
ELO = "Self-play/ELO"
WIN_RATE = "Self-play/Win Rate"  # ours: against a league's fixed opponents
ENTROPY = "Policy/Entropy"
LESSON_PREFIX = "Environment/Lesson Number/"


@dataclass(frozen=True)
class Series:
    """One metric. Steps rise strictly, values may be NaN or infinite, and times are wall times."""

    steps: Sequence[int]
    values: Sequence[float]
    times: Sequence[float]

    def __len__(self) -> int:
        return len(self.steps)

    def times_sign(self, sign: int) -> "Series":
        return self if sign > 0 else Series(self.steps, [-value for value in self.values], self.times)


class Episodes(NamedTuple):
    """The episodes that ended within one summary; `std` is the population deviation, as on the console."""

    step: int
    count: int  # type: ignore[assignment]  # hides tuple.count
    mean: float
    std: float
    low: float
    high: float


class Launch(NamedTuple):
    """One start of the trainer: an event file, or a part of one in which the steps start over.

    Its steps are those that it wrote, even if a later launch replaced them.
    """

    started: float
    first_step: int | None
    last_step: int | None
    last_time: float
    host: str
    pid: int | None
    replaced: int
    """How many earlier summaries it replaced."""
    restarted: bool
    """Whether it replaced all earlier summaries."""
    settings: str
    file: str = ""
    spacing: int | None = None
    """The steps between its first two summaries."""

    def setting(self, name: str) -> int | None:
        """Returns a whole number from the settings that the trainer wrote at the start of the file."""
        found = re.search(rf"\b{name}:\s+(\d+)\s*$", self.settings, re.MULTILINE)
        return int(found[1]) if found else None

    @property
    def summary_freq(self) -> int | None:
        return self.setting("summary_freq") or self.spacing


@dataclass(frozen=True)
class Curves:
    """All metrics of one behavior, across all of its launches."""

    scalars: Mapping[str, Series] = field(default_factory=dict)
    episodes: Mapping[str, Sequence[Episodes]] = field(default_factory=dict)
    """Episode statistics, keyed by the scalar's tag without `_hist`."""
    launches: Sequence[Launch] = ()
    """The launches, oldest first."""
    problems: Sequence[str] = ()
    summaries: Series = field(default=Series((), (), ()))
    """The step and time of each surviving summary, whatever tags it holds."""

    build_changes: Sequence[int] = ()
    """The steps at which the run was resumed in another build of the game, as its record tells."""
    goal: Goal | None = None
    """What the run is to be judged on, as its record tells."""

    @property
    def goal_is_always_one(self) -> bool:
        """Many games send a 1 for a success and nothing for a failure. The trainer's average of that says nothing."""
        series = self.goal and not self.goal.metric.startswith("Environment/") and self.scalars.get(self.goal.metric)
        return all(value == 1 for value in series.values) if series else False

    @property
    def last_step(self) -> int:
        return self.summaries.steps[-1] if self.summaries else 0

    @property
    def last_time(self) -> float:
        return self.summaries.times[-1] if self.summaries else 0.0


EMPTY = Curves()
