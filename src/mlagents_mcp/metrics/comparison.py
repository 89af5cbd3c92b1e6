"""Ranks runs and groups of seeds over the same steps, and says how far the ranking can be trusted."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from mlagents_mcp.metrics.estimates import CONFIDENT, difference, estimate_of
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.score import merit
from mlagents_mcp.metrics.series import Series

_WINDOW_SUMMARIES = 5
_WINDOW_SHARE = 0.1
_MUCH_SHORTER = 0.5
_NAMED_AT_MOST = 5
_SINGLE_SEEDS = (
    "Each run is a single seed, and seeds alone can differ widely. Train three or more of each and pass groups."
)


class RankedRun(NamedTuple):
    """A run with its mean over the steps that were compared."""

    run_id: str
    score: float
    points: int
    lesson: int = 0


class RankedGroup(NamedTuple):
    """The seeds of one setting, with their mean and its interval."""

    name: str
    mean: float
    interval: tuple[float, float] | None
    runs: list[str]
    beats: dict[str, float | None]
    """For each other group, the probability that this one is truly better."""


@dataclass(frozen=True)
class Ranking:
    """Runs and groups, best first. Those that cannot be scored are left out and named in `caveats`."""

    step: int
    window: tuple[int, int]
    runs: list[RankedRun]
    groups: list[RankedGroup]
    caveats: list[str]
    is_clear: bool = False  # whether the first place is beyond doubt, seeds aside


class _Curve(NamedTuple):
    steps: Sequence[int]
    values: Sequence[float]


def probability_better(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The probability that the first's true mean is the higher one. Each needs at least two values."""
    if min(len(first), len(second)) < 2:
        return None
    return difference(estimate_of(first), estimate_of(second)).chance_above()


def cannot_tell_apart(first: Sequence[float], second: Sequence[float]) -> bool:
    return _unsure(probability_better(first, second))


def rank(
    series: Mapping[str, Series],
    groups: Mapping[str, Sequence[str]] | None,
    goal: Goal,
    lesson_at: Callable[[str, int], int] = lambda run, step: 0,
) -> Ranking:
    """Scores each run by its mean over one window of steps, which ends where the shortest run does."""
    curves = {run: curve for run, raw in series.items() if (curve := _finite(raw))}
    caveats = []
    if blank := [run for run in series if run not in curves]:
        caveats.append(f"Not ranked, for lack of any finite value of {goal.metric}: {_names(blank)}.")
    if not curves:
        return Ranking(0, (0, 0), [], [], caveats)

    if aborted := _far_shorter(curves, groups):
        caveats.append(f"Not ranked, because they are far shorter than the others: {_names(aborted)}.")
        curves = {run: curve for run, curve in curves.items() if run not in aborted}
    step, sharing = _common_step(curves)
    if len(sharing) == 1 < len(curves):
        caveats.append("The runs' steps do not overlap, so they cannot be ranked at a common step.")
        return Ranking(0, (0, 0), [], [], caveats)
    if apart := [run for run in curves if run not in sharing]:
        caveats.append(f"Not ranked, because their steps do not overlap the others' at {step:,}: {_names(apart)}.")
    doubts = list(_cut_short(sharing, step))

    first = _window_start(list(sharing.values()), step)
    windows = {run: _window(curve, first, step, partial(lesson_at, run)) for run, curve in sharing.items()}
    runs = [RankedRun(run, fmean(values), len(values), lesson_at(run, step)) for run, values in windows.items()]
    runs.sort(key=lambda run: merit(run.score, run.lesson, goal), reverse=True)
    ranked_groups = _rank_groups(runs, groups or {}, goal.sign)
    doubts += _group_caveats(ranked_groups, groups) if groups else _too_close(runs, windows)
    single = [_SINGLE_SEEDS] if len(runs) > 1 and not groups else []
    return Ranking(step, (first, step), runs, ranked_groups, [*caveats, *doubts, *single], is_clear=not doubts)


def _far_shorter(curves: Mapping[str, _Curve], groups: Mapping[str, Sequence[str]] | None) -> list[str]:
    """It goes by the second longest run or group, so that two are left, unless a run has hardly any summaries."""
    ends = {run: curve.steps[-1] for run, curve in curves.items()}
    of_groups = [max(ends.get(run, 0) for run in runs) for runs in (groups or {}).values() if runs]
    second = sorted(of_groups or ends.values())[-2:][0]
    against = {run: max(ends.values()) if len(curves[run].steps) < _WINDOW_SUMMARIES else second for run in curves}
    return [run for run, end in ends.items() if 4 * end <= against[run]]


def _window(curve: _Curve, first: int, last: int, lesson_at: Callable[[int], int]) -> Sequence[float]:
    """Returns the values between two steps, without those of an earlier lesson."""
    end = bisect_right(curve.steps, last)
    lesson = lesson_at(curve.steps[end - 1])
    return curve.values[bisect_left(curve.steps, lesson, bisect_left(curve.steps, first), end - 1, key=lesson_at) : end]


def _finite(series: Series) -> _Curve | None:
    points = [point for point in zip(series.steps, series.values, strict=True) if math.isfinite(point[1])]
    return _Curve(*zip(*points, strict=True)) if points else None


def _common_step(curves: Mapping[str, _Curve]) -> tuple[int, dict[str, _Curve]]:
    """The latest step that the most runs span, and those runs."""

    def spanning(step: int) -> dict[str, _Curve]:
        return {run: curve for run, curve in curves.items() if curve.steps[0] <= step <= curve.steps[-1]}

    step = max({curve.steps[-1] for curve in curves.values()}, key=lambda end: (len(spanning(end)), end))
    return step, spanning(step)


def _window_start(curves: Sequence[_Curve], step: int) -> int:
    """The first step of the window. It spans several summaries of every run, but leaves early training out."""
    spacing = max(median([b - a for a, b in pairwise(curve.steps)] or [0]) for curve in curves)
    span = min(max(_WINDOW_SUMMARIES * spacing, _WINDOW_SHARE * step), step / 2)
    all_began = max(curve.steps[0] for curve in curves)
    after = step - span if all_began <= step - span else all_began - 1
    starts = []
    for steps, _ in curves:
        starts.append(steps[min(bisect_right(steps, after), bisect_right(steps, step) - 1)])
    return min(starts)


def _rank_groups(runs: Sequence[RankedRun], groups: Mapping[str, Sequence[str]], sign: int) -> list[RankedGroup]:
    members = {name: found for name, ids in groups.items() if (found := [run for run in runs if run.run_id in ids])}
    scores = {name: [sign * run.score for run in found] for name, found in members.items()}
    ranked = []
    for name, found in members.items():
        mean = estimate_of(run.score for run in found)
        beats = {other: probability_better(scores[name], scores[other]) for other in members if other != name}
        ranked.append(RankedGroup(name, mean.mean, mean.interval, [run.run_id for run in found], beats))
    lessons = {name: fmean(run.lesson for run in found) for name, found in members.items()}
    return sorted(ranked, key=lambda group: (lessons[group.name], sign * group.mean), reverse=True)


def _cut_short(curves: Mapping[str, _Curve], step: int) -> Iterator[str]:
    longest = max(curve.steps[-1] for curve in curves.values())
    if step < _MUCH_SHORTER * longest:
        ends = {run: curve.steps[-1] for run, curve in curves.items()}
        short = sorted((run for run in ends if ends[run] < _MUCH_SHORTER * longest), key=ends.__getitem__)
        yield (
            f"The common step is early, {step:,} of up to {longest:,}, because some runs are much shorter: "
            f"{_names(short)}. Leave them out to compare the others later in training."
        )


def _too_close(runs: Sequence[RankedRun], windows: Mapping[str, Sequence[float]]) -> Iterator[str]:
    if len(runs) < 2:
        return
    best = runs[0].run_id
    if close := [
        run.run_id
        for run in runs[1:]
        if run.lesson == runs[0].lesson and cannot_tell_apart(windows[best], windows[run.run_id])
    ]:
        yield (
            f"The data cannot tell {best} and {_names(close)} apart: the gap is within the noise between summaries. "
            "rank_models plays their models, which may settle it."
        )


def _group_caveats(ranked: Sequence[RankedGroup], asked: Mapping[str, Sequence[str]]) -> Iterator[str]:
    if empty := [name for name in asked if name not in {group.name for group in ranked}]:
        yield f"Groups with no run that could be scored: {_names(empty)}."
    if single := [group.name for group in ranked if group.interval is None]:
        yield f"A single seed gives no interval or probability: {_names(single)}. Train three or more of each."
    for place, group in enumerate(ranked[:_NAMED_AT_MOST]):
        if close := [other.name for other in ranked[place + 1 :] if _unsure(group.beats[other.name])]:
            yield f"The data cannot tell {group.name} and {_names(close)} apart. More seeds may settle it."


def _unsure(probability: float | None) -> bool:
    return probability is None or 1 - CONFIDENT < probability < CONFIDENT


def _names(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_AT_MOST
    return ", ".join(names[:_NAMED_AT_MOST]) + (f" and {more} more" if more > 0 else "")
