"""A sweep's settings, best first."""

from dataclasses import dataclass
from typing import Any

from mlagents_mcp.campaigns.records import CampaignRecord, Trial
from mlagents_mcp.campaigns.request import Sweep
from mlagents_mcp.metrics.comparison import lower_is_better, mean_interval


@dataclass(frozen=True)
class Standing:
    trial: int
    params: dict[str, Any]
    score: float
    interval: tuple[float, float] | None
    scores: dict[str, float]  # by run id
    confirmed: bool


def sign_of(sweep: Sweep) -> int:
    return -1 if sweep.metric and lower_is_better(sweep.metric) else 1


def scores_of(trial: Trial, ledger: CampaignRecord) -> dict[str, float] | None:
    """None unless every seed has completed in health: leaving out a seed that failed would flatter the setting."""
    scores = {}
    for run_id in trial.seeds:
        result = ledger.results.get(run_id)
        if result is None or result.score is None or not result.succeeded:
            return None
        scores[run_id] = result.score
    return scores


def leaderboard(sweep: Sweep, ledger: CampaignRecord) -> list[Standing]:
    repeats = {trial.confirms: trial for trial in ledger.trials}
    standings = []
    for trial in ledger.trials:
        if trial.confirms is None and (scores := scores_of(trial, ledger)):
            # The first scores picked the leaders, and so run high. Only the fresh seeds are a fair measure.
            fresh = scores_of(repeats[trial.number], ledger) if trial.number in repeats else None
            mean, interval = mean_interval(list((fresh or scores).values()))
            standings.append(Standing(trial.number, trial.params, mean, interval, fresh or scores, fresh is not None))
    return sorted(standings, key=lambda one: (one.confirmed, sign_of(sweep) * one.score), reverse=True)
