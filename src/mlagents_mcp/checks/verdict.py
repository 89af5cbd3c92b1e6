"""Whether a behavior has learned: one word, and a sentence that agrees with it. docs/verdicts.md has the method."""

import math
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from mlagents_mcp.base.codes import Learning
from mlagents_mcp.checks.facts import BehaviorFacts
from mlagents_mcp.metrics.goal import as_reported
from mlagents_mcp.metrics.score import Score, has_signal, lessons, part_of, without_mixed_summary
from mlagents_mcp.metrics.series import ELO, WIN_RATE
from mlagents_mcp.metrics.trend import FEWEST_POINTS, LIKELY, LONG_SUMMARY, SIGNIFICANT, Trend, trend_of

_LONG_ENOUGH = 250_000  # steps, after which no gain means something
_LONG_ENOUGH_IF_FINISHED = 100_000
_ELO_GAIN = 50.0  # which wins 57% of games against the first policy. ELO wanders by less than this.
_WIN_RATE_GAIN = 0.07  # the same
_ELO_SLIDE = 60.0


@dataclass(frozen=True)
class Verdict:
    """What a behavior's curves say of its learning."""

    learning: Learning
    key: str  # the metric that decided
    sentence: str
    trend: Trend | None = None
    sliding_elo: Trend | None = None
    is_stuck: bool = False  # in a later lesson, at the lowest reward that it has had


_verdicts: WeakKeyDictionary[BehaviorFacts, Verdict] = WeakKeyDictionary()


def judge_learning(behavior: BehaviorFacts) -> Verdict:
    if behavior not in _verdicts:
        _verdicts[behavior] = _of_run(behavior, Score(behavior.curves))
    return _verdicts[behavior]


def _of_run(behavior: BehaviorFacts, score: Score) -> Verdict:
    *earlier, stage = score.stages
    verdict = _of_stage(behavior, score, stage)
    # What it learned in an easier lesson still counts. What it learned in another build may not.
    build_since = max((own.start for own in score.stages if own.start - 1 in behavior.curves.build_changes), default=0)
    if score.lesson() <= score.lesson(build_since) or verdict.learning in ("learned", "collapsed"):
        return verdict
    is_long = verdict.learning == "not_learning" or behavior.curves.last_step > 2 * stage.start
    if verdict.trend and is_long and (lowest := _stays_at_lowest(score, stage)) is not None:
        sentence = f"It is stuck in a later lesson: {score.reward_key} has stayed at {lowest:.4g}, its lowest."
        return replace(verdict, learning="not_learning", sentence=sentence, is_stuck=True)
    before = (_of_stage(behavior, score, own).learning for own in earlier if own.start >= build_since)
    if _has_earned_a_lesson(behavior) or "learned" in before:
        return replace(verdict, learning="learned", sentence="It has learned enough to move on to a later lesson.")
    return verdict


def _has_earned_a_lesson(behavior: BehaviorFacts) -> bool:
    return any(
        behavior.passes_by_reward(lesson)
        for name, number in lessons(behavior.curves).items()
        for lesson in behavior.curricula.get(name, [])[:number]
    )


def _stays_at_lowest(score: Score, stage: range) -> float | None:
    rewards = score.curves.scalars.get(score.reward_key)
    own = part_of(rewards, without_mixed_summary(stage)).values if rewards else []
    highest = max(own[len(own) // 4 :], default=math.inf)
    return highest if rewards and (highest == 0 == min(own) or highest <= min(rewards.values) + 1e-6) else None


def _of_stage(behavior: BehaviorFacts, score: Score, stage: range) -> Verdict:
    curves = behavior.curves
    since = f" since step {stage.start:,}" if stage.start else ""
    has_goal = score.goal == curves.goal and score.key != ELO
    key, sign = (score.key, score.goal.sign) if has_goal else (score.reward_key, 1)
    series = curves.scalars[key].times_sign(sign) if key in curves.scalars else None
    from_peak = (behavior.warm_started or stage.start > 0) and score.key != ELO
    trend = trend_of(series, without_mixed_summary(stage), curves.episodes.get(key, ()), from_peak=from_peak)
    elo = trend_of(curves.scalars.get(ELO), stage) if score.key == ELO else None
    if score.key == ELO and (wins := _by_win_rate(behavior, stage, since)):
        return wins
    if elo and elo.collapse and elo.peak.value - elo.start.value > 2 * _ELO_GAIN:
        return _collapsed(ELO, elo, 1)
    if elo and elo.gain > SIGNIFICANT and elo.end.value - elo.start.value > _ELO_GAIN:
        return _learned(ELO, elo, since, 1)
    slides = elo if elo and elo.peak.value - elo.end.value >= _ELO_SLIDE and elo.lately <= -SIGNIFICANT else None
    # Its opponent improves with it, so reward has to show twice as much. It can, where ELO is misled by timeouts.
    needed = 2 * SIGNIFICANT if elo else SIGNIFICANT
    if trend and trend.collapse > max(needed, LIKELY * trend.drift) and trend.is_past_peak:
        verdict = _collapsed(key, trend, sign)
    elif (
        trend
        and trend.gain > max(needed, LIKELY * trend.drift)
        and trend.end.value > trend.start.value
        and not (trend.collapse and trend.is_past_peak)
    ):
        verdict = _learned(key, trend, since, sign)
    else:
        is_unclear = bool(trend and trend.gain > LIKELY * needed / SIGNIFICANT and not trend.collapse)
        key, trend = (ELO, elo) if elo or (score.key == ELO and not trend) else (key, trend)
        return replace(_without_gain(behavior, key, trend, stage, sign, is_unclear), sliding_elo=slides)
    meanwhile = f" But ELO slid from {slides.peak.value:.0f} to {slides.end.value:.0f}." if slides else ""
    return replace(verdict, sentence=verdict.sentence + meanwhile, sliding_elo=slides)


def _by_win_rate(behavior: BehaviorFacts, stage: range, since: str) -> Verdict | None:
    """Its fixed opponents include its own start, so a rate that is high from the first summary on is a gain too."""
    if not (trend := trend_of(behavior.curves.scalars.get(WIN_RATE), stage)):
        return None
    if trend.collapse and trend.peak.value - trend.end.value > 2 * _WIN_RATE_GAIN:
        return _collapsed(WIN_RATE, trend, 1)
    if trend.gain > SIGNIFICANT and trend.end.value - trend.start.value > _WIN_RATE_GAIN:
        return _learned(WIN_RATE, trend, since, 1)
    if trend.end.value > 0.5 + 2 * _WIN_RATE_GAIN:
        sentence = f"It has learned: {WIN_RATE} is {trend.end.value:.2f}, against opponents that include its own start."
        return Verdict("learned", WIN_RATE, sentence, trend)
    return _without_gain(behavior, WIN_RATE, trend, stage, 1, trend.gain > LIKELY)


def _without_gain(
    behavior: BehaviorFacts, key: str, trend: Trend | None, stage: range, sign: int, is_unclear: bool
) -> Verdict:
    curves = behavior.curves
    if key not in curves.scalars:
        return Verdict("too_early", key, "It has reported no score to judge.")
    since = f" since step {stage.start:,}" if stage.start else ""
    own = part_of(curves.scalars[key], without_mixed_summary(stage))
    if trend is None:
        need = f"it takes {FEWEST_POINTS}. A lower summary_freq gives them sooner"
        count = f"{len(own)} {'summary' if len(own) == 1 else 'summaries'}"
        return Verdict("too_early", key, f"It is too early to tell: {key} has only {count}{since}, and {need}.")
    steps = curves.last_step - stage.start
    is_zero = not has_signal(own)
    is_finished = curves.last_step + behavior.settings["summary_freq"] > behavior.settings["max_steps"]
    if is_unclear or steps < (_LONG_ENOUGH_IF_FINISHED if is_finished or is_zero else _LONG_ENOUGH):
        said = f"shows no clear gain{since}, after {steps:,} steps. It {_change(trend, sign)}"
        return Verdict("too_early", key, f"It is too early to tell: {key} {said}.", trend)
    # The ends were chosen for the largest gain, and what is left of that is within the noise or was lost again.
    is_level = trend.end.value > trend.start.value
    level = f"is near {as_reported(trend.end.value, sign):.4g}, with no lasting gain"
    what = f"was 0 throughout{since and ','}" if is_zero else level if is_level else _change(trend, sign)
    sentence = f"It has not improved in {steps:,} steps: {key} {what}{since}."
    if own.steps[0] >= LONG_SUMMARY and not since and sign * own.values[0] < trend.start.value - 9 * trend.noise:
        sentence += f" Only its first summary, of {own.values[0]:.4g}, was worse, so it may have learned all in that."
    return Verdict("not_learning", key, sentence, trend)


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
    if trend.is_past_peak and not trend.still_rising:
        sentence += f" It was better near step {trend.peak.step:,}, at {as_reported(trend.peak.value, sign):.4g}."
    return Verdict("learned", key, sentence, trend)


def _collapsed(key: str, trend: Trend, sign: int) -> Verdict:
    peak = f"{key} reached {as_reported(trend.peak.value, sign):.4g} near step {trend.peak.step:,}"
    fall = f"has {'fallen' if sign > 0 else 'risen'} to {as_reported(trend.end.value, sign):.4g}"
    return Verdict("collapsed", key, f"It has lost most of what it had learned: {peak}, and {fall}.", trend)
