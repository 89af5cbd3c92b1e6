"""Whether a behavior has learned: one word, and a sentence that agrees with it. docs/verdicts.md has the method."""

import math
from dataclasses import dataclass

from mlagents_mcp.base.codes import Learning
from mlagents_mcp.checks.facts import BehaviorFacts
from mlagents_mcp.metrics.goal import as_reported
from mlagents_mcp.metrics.score import Score, has_signal, lessons, part_of, without_mixed_summary
from mlagents_mcp.metrics.series import ELO
from mlagents_mcp.metrics.trend import LIKELY, SIGNIFICANT, Trend, trend_of

_LONG_ENOUGH = 250_000  # steps, after which no gain means something
_LONG_ENOUGH_IF_FINISHED = 100_000
_ELO_GAIN = 50.0  # which wins 57% of games against the first policy. ELO wanders by less than this.


@dataclass(frozen=True)
class Verdict:
    """What a behavior's curves say of its learning."""

    learning: Learning
    key: str  # the metric that decided
    sentence: str
    trend: Trend | None = None


def judge_learning(behavior: BehaviorFacts) -> Verdict:
    score = Score(behavior.curves)
    *earlier, stage = score.stages
    verdict = _of_stage(behavior, score, stage)
    # What it learned in an easier lesson still counts. What it learned in another build may not.
    build_since = max((one.start for one in score.stages if one.start - 1 in behavior.curves.build_changes), default=0)
    may_have_learned = verdict.learning == "too_early" or (
        verdict.learning == "not_learning" and _is_paid(score, stage)
    )
    before = (_of_stage(behavior, score, one).learning for one in earlier if one.start >= build_since)
    has_moved_on = score.lesson() > score.lesson(build_since)
    if may_have_learned and has_moved_on and (_has_earned_a_lesson(behavior) or "learned" in before):
        return Verdict("learned", verdict.key, "It has learned enough to move on to a later lesson.", verdict.trend)
    return verdict


def _has_earned_a_lesson(behavior: BehaviorFacts) -> bool:
    return any(
        behavior.passes_by_reward(lesson)
        for name, number in lessons(behavior.curves).items()
        for lesson in behavior.curricula.get(name, [])[:number]
    )


def _is_paid(score: Score, stage: range) -> bool:
    rewards = score.curves.scalars.get(score.reward_key)
    return rewards is not None and has_signal(part_of(rewards, without_mixed_summary(stage)))


def _of_stage(behavior: BehaviorFacts, score: Score, stage: range) -> Verdict:
    curves = behavior.curves
    since = f" since step {stage.start:,}" if stage.start else ""
    has_goal = score.goal == curves.goal and score.key != ELO
    key, sign = (score.key, score.goal.sign) if has_goal else (score.reward_key, 1)
    series = curves.scalars[key].times_sign(sign) if key in curves.scalars else None
    is_self_play = not has_goal and (score.key == ELO or (behavior.settings["self_play"] and ELO not in curves.scalars))
    from_peak = (behavior.warm_started or stage.start > 0) and not is_self_play
    trend = trend_of(series, without_mixed_summary(stage), curves.episodes.get(key, ()), from_peak=from_peak)
    needed = SIGNIFICANT
    if is_self_play:
        # Its opponent improves with it, so reward has to show twice as much. It can, where ELO is misled by timeouts.
        needed, elo = 2 * SIGNIFICANT, trend_of(curves.scalars.get(ELO), stage)
        if elo and elo.collapse and elo.peak.value - elo.start.value > 2 * _ELO_GAIN:
            return _collapsed(ELO, elo, 1)
        if elo and elo.gain > SIGNIFICANT and elo.end.value - elo.start.value > _ELO_GAIN:
            return _learned(ELO, elo, since, 1)
        if elo and not (trend and max(trend.gain, trend.collapse) > needed):
            key, trend, needed = ELO, elo, math.inf
        elif trend is None:
            key = score.key
    if trend and trend.collapse > needed:
        return _collapsed(key, trend, sign)
    if trend and trend.gain > needed and not trend.collapse:
        return _learned(key, trend, since, sign)
    if series is None:
        return Verdict("too_early", key, "It has reported no score to judge.")
    steps, is_zero = curves.last_step - stage.start, not _is_paid(score, stage)
    is_finished = curves.last_step + behavior.settings["summary_freq"] > behavior.settings["max_steps"]
    is_unclear = trend and needed == SIGNIFICANT and trend.gain > LIKELY
    if trend is None or is_unclear or steps < (_LONG_ENOUGH_IF_FINISHED if is_finished or is_zero else _LONG_ENOUGH):
        return Verdict(
            "too_early",
            key,
            f"It is too early to tell: {key} shows no clear gain{since}, after {steps:,} steps.",
            trend,
        )
    what = (
        f"was 0 throughout{since and ','}{since}"
        if is_zero and key == score.reward_key
        else f"{_change(trend, sign)}{since}"
    )
    return Verdict("not_learning", key, f"It has not improved in {steps:,} steps: {key} {what}.", trend)


def _change(trend: Trend, sign: int) -> str:
    return f"went from {as_reported(trend.start.value, sign):.4g} to {as_reported(trend.end.value, sign):.4g}"


def _learned(key: str, trend: Trend, since: str, sign: int) -> Verdict:
    better, worse = ("rising", "falling")[::sign]
    lately = {
        f"is still {better}": trend.still_rising,
        "has levelled off": trend.has_levelled_off,
        f"is now {worse}": trend.is_falling,
    }
    now = next(filter(lately.get, lately), None)
    sentence = f"It has learned: {key} {_change(trend, sign)}{since}{f', and {now}' if now else ''}."
    return Verdict("learned", key, sentence, trend)


def _collapsed(key: str, trend: Trend, sign: int) -> Verdict:
    peak = f"{key} reached {as_reported(trend.peak.value, sign):.4g} near step {trend.peak.step:,}"
    fall = f"has {'fallen' if sign > 0 else 'risen'} to {as_reported(trend.end.value, sign):.4g}"
    return Verdict("collapsed", key, f"It has lost most of what it had learned: {peak}, and {fall}.", trend)
