"""Findings from the shape of a curve. They agree with the verdict, and since they are guesses, none is an error."""

from collections.abc import Iterator
from statistics import median

from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.checks.facts import BehaviorFacts, RunFacts
from mlagents_mcp.checks.verdict import Verdict, judge_learning
from mlagents_mcp.metrics.goal import Goal, as_reported, means_success
from mlagents_mcp.metrics.score import Score, has_signal, lesson_began, without_mixed_summary
from mlagents_mcp.metrics.series import ELO, ENTROPY, LESSON_PREFIX, REWARD
from mlagents_mcp.metrics.summaries import window_mean
from mlagents_mcp.metrics.trend import EVERY_STEP, FEWEST_POINTS, SIGNIFICANT, Trend, trend_of

_STUCK_STEPS = 1_000_000

_USUAL_CAUSES = (
    "Run explain_model, which says what the agent does and whether the reward or an observation is at fault. Play it "
    "yourself through Heuristic(), to see that its observations are enough. Then pay for progress, or start easier."
)
_EASIER = "Add an easier lesson before this one, then resume_training with the config."
_NO_REWARD = (
    "Check that AddReward or SetReward is ever reached: log the call, and earn it yourself through Heuristic(). If "
    "random actions never get that far, add rewards on the way, or give create_config a curriculum or demonstrations."
)


def check_curves(facts: RunFacts) -> Iterator[Finding]:
    for behavior in () if facts.resume_undone else facts.behaviors:
        yield from check_learning(behavior)


def check_learning(behavior: BehaviorFacts) -> Iterator[Finding]:
    verdict, name = judge_learning(behavior), behavior.name
    score = Score(behavior.curves)
    if diverging := list(_diverging_goals(name, score)):  # advice on the trainer's settings would mislead
        yield from diverging
    elif verdict.learning == "collapsed":
        yield _collapse(behavior, verdict)
    elif verdict.learning == "not_learning":
        # A warm start may have had nothing left to learn.
        severity: Severity = "info" if behavior.warm_started else "warning"
        rewards = behavior.curves.scalars.get(score.reward_key)
        fix = _EASIER if verdict.is_stuck else _USUAL_CAUSES if rewards and has_signal(rewards) else _NO_REWARD
        yield Finding("not_learning", severity, f"{name} is not learning.", verdict.sentence, fix)
    elif verdict.learning == "learned" and verdict.trend and verdict.trend.has_levelled_off and not verdict.sliding_elo:
        evidence = f"{verdict.key} has settled near {as_reported(verdict.trend.end.value, score.goal.sign):.4g}."
        fix = "More steps will add little. Run explain_model, to see whether it does what you meant."
        yield Finding("plateau", "info", f"{name} has levelled off.", evidence, fix)
    if verdict.trend and verdict.learning in ("not_learning", "too_early"):
        yield from _entropy_collapse(behavior, verdict.trend)
    yield from _elo_regression(behavior, verdict)
    yield from _lesson_stuck(behavior, verdict)


def _diverging_goals(behavior: str, score: Score) -> Iterator[Finding]:
    """With no goal, it looks at the statistics whose names mean success."""
    scalars, own_goal = score.curves.scalars, score.curves.goal
    goals = [own_goal] if own_goal else [Goal(metric=key) for key in scalars if means_success(key)]
    stage = without_mixed_summary(score.stages[-1])
    for goal in (goal for goal in goals if goal.metric in scalars):
        reward = trend_of(scalars.get(score.reward_key), stage)
        progress, decline = (trend_of(scalars[goal.metric].times_sign(sign * goal.sign), stage) for sign in (1, -1))
        if not (reward and progress and decline) or reward.collapse or reward.gain <= SIGNIFICANT:
            continue
        if progress.collapse or (decline.gain > SIGNIFICANT >= progress.gain):
            before = as_reported(progress.peak.value, goal.sign)
            now = window_mean(scalars[goal.metric])
            yield Finding(
                "goal_diverges",
                "warning",
                f"{behavior} earns more and more reward while {goal.metric} gets worse.",
                f"{goal.metric} went from {before:.3g} near step {progress.peak.step:,} to {now:.3g}. "
                f"Reward went from {reward.start.value:.3g} to {reward.end.value:.3g}.",
                "The reward pays for something else than you want, such as a bonus that can be collected again and "
                f"again. Mend it in the game. Until then, goal={goal.metric!r} picks checkpoints by that statistic.",
            )


def _collapse(behavior: BehaviorFacts, verdict: Verdict) -> Finding:
    assert verdict.trend
    peak = verdict.trend.peak.step
    fix = "Start a new run with init_from={run_id, checkpoint: 'best'} and a much lower learning_rate."
    if behavior.best_step:
        score = Score(behavior.curves)
        merit = score.checkpoint_merit(step) if (step := behavior.best_step()) else None
        halfway = (verdict.trend.peak.value + verdict.trend.end.value) / 2
        if merit is None or (score.key == verdict.key and merit < halfway):
            again = "start again from the same init_from" if behavior.warm_started else "train anew"
            fix = f"No checkpoint from before the fall is left, so {again} with a much lower learning_rate."
    # We know of a rebuilt game only if we launched both builds, and never in the Editor.
    resumes = [one.first_step for one in behavior.curves.launches[1:] if one.first_step and one.first_step > peak]
    if resumes:
        fix = f"If the game's rewards changed at the resume near step {resumes[0]:,}, nothing is wrong. {fix}"
    message = f"{behavior.name} has lost most of what it had learned."
    return Finding("reward_collapse", "warning", message, verdict.sentence, fix)


def _entropy_collapse(behavior: BehaviorFacts, score: Trend) -> Iterator[Finding]:
    entropy = behavior.curves.scalars.get(ENTROPY)
    # SAC steers its own entropy down to a target.
    if (
        entropy is None
        or behavior.warm_started
        or behavior.settings["trainer_type"] == "sac"
        or score.points < 2 * FEWEST_POINTS
    ):
        return
    first, now = entropy.values[0], median(entropy.values[-5:])
    if first > 0 and now < 0.05 * first and Score(behavior.curves).key != ELO:
        yield Finding(
            "entropy_collapse",
            "warning",
            f"{behavior.name} stopped exploring before it learned anything.",
            f"Entropy fell from {first:.3f} to {now:.3f} while its score showed no gain.",
            "Train anew with beta two to five times higher and a lower learning_rate.",
        )


def _elo_regression(behavior: BehaviorFacts, verdict: Verdict) -> Iterator[Finding]:
    if not (elo := verdict.sliding_elo):
        return
    score = Score(behavior.curves)
    evidence = f"ELO slid from {elo.peak.value:.0f} near step {elo.peak.step:,} to {elo.end.value:.0f}."
    fix = "Make the last reward of an episode +1 for a win, -1 for a loss and 0 for a draw"
    reward = (
        window_mean(behavior.curves.scalars[score.reward_key], points=20)
        if score.reward_key in behavior.curves.scalars
        else None
    )
    if reward is not None and reward < 0:
        # The trainer takes the sign of an episode's last reward as its result, and in a fair game that averages 0.
        message = f"ELO of {behavior.name} slides, probably because a timeout's negative reward counts as a loss."
        yield Finding(
            "elo_regression", "warning", message, f"{evidence} Reward averages {reward:.3g}.", f"{fix} or a timeout."
        )
    else:
        message = f"{behavior.name} loses more and more often to its own earlier versions."
        fix += ", and shrink rewards that need no win. Then go back with init_from={run_id, checkpoint: 'best'}."
        yield Finding("elo_regression", "warning", message, evidence, fix)


def _lesson_stuck(behavior: BehaviorFacts, verdict: Verdict) -> Iterator[Finding]:
    for parameter, lessons in behavior.curricula.items():
        series = behavior.curves.scalars.get(LESSON_PREFIX + parameter)
        if series is None or not 0 <= series.values[-1] < len(lessons) - 1:
            continue
        number, began = int(series.values[-1]), lesson_began(series)
        if not behavior.passes_by_reward(lessons[number]):
            continue
        criteria = lessons[number]["completion_criteria"]
        reward = trend_of(behavior.curves.scalars.get(REWARD), range(began, EVERY_STEP.stop))
        spent = series.steps[-1] - began
        long_enough = spent >= min(behavior.settings["max_steps"] / 4, _STUCK_STEPS) and spent > began
        if reward and reward.has_levelled_off and long_enough:
            yield Finding(
                "lesson_stuck",
                "warning",
                f"The curriculum of {parameter!r} no longer advances.",
                f"In lesson {number} since step {began:,}. Reward is flat at {reward.end.value:.3f}, and the threshold "
                f"is {criteria.get('threshold', 0)}.",
                _EASIER
                if verdict.is_stuck
                else "Lower that threshold or add an easier lesson, then resume_training with the config. "
                "A reward threshold counts only the agent's own reward, not group reward.",
            )
