"""A sweep's settings, best first."""

from dataclasses import dataclass
from typing import Any

from mlagents_mcp.campaigns.records import CampaignRecord, Trial
from mlagents_mcp.campaigns.request import Sweep
from mlagents_mcp.metrics.comparison import cannot_tell_apart, mean_interval
from mlagents_mcp.metrics.score import direction


@dataclass(frozen=True)
class LeaderboardEntry:
    """One setting of a sweep, with its mean score over its seeds."""

    trial: int
    params: dict[str, Any]
    score: float
    interval: tuple[float, float] | None
    scores: dict[str, float]  # by run id
    confirmed: bool


def scores_of(trial: Trial, record: CampaignRecord) -> dict[str, float] | None:
    """Returns None unless every seed succeeded, because leaving out a failed seed would flatter the setting."""
    scores = {}
    for run_id in trial.seeds:
        result = record.results.get(run_id)
        if result is None or result.score is None or not result.succeeded:
            return None
        scores[run_id] = result.score
    return scores


def leaderboard(sweep: Sweep, record: CampaignRecord) -> list[LeaderboardEntry]:
    repeats = {trial.confirms: trial for trial in record.trials}
    entries = []
    for trial in record.trials:
        if trial.confirms is None and (scores := scores_of(trial, record)):
            # The first scores picked the leaders, and so run high. Only the fresh seeds are a fair measure.
            fresh = scores_of(repeats[trial.number], record) if trial.number in repeats else None
            mean, interval = mean_interval(list((fresh or scores).values()))
            entries.append(
                LeaderboardEntry(trial.number, trial.params, mean, interval, fresh or scores, fresh is not None)
            )
    return sorted(entries, key=lambda one: (one.confirmed, direction(sweep.metric) * one.score), reverse=True)


def caveats_of(sweep: Sweep, entries: list[LeaderboardEntry]) -> list[str]:
    caveats = []
    if not entries[0].confirmed:
        advice = "" if sweep.confirm_top else " confirm_top runs the leaders again on fresh seeds."
        caveats.append(f"The best score is unconfirmed, and the best of many tries is partly luck.{advice}")
    if len(entries) > 1 and cannot_tell_apart(*(list(one.scores.values()) for one in entries[:2])):
        caveats.append("The data cannot tell the first two settings apart.")
    return caveats
