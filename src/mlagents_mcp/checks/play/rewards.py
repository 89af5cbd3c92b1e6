"""Findings about what a game's reward pays for. Each says only what the recorded episodes show."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median

import numpy as np

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes.fixes import INSTANT_END_FIX, NO_EPISODES_FIX
from mlagents_mcp.checks.play.plays import Plays, is_more_than_chance, steps_before_last
from mlagents_mcp.metrics.recording import Recording, Trace

RARE = 0.1  # of the episodes

_ENDLESS_DECISIONS = 10_001  # a Max Step of 10,000 is not rare
_FEWEST = 3
_SURE_EPISODES = 20
_MANY_EPISODES = 1000
_SURE_STEPS = 20_000
_MOSTLY = 0.8
_DISCOUNT = 0.02  # what a step's delay takes off a penalty, with room for a gamma below the usual 0.99
_SAME_PLACE = 0.3  # of an observation's spread
_ANEW = " Then train from scratch, since this model's weights would keep avoiding the end."
_SPARSE_FIX = (
    "Make the game easier at first: read its size from an environment parameter, and give create_config or "
    "improve_model a curriculum from an easy value to the real one. Or record a few wins with a Demonstration "
    "Recorder, and give them as demonstrations. Or pay for progress: AddReward(k * (lastDistance - distance))."
)


def _mean_total(traces: Sequence[Trace]) -> float:
    return fmean(trace.total for trace in traces)


def _no_episodes(plays: Plays) -> Iterator[Finding]:
    subject = plays.subject
    longest = subject.longest_open
    evidence = f"{len(subject.ended)} episodes ended, and one has run for {longest:,} decisions."
    if longest >= max(_ENDLESS_DECISIONS, 10 * max(map(len, subject.ended), default=0)):
        message = "Some episodes do not end." if subject.ended else "No episode ends, so there is no reward to judge."
        yield Finding("no_episodes", "warning", message, evidence, NO_EPISODES_FIX)
    elif not subject.ended:
        message = "No episode ended in the time that was played, so the reward was not checked."
        fix = f"If episodes are that long, give explain_model a larger timeout. If not: {NO_EPISODES_FIX}"
        yield Finding("no_episodes", "info", message, evidence, fix)


def _ends_at_once(plays: Plays) -> Iterator[Finding]:
    traces = plays.ended
    if len(traces) >= _SURE_EPISODES and max(map(len, traces)) <= 2 and np.ptp([t.total for t in traces]) < 1e-6:
        message = "Every episode ends at once with the same reward, so there is nothing to learn from."
        evidence = f"All {len(traces)} episodes earned {traces[0].total:.3g} in at most two decisions."
        yield Finding("reward_pinned", "warning", message, evidence, INSTANT_END_FIX)


def _late_reward(plays: Plays) -> Iterator[Finding]:
    early = [*plays.early["usual"], *plays.early["penalty"]]
    steps = abs(steps_before_last(plays.ended))
    # With a decision period, a few steps' rewards always come before the first action.
    least = 5 * float(np.median(steps)) if len(steps) else 0.0
    late = [trace.late_reward for trace in early if abs(trace.late_reward) > least]
    if not late:
        return
    size = median(map(abs, late))
    if is_more_than_chance(len(late), len(early), float(np.mean(steps >= size / 2)) if len(steps) else 0.0):
        sizes = sorted(late)
        middle = sizes[len(sizes) // 2]
        if sum(abs(value - middle) <= 0.1 * abs(middle) for value in late) >= 0.4 * len(late):
            yield Finding(
                "reward_after_end",
                "warning",
                "A reward is given just after an episode has ended, where the trainer never sees it.",
                f"After {len(late)} endings, about {middle:+.3g} came before the next episode's first action.",
                "Call AddReward() or SetReward() before EndEpisode(), and never in OnEpisodeBegin().",
            )


def _quitting_pays(plays: Plays) -> Iterator[Finding]:
    """An end with no bonus and no penalty may be a success, so it is a failure only beside ends that do pay."""
    early = plays.early
    failures = [*early["penalty"], *(early["usual"] if early["bonus"] else ())]
    successes = early["bonus"] or early["usual"]
    rates = [trace.values[:-1].mean() for trace in plays.ended if len(trace) > 1]
    if len(failures) < _FEWEST or not rates or (cost := -float(np.quantile(rates, 0.95))) <= 0:
        return
    lasts = np.array([trace.values[-1] for trace in failures])
    if not early["bonus"] and np.mean(abs(lasts - np.median(lasts)) <= 0.1 * abs(np.median(lasts))) < 0.5:
        return  # a last cost of varying size, such as for the speed of a landing, may grade a success
    quickest = sorted(failures, key=len)[: max(_FEWEST, len(failures) // 10)]
    earned = _mean_total(quickest)
    said = f"Failing after {fmean(map(len, quickest)):.0f} decisions earns {earned:.3g}"
    if successes:
        best = max(trace.total for trace in successes)
        pays = earned > best
        evidence = f"{said}, and the best of {len(successes)} episodes that end well earns {best:.3g}."
    else:
        pays = cost > _DISCOUNT * abs(median(trace.values[-1] for trace in failures))
        evidence = f"{said}, and no episode reached an end that pays."
    if pays:
        yield Finding(
            "quitting_pays",
            "warning",
            "Failing at once earns more than playing on, so the agent learns to end its episodes.",
            f"{evidence} Each decision costs at least {cost:.3g}.",
            "Make the cost of time smaller, such as AddReward(-1f / MaxStep), and the penalty for failing at least as "
            "large as a whole episode's cost.",
        )


def _idle_is_best(plays: Plays) -> Iterator[Finding]:
    """Idle play beats random play in many good games. There, random play is at least ahead now and then."""
    idle = plays.lasting(plays.idle)
    others = [*plays.random.ended, *(plays.model.ended if plays.model else ())]
    if len(idle) < max(_FEWEST, _MOSTLY * len(plays.idle.ended)) or len(plays.random.ended) < _SURE_EPISODES:
        return
    length = min(map(len, idle))
    curve = np.mean([trace.values[:length].cumsum() for trace in idle], axis=0)
    earned = _mean_total(idle)
    slack = 1e-4 * max(abs(trace.total) for trace in (*idle, *others))

    def gets_ahead(trace: Trace) -> bool:
        so_far = trace.values[:-1][:length].cumsum()
        return bool(trace.total > earned + slack or (so_far > curve[: len(so_far)] + slack).any())

    random = _mean_total(plays.random.ended)
    if not any(map(gets_ahead, others)) and random < earned - slack:
        yield Finding(
            "no_better_than_random",
            "warning",
            "Doing nothing earns the most, so the agent learns to stand still.",
            f"Idle play earns {earned:.3g} and random play {random:.3g}. "
            f"None of {len(others)} episodes with movement was ever ahead of idle play.",
            "Make moving and failing cost less, or success pay more, or pay for progress towards it. If the task is "
            "to stay up, start each episode off balance.",
        )


def has_told_enough(traces: Sequence[Trace]) -> bool:
    """Whether random play has shown that rewards differ, or has gone on for so long that more would not help."""
    so_far = Plays(Recording(list(traces)))
    return len(so_far.ended) >= _MANY_EPISODES or len(so_far.telling(so_far.ended)) >= _FEWEST


def _sparse(plays: Plays) -> Iterator[Finding]:
    traces = [*plays.random.ended, *(plays.model.ended if plays.model else ())]
    telling = len(plays.telling(traces))
    if not traces or telling >= RARE * len(traces):
        return
    if plays.model and len({f"{_mean_total(r.ended):.2g}" for r in (plays.model, plays.random) if r.ended}) > 1:
        return  # the model has found what random play does not
    who = "of the model and of random play" if plays.model else "of random play"
    evidence = f"{len(traces) - telling} of {len(traces)} episodes {who} earn {median(t.total for t in traces):.3g}."
    is_sure = len(traces) >= _SURE_EPISODES or sum(map(len, traces)) >= _SURE_STEPS
    if telling:
        message = "Few episodes have a reward that tells good play from bad, so learning will start slowly."
    else:
        message = "No episode has a reward that tells good play from bad, so there is nothing to learn from yet."
    fix = f"Check that the code which gives the reward is reached. If it is: {_SPARSE_FIX}"
    yield Finding("reward_sparse", "warning" if is_sure and not telling else "info", message, evidence, fix)


def _comes_in_one_place(plays: Plays, recording: Recording) -> bool:
    """Whether the agent sees nearly the same thing each time that its reward rises."""
    if recording.rises < max(_SURE_EPISODES, len(recording.ended) / 4) or not plays.random.sensors:
        return False
    pairs = zip(recording.sensors, plays.random.sensors, strict=True)
    shifts = [
        own.shift[seen.changes] / np.maximum(own.spread, seen.spread)[seen.changes].clip(1e-12)
        for own, seen in pairs
        if not own.is_image
    ]
    every = np.concatenate([np.zeros(0), *shifts])
    return bool(len(every) and every.mean() < _SAME_PLACE)


def _farmed(plays: Plays, never_succeeds: bool) -> Iterator[Finding]:
    fix = (
        "Pay that reward once in an episode, with a flag that OnEpisodeBegin() clears. If it is for being near or "
        "alive, pay for the change instead: AddReward(k * (lastDistance - distance)). Or make the end pay more than a "
        "whole episode of it."
    ) + _ANEW * bool(plays.model)
    finished = plays.early["bonus"]
    for who, recording in (("The model", plays.model), ("Idle play", plays.idle), ("Random play", plays.random)):
        lasting = plays.lasting(recording) if recording else []
        if not (recording and finished) or len(lasting) < max(_FEWEST, len(recording.ended) / 4):
            continue
        collected = fmean(trace.values[:-1].sum() for trace in lasting)
        bonus = median(trace.values[-1] for trace in finished)
        for_finishing = median(trace.total for trace in finished)
        if collected > bonus and _mean_total(lasting) > for_finishing:
            message = "A repeating reward pays more than the ending does, so the agent learns not to finish."
            evidence = (
                f"{who} runs out of time in {len(lasting) / len(recording.ended):.0%} of its episodes, and earns "
                f"{_mean_total(lasting):.3g} in them. The {len(finished)} that ended with a bonus of about "
                f"{bonus:.3g} earned {for_finishing:.3g}."
            )
            yield Finding("reward_farmed", "warning", message, evidence, fix)
            return
    subject = plays.subject
    stays = len(plays.lasting(subject)) >= _MOSTLY * len(subject.ended) > 0
    if (stays if plays.model else bool(finished)) and _comes_in_one_place(plays, subject):
        is_sure = bool(plays.model) and never_succeeds
        message = "A reward comes again and again in the same place" + (", and it never succeeds." if is_sure else ".")
        evidence = f"It came back {subject.rises:,} times within an episode, with nearly the same observations."
        yield Finding(
            "reward_farmed", "warning" if is_sure else "info", message, evidence, f"Unless you mean it: {fix}"
        )


def check_rewards(plays: Plays, *, never_succeeds: bool = False) -> list[Finding]:
    """`never_succeeds` is what the game's own statistics say of the model. A cause hides what follows from it."""
    causes = [*_ends_at_once(plays)] or [*_late_reward(plays)]
    causes = causes or [*_quitting_pays(plays)] or [*_farmed(plays, never_succeeds)]
    for check in (_idle_is_best, _sparse):
        if all(finding.severity != "warning" for finding in causes):
            causes += check(plays)
    return [*_no_episodes(plays), *causes]
