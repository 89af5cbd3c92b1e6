"""What "better" means for a behavior. Verdicts, `best`, `stop_when`, comparisons and sweeps all ask here."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, LESSON_PREFIX, REWARD, Curves, Series
from mlagents_mcp.metrics.summaries import mean_around, window_mean


@dataclass(frozen=True)
class Score:
    """One behavior's curves, read as a measure of how well it does."""

    curves: Curves
    metric: str | None = None  # a metric that the user chose in place of the usual one

    @cached_property
    def key(self) -> str:
        """The metric that counts: ELO under self-play, group reward for teams, and otherwise reward."""
        if self.metric or ELO in self.curves.scalars:
            return self.metric or ELO
        group, own = self.curves.scalars.get(GROUP_REWARD), self.curves.scalars.get(REWARD)
        # POCA writes a group reward of zero for games that never give one.
        return GROUP_REWARD if group and (_has_signal(group) or not (own and _has_signal(own))) else REWARD

    @property
    def series(self) -> Series | None:
        return self.curves.scalars.get(self.key)

    @cached_property
    def comparable_since(self) -> int:
        """The step of the last change of lesson. A harder lesson pays less, so earlier values do not compare."""
        numbers = (series for key, series in self.curves.scalars.items() if key.startswith(LESSON_PREFIX))
        return max((lesson_began(series) for series in numbers if series.values[-1] != series.values[0]), default=0)

    def is_in_last_lesson(self, lesson_counts: Mapping[str, int]) -> bool:
        return all(number >= lesson_counts.get(name, 0) - 1 for name, number in lessons(self.curves).items())

    def around(self, step: int) -> float | None:
        """The score of a checkpoint, from the summaries before and after its step."""
        return mean_around(self.series, step) if self.series else None

    def recent(self, summaries: int, step: int | None = None) -> float | None:
        """The mean of the last few summaries up to `step`, or up to the end."""
        return window_mean(self.series, step, summaries) if self.series else None

    @property
    def final(self) -> float | None:
        """The score of the whole run, which is the mean of its last tenth."""
        return self.recent(max(5, len(self.series or ()) // 10))


def direction(metric: str | None) -> int:
    """Returns -1 for a metric on which lower is better, and otherwise 1."""
    return -1 if metric and metric.startswith("Losses/") else 1


def lessons(curves: Curves) -> dict[str, int]:
    """Each curriculum parameter's current lesson, counted from 0."""
    return {
        tag.removeprefix(LESSON_PREFIX): round(series.values[-1])
        for tag, series in curves.scalars.items()
        if tag.startswith(LESSON_PREFIX) and math.isfinite(series.values[-1])
    }


def lesson_began(series: Series) -> int:
    """The step at which a curve of lesson numbers reached its last value."""
    return series.steps[bisect_left(series.values, series.values[-1])]


def _has_signal(series: Series) -> bool:
    return any(map(math.isfinite, filter(None, series.values)))
