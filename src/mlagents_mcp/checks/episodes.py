"""Findings about episodes and about values that are not numbers."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.checks.causes.fixes import INSTANT_END_FIX, NAN_FIX, NO_EPISODES_FIX
from mlagents_mcp.checks.facts import BehaviorFacts, RunFacts
from mlagents_mcp.metrics.series import EPISODE_LENGTH, GROUP_REWARD, REWARD, Curves
from mlagents_mcp.trainer.console import Summary

_PINNED_SUMMARIES = 3
_EARLY = 200  # summaries
_INSTANT_LENGTH = 1.0  # the trainer leaves out the last step, so an episode of one decision reads 0
_LOSSES = ("Losses/Policy Loss", "Losses/Value Loss", "Losses/Q1 Loss", "Losses/Baseline Loss")


def check_episodes(facts: RunFacts) -> Iterator[Finding]:
    # Many agents with long episodes can take several summaries to end their first.
    patience = 8 if facts.liveness else 4
    measured = {behavior.name for behavior in facts.behaviors if behavior.curves.scalars}
    for behavior in facts.behaviors:
        ended = behavior.curves.scalars.get(REWARD) or behavior.curves.scalars.get(EPISODE_LENGTH)
        yield from _no_episodes(behavior.name, behavior.curves.summaries.steps, ended.steps if ended else (), patience)
        yield from reward_pinned(behavior)
        yield from _not_numbers(behavior)
    for name, summaries in facts.console.summaries.items():
        if name not in measured:
            with_reward = [summary.step for summary in summaries if summary.reward is not None]
            yield from _no_episodes(name, [summary.step for summary in summaries], with_reward, patience)
            if name not in facts.console.loaded:
                yield from _pinned_from_the_start(name, summaries)


def _no_episodes(name: str, steps: Sequence[int], with_episodes: Sequence[int], patience: int) -> Iterator[Finding]:
    last = with_episodes[-1] if with_episodes else 0
    silent = len(steps) - bisect_right(steps, last)
    if silent < patience:
        return
    longest_wait = max((b - a for a, b in pairwise([steps[0], *with_episodes[-200:]])), default=0)
    if not with_episodes or (silent >= 2 * patience and steps[-1] - last > 5 * longest_wait):
        yield Finding(
            "no_episodes",
            "warning",
            f"Episodes of {name} stopped ending after step {last:,}."
            if with_episodes
            else f"Steps of {name} advance but no episode ends, so there is no reward to judge.",
            f"No episode in the last {silent} summaries, from step {last:,} to {steps[-1]:,}.",
            f"{NO_EPISODES_FIX} If episodes are just very long, raise summary_freq.",
        )


def _is_constant(mean: float, deviation: float) -> bool:
    return deviation <= max(0.02 * abs(mean), 0.005)


def _spread(curves: Curves, key: str, part: slice) -> tuple[float, float]:
    values = curves.scalars[key].values[part]
    within = max((episodes.std for episodes in curves.episodes.get(key, ())[part]), default=0.0)
    return fmean(values), max(within, max(values) - min(values))


def reward_pinned(behavior: BehaviorFacts, summaries: int = _PINNED_SUMMARIES) -> Iterator[Finding]:
    curves = behavior.curves
    lengths = curves.scalars.get(EPISODE_LENGTH)
    keys = [key for key in (REWARD, GROUP_REWARD) if key in curves.scalars]
    if not (keys and lengths and len(lengths) >= summaries) or max(lengths.values[-summaries:]) > _INSTANT_LENGTH:
        return
    if not all(_is_constant(*_spread(curves, key, slice(-summaries, None))) for key in keys):
        return
    # A task of one decision whose reward varied at first has been learned, not broken.
    if lengths.values[0] <= _INSTANT_LENGTH and not all(_is_constant(*_spread(curves, k, slice(_EARLY))) for k in keys):
        return
    # Episodes that shrank over several summaries were shortened by learning. A bug ends them at once.
    early = lengths.values[:_EARLY]
    if sum(_INSTANT_LENGTH < length < max(early) / 2 for length in early) >= _PINNED_SUMMARIES:
        return
    mean, deviation = _spread(curves, keys[-1], slice(-summaries, None))
    decisions = fmean(lengths.values[-summaries:]) + 1
    yield _pinned(behavior.name, f"Reward {mean:.3f} ± {deviation:.3f} from episodes of {decisions:.1f} decisions.")


def _pinned_from_the_start(name: str, summaries: Sequence[Summary]) -> Iterator[Finding]:
    """The console has no episode length. But random actions that always earn the same win can only mean one thing."""
    rewards = [summary.reward or 0.0 for summary in summaries]
    if len(rewards) < _PINNED_SUMMARIES or summaries[0].step > summaries[1].step - summaries[0].step:
        return
    deviation = max(max(rewards) - min(rewards), *(math.inf if s.deviation is None else s.deviation for s in summaries))
    if min(rewards) > 0 and _is_constant(rewards[0], deviation):
        yield _pinned(name, f"Reward {fmean(rewards):.3f} ± {deviation:.3f} from the first summary on.")


def _pinned(name: str, evidence: str) -> Finding:
    return Finding(
        "reward_pinned",
        "warning",
        f"Every episode of {name} ends at once with the same reward, so there is nothing to learn from.",
        evidence,
        INSTANT_END_FIX,
    )


def check_awaited_metric(facts: RunFacts) -> Iterator[Finding]:
    """Once an episode has ended and an update has run, the trainer has written each of its metrics."""
    known = {name for behavior in facts.behaviors for name in behavior.curves.scalars}
    for key in facts.awaited_metrics:
        if key not in known and {REWARD, _LOSSES[0]} <= known:
            yield Finding(
                "config_suspect",
                "warning",
                f"The run is to be judged on {key!r}, which it has not reported.",
                f"It reports: {', '.join(sorted(known))[:400]}.",
                f"{did_you_mean(key, known)}Name one of those in goal or stop_when, in a resume or in this call. Or "
                "have the game send it to StatsRecorder in every episode: if it is sent only on success, the agent has "
                "had none.",
            )
    for curves in (behavior.curves for behavior in facts.behaviors):
        if curves.goal and curves.goal_is_always_one:
            yield Finding(
                "config_suspect",
                "warning",
                f"The goal {curves.goal.metric!r} has only ever been 1, so its curve cannot tell models apart.",
                "The trainer averages the values that are sent, and an episode that sends none is left out.",
                "Have the game send 0 for a failure, also at Max Step. Until then, reward picks the best checkpoint, "
                "and no target on the goal counts as reached. rank_models does count the episodes without it.",
            )


def _not_numbers(behavior: BehaviorFacts) -> Iterator[Finding]:
    # Only these: healthy SAC runs write NaN for the entropy coefficient of an action type that they lack.
    for key in (*_LOSSES, REWARD, GROUP_REWARD):
        series = behavior.curves.scalars.get(key)
        recent = list(zip(series.steps[-10:], series.values[-10:], strict=True)) if series else []
        if bad := [step for step, value in recent if not math.isfinite(value)]:
            lasting = key in _LOSSES and bad[-2:] == [step for step, _ in recent[-2:]] and len(bad) > 1
            severity: Severity = "error" if lasting else "warning"
            evidence = f"{len(bad)} of its last {len(recent)} values, from step {bad[0]:,}."
            yield Finding("nan_values", severity, f"{key} of {behavior.name} is NaN or infinite.", evidence, NAN_FIX)
            return
