"""Findings from the shape of a curve. They are guesses, so none is an error, and each asks for a clear margin."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import StatisticsError, correlation, fmean, median

from mlagents_mcp.checks.facts import BehaviorFacts, RunFacts
from mlagents_mcp.findings import Finding
from mlagents_mcp.metrics.score import Score, lesson_began
from mlagents_mcp.metrics.series import ELO, ENTROPY, LESSON_PREFIX, REWARD, Series

_BLOCKS = 20
_MIN_BLOCK = 3
_MOST_POINTS = 2000  # judging costs the same however long the run
_SIGNIFICANT = 5.0  # in standard errors of a block's mean; generous, as neighbouring summaries are not independent
_HOPELESS_STEPS = 1_000_000  # sparse tasks often show nothing for the first few hundred thousand steps
_ELO_SLIDE = 60.0


@dataclass(frozen=True)
class Shape:
    """A curve as the means of up to twenty equal blocks."""

    steps: list[int]
    means: list[float]
    margin: float  # a smaller difference between two blocks is noise

    @property
    def gain(self) -> float:
        return max(self.means) - self.means[0]

    @property
    def improved(self) -> bool:
        return self.means[-1] - self.means[0] > self.margin

    @property
    def still_rising(self) -> bool:
        last_quarter = self.means[-1] - self.means[-1 - len(self.means) // 4]
        return last_quarter > max(self.margin / 4, 0.03 * self.gain)

    @property
    def flat_lately(self) -> bool:
        half = len(self.means) // 2
        return fmean(self.means[-2:]) - fmean(self.means[half - 1 : half + 1]) <= max(self.margin / 2, 0.02 * self.gain)


def shape_of(series: Series | None, since: int = 0) -> Shape | None:
    """Sums up the curve from step `since` on. Returns None while it is too short to have a shape."""
    if series is None:
        return None
    first = bisect_left(series.steps, since)
    part = slice(first, None, (len(series) - first) // _MOST_POINTS + 1)
    points = [point for point in zip(series.steps[part], series.values[part], strict=True) if math.isfinite(point[1])]
    size = max(_MIN_BLOCK, len(points) // _BLOCKS)
    if len(points) < 4 * size:
        return None
    blocks = [points[max(0, end - size) : end] for end in range(len(points), size - 1, -size)][::-1]
    blocks[0] = points[:size]
    noise = fmean(abs(b[1] - a[1]) for a, b in pairwise(points))
    return Shape(
        steps=[block[-1][0] for block in blocks],
        means=[fmean(value for _, value in block) for block in blocks],
        margin=_SIGNIFICANT * noise / math.sqrt(size),
    )


def check_curves(facts: RunFacts) -> Iterator[Finding]:
    for behavior in () if facts.resume_undone else facts.behaviors:
        yield from check_learning(behavior)


def check_learning(behavior: BehaviorFacts) -> Iterator[Finding]:
    curves = behavior.curves
    score = Score(curves)
    key, changed = score.key, score.comparable_since
    whole = shape_of(curves.scalars.get(key))
    if key == ELO:
        yield from _elo_regression(behavior, whole)
    elif whole and not behavior.settings["self_play"]:
        if lesson := shape_of(curves.scalars[key], changed) if changed else whole:
            yield from list(_collapse(behavior, key, lesson)) or _plateau(behavior, key, lesson, bool(changed))
        if not changed:
            yield from _entropy_collapse(behavior, whole)
    yield from _lesson_stuck(behavior)


def _collapse(behavior: BehaviorFacts, key: str, shape: Shape) -> Iterator[Finding]:
    peak = max(shape.means)
    at = shape.means.index(peak)
    rise, drop = peak - min(shape.means[: at + 1]), peak - max(shape.means[-2:])
    # A warm start begins at its peak, and has only its own size to measure a fall against.
    if drop > 1.5 * shape.margin and drop > 0.5 * (rise if rise > shape.margin else 2 * abs(peak)):
        start = "the same init_from" if behavior.warm_started and at == 0 else "init_from={run_id, checkpoint: 'best'}"
        yield Finding(
            "reward_collapse",
            "warning",
            f"{behavior.name} has lost most of what it had learned.",
            f"{key} was {peak:.3f} near step {shape.steps[at]:,} and is now {shape.means[-1]:.3f}.",
            f"Start a new run with {start} and a much lower learning_rate. "
            "If the game changed at that step, look there first.",
        )


def _plateau(behavior: BehaviorFacts, key: str, shape: Shape, in_curriculum: bool) -> Iterator[Finding]:
    if len(shape.means) < _BLOCKS // 2 or not shape.flat_lately:
        return
    since = shape.steps[len(shape.steps) // 2]
    evidence = f"{key} has stayed near {shape.means[-1]:.3f} since step {since:,}; it began at {shape.means[0]:.3f}."
    learned = (
        shape.gain > shape.margin or abs(behavior.curves.scalars[key].values[0] - shape.means[-1]) > 3 * shape.margin
    )
    if learned or in_curriculum or behavior.warm_started:
        fix = "If that is good enough, stop and evaluate_model. If not, try more hidden_units or a curriculum."
        yield Finding("plateau", "info", f"{behavior.name} has levelled off.", evidence, fix)
    elif shape.steps[-1] >= _HOPELESS_STEPS:
        fix = (
            "Play the agent yourself with Heuristic() to see that reward can be earned and that its observations are "
            "enough. Then make reward denser, start easier with a curriculum, or add curiosity."
        )
        yield Finding("plateau", "warning", f"{behavior.name} has not improved since it began.", evidence, fix)


def _entropy_collapse(behavior: BehaviorFacts, score: Shape) -> Iterator[Finding]:
    entropy = behavior.curves.scalars.get(ENTROPY)
    # SAC steers its own entropy down to a target.
    if (
        entropy is None
        or score.gain > score.margin
        or behavior.warm_started
        or behavior.settings["trainer_type"] == "sac"
    ):
        return
    first, now = entropy.values[0], median(entropy.values[-5:])
    start = behavior.curves.scalars[Score(behavior.curves).key].values[0]
    if first > 0 and now < 0.05 * first and score.means[-1] - start <= 2 * score.margin:
        yield Finding(
            "entropy_collapse",
            "warning",
            f"{behavior.name} stopped exploring before it learned anything.",
            f"Entropy fell from {first:.3f} to {now:.3f} while its score stayed near {score.means[-1]:.3f}.",
            "Train anew with beta two to five times higher and a lower learning_rate.",
        )


def _elo_regression(behavior: BehaviorFacts, elo: Shape | None) -> Iterator[Finding]:
    if elo is None:
        return
    at = elo.means.index(max(elo.means))
    slide = elo.means[at:]
    if len(slide) < 6 or slide[0] - slide[-1] < _ELO_SLIDE or slide[-1] > min(slide[:-2]):
        return
    try:
        steady = correlation(elo.steps[at:], slide) < -0.9
    except StatisticsError:
        return
    if steady:
        reward = shape_of(behavior.curves.scalars.get(REWARD), elo.steps[at])
        rising = f" Reward rose to {reward.means[-1]:.3f} meanwhile." if reward and reward.improved else ""
        yield Finding(
            "elo_regression",
            "warning",
            f"{behavior.name} loses more and more often to its own earlier versions.",
            f"ELO slid from {slide[0]:.0f} near step {elo.steps[at]:,} to {slide[-1]:.0f}.{rising}",
            "Make the last reward of an episode +1 for a win, -1 for a loss and 0 for a draw, and shrink shaping "
            "rewards that can be farmed without winning. Then rewind with init_from={run_id, checkpoint: 'best'}.",
        )


def _lesson_stuck(behavior: BehaviorFacts) -> Iterator[Finding]:
    for parameter, lessons in behavior.curricula.items():
        series = behavior.curves.scalars.get(LESSON_PREFIX + parameter)
        if series is None or not 0 <= series.values[-1] < len(lessons) - 1:
            continue
        number, began = int(series.values[-1]), lesson_began(series)
        criteria = lessons[number].get("completion_criteria") or {}
        if criteria.get("behavior") != behavior.name or criteria.get("measure", "reward") != "reward":
            continue
        reward = shape_of(behavior.curves.scalars.get(REWARD), began)
        spent = series.steps[-1] - began
        long_enough = spent >= min(behavior.settings["max_steps"] / 4, _HOPELESS_STEPS) and spent > began
        if reward and len(reward.means) >= _BLOCKS // 2 and reward.flat_lately and long_enough:
            yield Finding(
                "lesson_stuck",
                "warning",
                f"The curriculum of {parameter!r} no longer advances.",
                f"In lesson {number} since step {began:,}. Reward is flat at {reward.means[-1]:.3f}, and the threshold "
                f"is {criteria.get('threshold', 0)}.",
                "Lower that threshold or add an easier lesson, then resume_training with the config. "
                "A reward threshold counts only the agent's own reward, not group reward.",
            )
