"""What a campaign's reply says about its sweep."""

from typing import Any

from typing_extensions import TypedDict

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.leaderboard import LeaderboardEntry, against_baseline, baseline_of, caveats_of, leaderboard
from mlagents_mcp.campaigns.records import Results, SweepStage
from mlagents_mcp.campaigns.request import Sweep
from mlagents_mcp.campaigns.sweep_planning import BASELINE, run_count, run_stem, trial_count, trial_run_count
from mlagents_mcp.tools import replies

_LEADERS = 10


class Standing(TypedDict, total=False):
    """One setting on a sweep's leaderboard."""

    run_id: str
    params: dict[str, Any]
    score: float
    interval: list[float] | None
    seeds: int
    confirmed: bool
    lesson: float
    config_path: str


class Baseline(TypedDict, total=False):
    """How the user's own config did in a sweep, and whether the winner beats it."""

    run_id: str
    score: float
    interval: list[float] | None
    seeds: int
    beaten: bool | None
    verdict: str


class SweepState(TypedDict, total=False):
    """The part of a campaign's reply that is about its sweep."""

    planned_runs: int
    best: Standing
    baseline: Baseline
    leaderboard: list[Standing]
    caveats: list[str]


def planned_sweep_runs(name: str, sweep: Sweep) -> list[str]:
    return [run_stem(name, number) for number in (BASELINE, *range(trial_count(sweep)))]


def sweep_state(campaign: Campaign, stage: SweepStage, results: Results, limit: int | None) -> SweepState:
    sweep = stage.sweep
    standings = leaderboard(stage, results)
    state: SweepState = {"planned_runs": run_count(sweep)}
    if (baseline := baseline_of(stage)) and (verdict := against_baseline(stage, results)):
        unscored = {"run_id": next(iter(baseline.seeds))}
        scored = next((_scored(entry) for entry in standings if entry.baseline), unscored)
        state["baseline"] = {**scored, "beaten": verdict.beaten, "verdict": verdict.sentence}
    elif stage.trials:  # it was stored without a baseline, and goes on so
        state["planned_runs"] = trial_run_count(sweep)
    if not standings:
        return state
    return {
        **state,
        "best": {**_standing(standings[0]), "config_path": str(campaign.best_config)},
        "leaderboard": list(map(_standing, replies.first(standings, _LEADERS if limit is None else limit))),
        "caveats": caveats_of(sweep, standings),
    }


def _scored(entry: LeaderboardEntry) -> dict[str, Any]:
    return {
        "run_id": entry.best_run,
        "score": round(entry.score, 4),
        "interval": replies.interval(entry.interval),
        "seeds": len(entry.scores),
    }


def _standing(entry: LeaderboardEntry) -> Standing:
    return {**_scored(entry), "params": entry.params, "confirmed": entry.confirmed, "lesson": entry.lesson}
