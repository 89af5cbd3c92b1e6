"""Whether a new model is shown to be better than the one in the game."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import fmean

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.evaluation import measures
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.judging import CHOOSE_THE_WINNER, Judge, winning_margin, wins_in_last_step, wins_on_points
from mlagents_mcp.evaluation.matches import LAUNCHES, Match, Play, Schedule
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.metrics.estimates import BEYOND_DOUBT, Estimate, difference, estimate
from mlagents_mcp.metrics.goal import Goal, means_success
from mlagents_mcp.metrics.series import REWARD, TEAM_REWARD

# Episodes that are worth less than a third as many independent ones are played again, spread over more rounds.
_MOSTLY_SHARED = 3
_LARGE_CHANGE = 0.5  # of the larger value
_LARGE_CHANGE_IN_ENDINGS = 0.25
_LARGE_LOSS_OF_COVERAGE = 0.1

Played = Sequence[Sequence[Episode]]  # the matches of the new model against the old one, or the episodes of each


@dataclass
class Verdict:
    """What was played, and what it shows."""

    measure: Measure
    played: Played
    schedule: Schedule
    gain: Estimate | None  # None if one of the models never had the statistic
    alone: Played = ()  # the episodes of each model with no other, which the game's statistics are from
    refusal: Finding | None = None  # why it stays out, although it scores better
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_better(self) -> bool:
        return self.gain is not None and self.gain.is_above() and self.refusal is None

    @property
    def is_worse(self) -> bool:
        return self.gain is not None and self.gain.is_below()


def lead_in_matches(measure: Measure, matches: Sequence[Episode]) -> Estimate | None:
    rate = measure.estimate(matches)
    return rate and measures.unless_too_few(replace(rate, mean=rate.mean - 0.5), len(matches))


def _is_beyond_doubt(gain: Estimate | None) -> bool:
    return gain is not None and not 1 - BEYOND_DOUBT < gain.chance_above() < BEYOND_DOUBT


def _gain(measure: Measure, played: Played) -> Estimate | None:
    if len(played) == 1:
        return lead_in_matches(measure, played[0])
    new_first, new_later, old_first, old_later = (
        measure.estimate([episode for episode in side if episode.is_first_in_launch == is_first])
        for side in played
        for is_first in (True, False)
    )
    if new_first and new_later and old_first and old_later:
        when_first = difference(new_first, old_first)
        # What one model leaves behind in the scene may help or hinder the next.
        if _is_beyond_doubt(difference(when_first, difference(new_later, old_later))):
            return measures.unless_too_few(when_first.times(measure.sign), min(map(len, played)))
    return measure.gain(*played)


def _shared_luck(measure: Measure, played: Played, gain: Estimate) -> float:
    """By what factor the variance is larger than it would be if all episodes were independent."""
    variance = sum(estimate(measure.sample(side, independent=True)).error ** 2 for side in played)
    return gain.error**2 / variance if variance and not math.isclose(gain.error, 0, abs_tol=1e-9) else 1.0


def _judge(judge: Judge, matches: Sequence[Match], schedule: Schedule, play: Play) -> Verdict:
    played = play(matches, schedule)
    measure = judge.measure(list(chain(*played)))
    return Verdict(measure, played, schedule, _gain(measure, played))


def compare(judge: Judge, episodes: int, seed: int, play: Play) -> Verdict:
    """Entrant 0 is the new model, and entrant 1 the old one."""
    alone = [Match(0, None, episodes), Match(1, None, episodes)]
    matches = [Match(0, 1, episodes)] if judge.in_matches else alone
    verdict = _judge(judge, matches, Schedule(seed), play)
    gain = verdict.gain
    if gain and gain.freedom and not _is_beyond_doubt(gain):
        shared = _shared_luck(verdict.measure, verdict.played, gain)
        if shared > _MOSTLY_SHARED:
            rounds = 1 + max(episode.turn for episode in verdict.played[0])
            try:
                verdict = _judge(
                    judge, matches, Schedule(seed + 1, 2 * LAUNCHES, math.ceil(1.5 * shared * rounds)), play
                )
            except Failure as failure:
                if failure.code != "timeout":
                    raise
    if not judge.in_matches:
        verdict.alone = verdict.played
    elif measures.stat_keys(verdict.played[0]):  # in a match, they would be of both models
        verdict.alone = play(alone, Schedule(seed))
    guarded = success_keys(judge, verdict.played, verdict.alone)
    successes = [measures.statistic(key, list(chain(*verdict.alone))) for key in guarded]
    if verdict.is_better:
        verdict.refusal = next(_objections(judge, verdict, successes), None)
    else:
        verdict.findings += _overlooked_success(verdict, successes)
    explained = [verdict.measure.name, *(guarded if verdict.refusal or verdict.findings else [])]
    verdict.findings += _changes(verdict.alone, explained, is_better=verdict.is_better)
    return verdict


def success_keys(judge: Judge, played: Played, alone: Played) -> list[str]:
    """The statistics that guard a deployment. A goal replaces them, and so do matches with a named winner."""
    if judge.goal or (judge.in_matches and winning_margin(list(chain(*played)))):
        return []
    return list(filter(means_success, measures.stat_keys(chain(*alone))))


def _both(measure: Measure, alone: Played) -> str:
    new, old = (f"{found.mean:.3g}" if (found := measure.estimate(side)) else "never sent" for side in alone)
    return f"{new} for the new model, and {old} for the one in the game"


def _objections(judge: Judge, verdict: Verdict, successes: Sequence[Measure]) -> Iterator[Finding]:
    everything = list(chain(*verdict.played))
    for success in successes:
        key = success.name
        if (gain := success.gain(*verdict.alone)) and gain.is_below():
            yield Finding(
                "goal_diverges",
                "warning",
                f"It earns more reward, but is clearly worse on {key}.",
                f"{key} is {_both(success, verdict.alone)}.",
                f"Look for a reward that can be collected without succeeding, and train with goal={key!r}. "
                f"If reward is what matters, pass goal={REWARD!r}.",
            )
    for sent in map(measures.coverage, successes if judge.in_matches else [verdict.measure, *successes]):
        # A lap time, say, may be short only because most laps were never finished.
        if (gain := sent.gain(*verdict.alone)) and gain.is_below() and gain.mean < -_LARGE_LOSS_OF_COVERAGE:
            yield Finding(
                "goal_diverges",
                "warning",
                f"The game sends {sent.name} in fewer of its episodes, so its mean may hide failures.",
                f"The share of episodes with a value is {_both(sent, verdict.alone)}.",
                f"Have the game send {sent.name} in every episode, also at Max Step. Or pass another goal.",
            )
    if judge.goal:
        return
    if judge.in_matches:
        points = wins_on_points(everything, Goal(metric=TEAM_REWARD))
        if points and (lead := lead_in_matches(points, everything)) and lead.is_below():
            yield Finding(
                "no_winner",
                "warning",
                "The last step of a match favours it, but the whole match favours the model in the game.",
                f"It earned more reward in {lead.mean + 0.5:.0%} of the matches.",
                CHOOSE_THE_WINNER,
            )
        elif (lead := lead_in_matches(wins_in_last_step(everything), everything)) and lead.is_below():
            yield Finding(
                "no_winner",
                "warning",
                "The whole match favours it, but the step that ends a match favours the model in the game.",
                f"By that step, its win rate is {lead.mean + 0.5:.0%}.",
                CHOOSE_THE_WINNER,
            )
    elif any(len(episode.members) > episode.most_at_once for episode in everything):
        # If members end apart, a group's episode lasts until they happen to end together.
        each = measures.reward_per_member(judge.behavior)
        if (gain := each.gain(*verdict.played)) and gain.is_below():
            yield Finding(
                "no_winner",
                "warning",
                "Its team earns more in the group's episode, but each member earns less in its own.",
                f"A member's reward is {_both(each, verdict.played)}.",
                f"Pass goal={TEAM_REWARD!r} to go by the team, or goal={REWARD!r} to go by its members.",
            )


def _overlooked_success(verdict: Verdict, successes: Sequence[Measure]) -> Iterator[Finding]:
    for success in successes:
        key = success.name
        if (gain := success.gain(*verdict.alone)) and gain.is_above():
            yield Finding(
                "goal_diverges",
                "warning",
                f"The new model is clearly better on {key}, though not on reward.",
                f"{key} is {_both(success, verdict.alone)}.",
                f"If that is what matters, deploy it with only_if_better and goal={key!r}.",
            )


def _changes(alone: Played, explained: Sequence[str], *, is_better: bool) -> Iterator[Finding]:
    """A change is worth a warning only in a model that goes into the game."""
    everything = list(chain(*alone))
    fix = "Watch it with evaluate_model. If the change is unwanted, pass that statistic as goal."
    for key in (key for key in measures.stat_keys(everything) if key not in explained):
        measure = measures.statistic(key, everything)
        sizes = [abs(found.mean) for side in alone if (found := measure.estimate(side))]
        gain = measure.gain(*alone)
        if gain and _is_beyond_doubt(gain) and abs(gain.mean) > _LARGE_CHANGE * max(sizes):
            has_failed = is_better and means_success(key) and gain.mean < 0
            message = f"The new model plays differently: {key} is much {'higher' if gain.mean > 0 else 'lower'}."
            evidence = f"{key} is {_both(measure, alone)}."
            yield Finding("play_changed", "warning" if has_failed else "info", message, evidence, fix)
    gain = measures.TIMED_OUT.gain(*alone) if alone else None
    if gain and _is_beyond_doubt(gain) and abs(gain.mean) >= _LARGE_CHANGE_IN_ENDINGS:
        endings = [episode.last_reward for episode in alone[1] if not episode.interrupted]
        avoids_a_paid_end = is_better and gain.mean > 0 and fmean(endings) > 0
        yield Finding(
            "play_changed",
            "warning" if avoids_a_paid_end else "info",
            f"The new model runs out of time much {'more' if gain.mean > 0 else 'less'} often.",
            f"The share of episodes that end at Max Step is {_both(measures.TIMED_OUT, alone)}.",
            "Watch it with evaluate_model. It may be collecting a reward that repeats, instead of finishing."
            if avoids_a_paid_end
            else "Watch it with evaluate_model, if you did not expect that.",
        )
