"""From recorded play to an explanation and its findings."""

import math
from collections.abc import Iterator
from dataclasses import replace

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.play.actions import check_actions
from mlagents_mcp.checks.play.observations import check_observations, seen_sensors
from mlagents_mcp.checks.play.rewards import RARE, check_rewards
from mlagents_mcp.evaluation import measures
from mlagents_mcp.evaluation.explaining import describing
from mlagents_mcp.evaluation.explaining.ignored import ignored_values
from mlagents_mcp.evaluation.explaining.playing import Played, Recorded
from mlagents_mcp.evaluation.explaining.sentences import summary
from mlagents_mcp.evaluation.judging import Judge
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.evaluation.records import Explanation
from mlagents_mcp.metrics.estimates import Estimate, difference, estimate
from mlagents_mcp.metrics.goal import Goal, means_success
from mlagents_mcp.metrics.recording import Recording
from mlagents_mcp.metrics.series import ELO
from mlagents_mcp.unity.onnx_file import normalizes

_SURE = 3.5  # standard errors
_OPPOSED = -0.3


def _score(measure: Measure, played: Played) -> Estimate | None:
    """There is one launch, whose luck all three plays share."""
    sample = measure.sample(played.episodes, independent=True)
    is_usable = len(sample) >= measures.FEWEST_EPISODES and not played.favours_short_episodes
    return estimate(sample) if is_usable else None


def _no_better(recorded: Recorded, measure: Measure) -> Iterator[Finding]:
    ours = None if recorded.is_baseline else _score(measure, recorded.subject)
    theirs = {name: score for name, played in recorded.baselines.items() if (score := _score(measure, played))}
    if not (ours and theirs):
        return
    name = max(theirs, key=lambda name: measure.sign * theirs[name].mean)
    lead = difference(ours, theirs[name]).times(measure.sign)
    if lead.is_above():
        return
    is_likely_better = lead.chance_above() > 0.85
    yield Finding(
        "no_better_than_random",
        "info" if is_likely_better else "warning",
        f"The model is {'worse than' if lead.is_below() else 'not shown to be better than'} {name} play.",
        f"On {measure.name}, it scores {ours.mean:.3g} and {name} play {theirs[name].mean:.3g}.",
        "Ask again with more episodes."
        if is_likely_better
        else "Mend any other finding first. Then check that the observations tell where its goal is, that the reward "
        "follows from its actions, and that the game has not changed since training. If it began from a model that "
        "had learned another reward, train from scratch. Otherwise train longer.",
    )


def _goals(recorded: Recorded, judged: Measure) -> list[Measure]:
    keys = measures.stat_keys(recorded.episodes)
    if judged.name in keys:
        return [judged]
    keys = [key for key in keys if means_success(key) and not key.startswith(describing.PART_PREFIX)]
    return [] if recorded.opponent else [measures.statistic(key, recorded.episodes) for key in keys]


def _diverges(recorded: Recorded, goal: Measure, earned: Measure) -> Iterator[Finding]:
    linked = describing.correlation(goal, earned, recorded.episodes)
    if linked and goal.sign * linked[0] < min(_OPPOSED, -_SURE / math.sqrt(linked[1])):
        yield Finding(
            "goal_diverges",
            "warning",
            f"Episodes that do better on {goal.name} earn less reward, so training works against it.",
            f"The correlation is {linked[0]:.2f}, over {linked[1]} episodes.",
            "Check the sign of each AddReward(), and that success pays more than all that can be earned without it.",
        )


def _cannot_work(recording: Recording) -> Iterator[Finding]:
    parts = {"actions": recording.actions, "observations": [sensor for sensor in recording.sensors if sensor.low.size]}
    for name in (name for name, own in parts.items() if recording.traces and not own):
        fix = "Set them in Behavior Parameters, or add a sensor component. Then make any build again."
        yield Finding("agent_misconfigured", "warning", f"The agent has no {name}, so it cannot learn.", "", fix)


def _findings(recorded: Recorded, measure: Measure | None, earned: Measure) -> list[Finding]:
    goals = _goals(recorded, measure) if measure else []
    rates = [describing.mean_of(goal, recorded.subject.episodes) for goal in goals if goal.is_rate and goal.sign > 0]
    found = [*_cannot_work(recorded.subject.recording)] or check_rewards(
        recorded.plays, never_succeeds=bool(rates) and all((rate or 0) < RARE for rate in rates)
    )
    if not any(finding.severity == "warning" for finding in found):
        found += [finding for goal in goals for finding in _diverges(recorded, goal, earned)][:1]
    has_a_cause = any(finding.severity == "warning" for finding in found)
    no_better = list(_no_better(recorded, measure)) if measure else []
    is_failing = not has_a_cause and any(finding.severity == "warning" for finding in no_better)
    is_normalized = not recorded.is_baseline and normalizes(recorded.subject.lineup.model.path)
    found += check_observations(recorded.plays, normalizes=is_normalized, is_failing=is_failing)
    found += [finding for finding in no_better if all(finding.code != other.code for other in found)]
    if not recorded.is_baseline:
        found += check_actions(recorded.subject.recording.actions, is_failing=is_failing)
    return found


def explain(recorded: Recorded, goal: Goal | None) -> tuple[Explanation, list[Finding]]:
    subject = recorded.subject
    model = subject.lineup.model
    # A statistic does not say which side sent it.
    judge = Judge(model.behavior, None if recorded.opponent or (goal and goal.metric == ELO) else goal, False)
    earned = measures.all_reward(model.behavior, recorded.episodes)
    about_goal = []
    try:
        measure = judge.measure(recorded.episodes) if recorded.episodes else None
    except Failure as failure:  # the rest still holds
        about_goal = [replace(failure.as_finding(), severity="warning")]
        measure = earned
    findings = [*_findings(recorded, measure, earned), *about_goal]
    ignored = ignored_values(model, subject.recording.samples)
    by_sensor = dict(zip(subject.recording.sensors, ignored, strict=True))
    found = Explanation(
        summary="",
        episodes=len(subject.episodes),
        actions=list(map(describing.action, subject.recording.actions)),
        observations=[
            describing.observation(seen, by_sensor[seen.values])
            for seen in seen_sensors(recorded.plays, subject.recording)
        ],
        baselines={name: describing.baseline(played, measure) for name, played in recorded.baselines.items()},
    )
    if measure and subject.traced:
        found.judged_on = measure.name
        found.score = describing.mean_of(measure, subject.episodes)
        found.endings = describing.endings(subject.traces)
        found.reward = describing.reward(subject)
        found.custom_stats = describing.custom_stats(recorded, earned, measure.name)
        by_reward = sorted(subject.traced, key=lambda pair: pair[1].total)
        found.best_episode = describing.in_brief(*by_reward[-1])
        found.worst_episode = describing.in_brief(*by_reward[0])
    found.summary = summary(recorded, found, findings)
    return found, findings
