"""How well a behavior does, by its training curves and its goal."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, LESSON_PREFIX, REWARD, TEAM_REWARD, WIN_RATE, Curves, Series
from mlagents_mcp.metrics.summaries import mean_around, window_mean
from mlagents_mcp.metrics.trend import EVERY_STEP

_LESSON_WORTH = 1e9
_NEGLIGIBLE = 0.1  # of the other reward's span


@dataclass(frozen=True)
class Score:
    """One behavior's curves, read as a measure of how well it does."""

    curves: Curves
    asked: Goal | None = None  # in place of the run's own goal

    @cached_property
    def goal(self) -> Goal:
        """The run's own goal counts once its curve says something. Until then it is ELO under self-play, or reward."""
        if self.asked:
            return self.asked
        if self.curves.goal and self.curves.goal.metric in self.curves.scalars and not self.curves.goal_is_always_one:
            return self.curves.goal
        elo, reward = self.curves.scalars.get(ELO), self.curves.scalars.get(self.reward_key)
        # A resume without self_play goes on with no ELO.
        is_current = elo and (
            not reward or len(reward) - bisect_right(reward.steps, elo.steps[-1]) <= max(5, len(reward) // 10)
        )
        return Goal(metric=ELO if is_current else self.reward_key)

    @property
    def key(self) -> str:
        return self.goal.metric

    @property
    def progress_key(self) -> str:
        """ELO against oneself drifts, so a league's win rate shows its progress better."""
        return WIN_RATE if self.key == ELO and WIN_RATE in self.curves.scalars else self.key

    @cached_property
    def reward_key(self) -> str:
        """The curve that shows what a team earns. Its own or its group's reward is left out only if it hardly moves."""
        scalars = self.curves.scalars
        if TEAM_REWARD in scalars:
            return TEAM_REWARD
        group, own = scalars.get(GROUP_REWARD), scalars.get(REWARD)
        if not (group and own and has_signal(own)):
            return GROUP_REWARD if group else REWARD
        # POCA writes a group reward of zero for games that never give one.
        return GROUP_REWARD if has_signal(group) and _span(group) >= _span(own) else REWARD

    @cached_property
    def is_always_one(self) -> bool:
        """Whether the run's own goal was asked for, although its curve says nothing."""
        return self.goal == self.curves.goal and self.curves.goal_is_always_one

    @property
    def series(self) -> Series | None:
        return None if self.is_always_one else self.curves.scalars.get(self.key)

    @cached_property
    def _lesson_curves(self) -> list[Series]:
        return [series for key, series in self.curves.scalars.items() if key.startswith(LESSON_PREFIX)]

    @cached_property
    def stages(self) -> list[range]:
        """The steps between changes of lesson or build. Values can be compared only within one stage."""
        changes = {step + 1 for step in self.curves.build_changes if step < self.curves.last_step}
        for series in self._lesson_curves:
            at = 0
            while (at := bisect_right(series.values, series.values[at], at + 1)) < len(series):
                changes.add(series.steps[at])
        return [range(begin, end) for begin, end in pairwise([0, *sorted(changes), EVERY_STEP.stop])]

    @property
    def comparable_since(self) -> int:
        return self.stages[-1].start

    def lesson(self, step: int | None = None) -> int:
        """How many lessons had been passed at a step, or at the end, in all curricula together."""
        reached = (
            curve.values[-1 if step is None else max(0, bisect_right(curve.steps, step) - 1)]
            for curve in self._lesson_curves
        )
        return sum(map(round, filter(math.isfinite, reached)))

    def _stage_at(self, step: int | None) -> Series | None:
        stage = self.stages[-1] if step is None else next(steps for steps in self.stages if step in steps)
        if self.series is None or len(self.stages) == 1:
            return self.series
        unmixed = part_of(self.series, without_mixed_summary(stage))
        is_reached = unmixed and (step is None or unmixed.steps[0] <= step)
        return unmixed if is_reached else part_of(self.series, stage)

    def is_in_last_lesson(self, lesson_counts: Mapping[str, int]) -> bool:
        return all(number >= lesson_counts.get(name, 0) - 1 for name, number in lessons(self.curves).items())

    def around(self, step: int) -> float | None:
        """The score of a checkpoint, from the summaries before and after its step."""
        return mean_around(series, step) if (series := self._stage_at(step)) else None

    def checkpoint_merit(self, step: int) -> float | None:
        """Like `around`, but more is always better."""
        score = self.around(step)
        return None if score is None else self.goal.sign * score

    def recent(self, summaries: int, step: int | None = None) -> float | None:
        """The mean of the last few summaries up to `step`, or up to the end."""
        return window_mean(series, step, summaries) if (series := self._stage_at(step)) else None

    @property
    def final(self) -> float | None:
        """The score of the whole run, which is the mean of its last tenth, and never of its first half."""
        count = len(self.series or ())
        return self.recent(max(1, min(5, count // 2), count // 10))


def without_mixed_summary(stage: range) -> range:
    """The summary that first shows a new lesson's number still holds reward from the lesson before."""
    return stage[1:] if stage.start else stage


def part_of(series: Series, steps: range) -> Series:
    part = slice(bisect_left(series.steps, steps.start), bisect_left(series.steps, steps.stop))
    return Series(series.steps[part], series.values[part], series.times[part])


def merit(score: float, lesson: float, goal: Goal | None) -> float:
    """One number by which to rank runs, where more is better. A later lesson outranks any score."""
    return lesson * _LESSON_WORTH + (goal.sign if goal else 1) * score


def _span(series: Series) -> float:
    values = list(filter(math.isfinite, series.values[:]))
    return max(values, default=0) - min(values, default=0)


def with_team_reward(curves: Curves) -> Curves:
    """Adds a curve of own and group reward together, where both matter."""
    group, own = curves.scalars.get(GROUP_REWARD), curves.scalars.get(REWARD)
    if not (group and own and min(spans := (_span(group), _span(own))) > _NEGLIGIBLE * max(spans)):
        return curves
    own_at = dict(zip(own.steps, own.values, strict=True))
    totals = [value + own_at.get(step, math.nan) for step, value in zip(group.steps, group.values, strict=True)]
    return replace(curves, scalars={**curves.scalars, TEAM_REWARD: Series(group.steps, totals, group.times)})


def lessons(curves: Curves) -> dict[str, int]:
    """Each curriculum parameter's current lesson, counted from 0."""
    return {
        tag.removeprefix(LESSON_PREFIX): round(series.values[-1])
        for tag, series in curves.scalars.items()
        if tag.startswith(LESSON_PREFIX) and math.isfinite(series.values[-1])
    }


def share_curricula(runs: Iterable[Curves]) -> bool:
    """Whether the runs have curricula for the same parameters, so that their lessons can be compared."""
    return len({frozenset(lessons(curves)) for curves in runs}) <= 1


def lesson_began(series: Series) -> int:
    """The step at which a curve of lesson numbers reached its last value."""
    return series.steps[bisect_left(series.values, series.values[-1])]


def has_signal(series: Series) -> bool:
    return any(map(math.isfinite, filter(None, series.values)))
