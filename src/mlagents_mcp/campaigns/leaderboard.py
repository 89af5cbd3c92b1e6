"""A sweep's settings, best first, and whether the best of them beats the user's own."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mlagents_mcp.campaigns.records import Results, SweepStage, Trial
from mlagents_mcp.campaigns.request import Sweep
from mlagents_mcp.campaigns.sweep_planning import trial_count
from mlagents_mcp.metrics.comparison import cannot_tell_apart, probability_better
from mlagents_mcp.metrics.estimates import estimate_of
from mlagents_mcp.metrics.score import merit

_FALSE_WINS = 0.05  # how often a winner that is only equal to the baseline may be said to beat it


@dataclass(frozen=True)
class LeaderboardEntry:
    """One setting of a sweep, with its mean score over its seeds."""

    trial: int
    params: dict[str, Any]
    score: float
    interval: tuple[float, float] | None
    scores: dict[str, float]  # by run id
    confirmed: bool
    lesson: float  # the mean over its seeds of the lessons passed
    best_run: str
    baseline: bool = False


@dataclass(frozen=True)
class BaselineVerdict:
    """Whether a sweep found values that beat the user's own config."""

    beaten: bool | None  # None when the runs cannot tell
    sentence: str
    chance: float = 0.0  # that the winner is better, if it leads on fresh seeds


def scores_of(trial: Trial, results: Results) -> dict[str, float] | None:
    """Returns None unless every seed succeeded, because leaving out a failed seed would flatter the setting."""
    scores = {}
    for run_id in trial.seeds:
        result = results.get(run_id)
        if result is None or result.score is None or not result.succeeded:
            return None
        scores[run_id] = result.score
    return scores


def lesson_of(run_ids: Iterable[str], results: Results) -> float:
    return fmean(results[run_id].lesson for run_id in run_ids)


def baseline_of(stage: SweepStage) -> Trial | None:
    """Returns None for a sweep that has not begun, or that was stored without entry."""
    return next((trial for trial in stage.trials if trial.baseline), None)


def leaderboard(stage: SweepStage, results: Results) -> list[LeaderboardEntry]:
    sweep = stage.sweep

    def worth(entry: LeaderboardEntry) -> float:
        return merit(entry.score, entry.lesson, sweep.trial_goal)

    repeats = {trial.confirms: trial for trial in stage.trials}
    entries = []
    for trial in stage.trials:
        if trial.confirms is None and (scores := scores_of(trial, results)):
            # The first scores picked the leaders, and so run high. Only the fresh seeds are a fair measure.
            fresh = scores_of(repeats[trial.number], results) if trial.number in repeats else None
            counted = fresh or scores
            mean = estimate_of(counted.values())
            best = max(counted, key=lambda run_id: merit(counted[run_id], results[run_id].lesson, sweep.trial_goal))
            entries.append(
                LeaderboardEntry(
                    trial.number,
                    trial.params,
                    mean.mean,
                    mean.interval,
                    counted,
                    fresh is not None,
                    lesson_of(counted, results),
                    best,
                    trial.baseline,
                )
            )
    ranked = sorted(
        (entry for entry in entries if not entry.baseline),
        key=lambda entry: (entry.confirmed, worth(entry)),
        reverse=True,
    )
    # Nothing picked the baseline, so its score is fair even if it is unconfirmed. It wins a tie.
    for own in (entry for entry in entries if entry.baseline):
        ranked.insert(next((at for at, entry in enumerate(ranked) if worth(entry) <= worth(own)), len(ranked)), own)
    return ranked


def against_baseline(stage: SweepStage, results: Results) -> BaselineVerdict | None:
    """Returns None for a sweep that has no baseline."""
    if (baseline := baseline_of(stage)) is None:
        return None
    sweep = stage.sweep
    entries = leaderboard(stage, results)
    own = next((entry for entry in entries if entry.baseline), None)
    rivals = [entry for entry in entries if not entry.baseline]
    if own is None and (failed := _unscored_run(baseline, results)):
        return _cannot_tell(f"your own config got no score; ask diagnose_run about {failed}")
    if own is None or _is_unfinished(stage, results, bool(rivals)):
        leads = ", and so far best has your own values" if own and own is entries[0] else ""
        return _cannot_tell(f"the sweep has not finished{leads}; it needs its remaining runs")
    if not rivals:
        were_dropped = any(trial.dropped for trial in stage.trials)
        next_step = "keep them, or sweep another space" if were_dropped else "ask diagnose_run about a trial"
        return BaselineVerdict(False, f"No trial finished with a score, so best has your own values; {next_step}.")
    winner = rivals[0]
    scores = f"{_scored(winner, own)} against {_scored(own, winner)}"
    if own is entries[0]:
        return BaselineVerdict(
            False,
            f"The best trial did not score better than your own config ({scores}), so best has your own values; "
            "keep them, or sweep another space.",
        )
    if not sweep.confirm_top:
        return _cannot_tell(f"its lead ({scores}) may be the luck of many tries; sweep again with confirm_top")
    if not (winner.confirmed and own.confirmed):
        repeats = (trial for trial in stage.trials if trial.confirms in (winner.trial, own.trial))
        failed = next(filter(None, (_unscored_run(trial, results) for trial in repeats)), None)
        next_step = f"ask diagnose_run about {failed}" if failed else "sweep again with a higher confirm_top"
        return _cannot_tell(f"they were not both scored on fresh seeds; {next_step}")
    fresh = f"on {len(winner.scores)} fresh seeds ({scores})"
    ours, theirs = (
        [merit(score, results[run_id].lesson, sweep.trial_goal) for run_id, score in entry.scores.items()]
        for entry in (winner, own)
    )
    # The winner is the best of the leaders on these very seeds, so they share the allowance (Bonferroni).
    leaders = sum(trial.confirms is not None and not trial.baseline for trial in stage.trials)
    chance = probability_better(ours, theirs) or 0.0
    if chance >= 1 - _FALSE_WINS / leaders and not cannot_tell_apart(ours, theirs):
        return BaselineVerdict(True, f"The winner beats your own config {fresh}; train with best.config_path.", chance)
    return _cannot_tell(f"its lead {fresh} is within the noise; use either, or sweep again with more seeds", chance)


def _cannot_tell(why: str, chance: float = 0.0) -> BaselineVerdict:
    sentence = f"We cannot tell whether the best trial beats your own config, because {why}."
    return BaselineVerdict(None, sentence, chance)


def _scored(entry: LeaderboardEntry, other: LeaderboardEntry) -> str:
    return f"{entry.score:.4g}" + ("" if entry.lesson == other.lesson else f" in lesson {entry.lesson:.3g}")


def _unscored_run(trial: Trial, results: Results) -> str | None:
    ended = ((run_id, results[run_id]) for run_id in trial.seeds if run_id in results)
    return next((run_id for run_id, result in ended if result.score is None or not result.succeeded), None)


def _is_unfinished(stage: SweepStage, results: Results, has_leaders: bool) -> bool:
    sweep = stage.sweep
    searched = sum(trial.confirms is None and not trial.baseline for trial in stage.trials)
    is_to_confirm = sweep.confirm_top > 0 and has_leaders and all(trial.confirms is None for trial in stage.trials)
    return searched < trial_count(sweep) or is_to_confirm or not results.keys() >= set(stage.run_ids)


def caveats_of(sweep: Sweep, entries: list[LeaderboardEntry]) -> list[str]:
    caveats = []
    if not entries[0].confirmed:
        advice = "" if sweep.confirm_top else " confirm_top runs the leaders again on fresh seeds."
        caveats.append(f"The best score is unconfirmed, and the best of many tries is partly luck.{advice}")
    elif any(not entry.confirmed and not entry.baseline for entry in entries):
        caveats.append("Settings that ran again on fresh seeds rank first, since the others' scores are partly luck.")
    if len({entry.lesson for entry in entries}) > 1:
        caveats.append("The settings reached different lessons, and a later lesson ranks above a higher score.")
    if (
        len(entries) > 1
        and (entries[0].lesson, entries[0].confirmed) == (entries[1].lesson, entries[1].confirmed)
        and cannot_tell_apart(*(list(entry.scores.values()) for entry in entries[:2]))
    ):
        why = " One seed for a setting is too few." if min(len(entry.scores) for entry in entries[:2]) == 1 else ""
        caveats.append(f"The data cannot tell the first two settings apart.{why}")
    return caveats
