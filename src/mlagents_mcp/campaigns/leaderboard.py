"""A sweep's settings, best first."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mlagents_mcp.campaigns.records import CampaignRecord, Trial
from mlagents_mcp.campaigns.request import Sweep
from mlagents_mcp.metrics.comparison import cannot_tell_apart, mean_interval
from mlagents_mcp.metrics.score import merit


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


def scores_of(trial: Trial, record: CampaignRecord) -> dict[str, float] | None:
    """Returns None unless every seed succeeded, because leaving out a failed seed would flatter the setting."""
    scores = {}
    for run_id in trial.seeds:
        result = record.results.get(run_id)
        if result is None or result.score is None or not result.succeeded:
            return None
        scores[run_id] = result.score
    return scores


def lesson_of(run_ids: Iterable[str], record: CampaignRecord) -> float:
    return fmean(record.results[run_id].lesson for run_id in run_ids)


def leaderboard(sweep: Sweep, record: CampaignRecord) -> list[LeaderboardEntry]:
    repeats = {trial.confirms: trial for trial in record.trials}
    entries = []
    for trial in record.trials:
        if trial.confirms is None and (scores := scores_of(trial, record)):
            # The first scores picked the leaders, and so run high. Only the fresh seeds are a fair measure.
            fresh = scores_of(repeats[trial.number], record) if trial.number in repeats else None
            mean, interval = mean_interval(list((fresh or scores).values()))
            counted = fresh or scores
            best = max(counted, key=lambda one: merit(counted[one], record.results[one].lesson, sweep.metric))
            entries.append(
                LeaderboardEntry(
                    trial.number,
                    trial.params,
                    mean,
                    interval,
                    counted,
                    fresh is not None,
                    lesson_of(counted, record),
                    best,
                )
            )
    return sorted(entries, key=lambda one: (one.confirmed, merit(one.score, one.lesson, sweep.metric)), reverse=True)


def caveats_of(sweep: Sweep, entries: list[LeaderboardEntry]) -> list[str]:
    caveats = []
    if not entries[0].confirmed:
        advice = "" if sweep.confirm_top else " confirm_top runs the leaders again on fresh seeds."
        caveats.append(f"The best score is unconfirmed, and the best of many tries is partly luck.{advice}")
    if len({one.lesson for one in entries}) > 1:
        caveats.append("The settings reached different lessons, and a later lesson ranks above a higher score.")
    if (
        len(entries) > 1
        and entries[0].lesson == entries[1].lesson
        and cannot_tell_apart(*(list(one.scores.values()) for one in entries[:2]))
    ):
        why = " One seed for a setting is too few." if min(len(one.scores) for one in entries[:2]) == 1 else ""
        caveats.append(f"The data cannot tell the first two settings apart.{why}")
    return caveats
