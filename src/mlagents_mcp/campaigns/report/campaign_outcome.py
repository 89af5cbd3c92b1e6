"""The first thing that a campaign's report says: what came of it, and what to do next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlagents_mcp.base.codes import Status
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.campaigns.leaderboard import against_baseline
from mlagents_mcp.campaigns.records import Campaign, CampaignRecord, ShipOutcome
from mlagents_mcp.campaigns.report.content import Outcome, RunEntry, Scores
from mlagents_mcp.campaigns.report.evaluations import comparison_table, model_label
from mlagents_mcp.campaigns.report.runs_outcome import NAMED_AT_MOST, outcome_of_runs
from mlagents_mcp.campaigns.request import StartCampaign, Sweep
from mlagents_mcp.campaigns.status import how_to_continue
from mlagents_mcp.models.deployments import game_holds

_LOOK = "get_campaign shows where each run stands, and diagnose_run looks into one."


@dataclass(frozen=True)
class Facts:
    """What a campaign's outcome is told from."""

    campaign: Campaign
    request: StartCampaign
    record: CampaignRecord
    status: Status
    detail: str
    entries: Sequence[RunEntry]
    board: Scores | None


def outcome_of(facts: Facts) -> Outcome:
    request, shipped = facts.request, facts.record.outcome
    if facts.status == "running":
        next_step = "Write this report again when it has ended."
        found = Outcome("neutral", "The campaign is still running", [facts.detail], next_step)
    elif shipped and shipped.deployed:
        found = _deployed(facts, shipped)
    elif facts.status != "completed":
        found = _unfinished(facts)
    elif shipped:
        found = _not_deployed(facts, shipped)
    elif request.sweep and not request.jobs:
        found = _swept(facts, request.sweep)
    else:
        job_ids = {job.run_id for job in request.jobs or []}
        found = outcome_of_runs([one for one in facts.entries if one.run_id in job_ids], [], len(job_ids))
        found = replace(found, sentences=["The campaign has completed.", *found.sentences])
    sentences = list(filter(None, dict.fromkeys(found.sentences)))
    compared = comparison_table(shipped.comparison) if shipped and shipped.comparison else None
    return replace(found, sentences=sentences, comparison=compared, sweep=_about_the_sweep(facts))


def _about_the_sweep(facts: Facts) -> list[str]:
    if not (board := facts.board):
        return []
    if facts.request.auto:  # it trains with the leader only if that beats the config, so the leader is no result
        return [f"Tuning: {board.lead}"] * bool(board.lead)
    leader = board.rows[0]
    values = ", ".join(
        f"{key.removeprefix('hyperparameters.')} = {f'{value:.4g}' if isinstance(value, float) else value}"
        for key, value in leader.values.items()
    )
    so_far = " so far" * (facts.status != "completed")
    first = f"{leader.label} leads the sweep{so_far}, with {values}. {board.lead}".strip()
    # Without jobs the leader is the result, and must not look surer than it is.
    return [first] if facts.request.jobs or facts.request.ship else [first, *board.caveats]


def _causes(facts: Facts) -> dict[str, Finding]:
    """The first error of each run that did not succeed, by run id. Runs with the same error count once."""
    failed = {run_id for run_id, result in facts.record.results.items() if not result.succeeded}
    causes: dict[str, Finding] = {}
    for one in facts.entries:
        found = errors(one.findings)
        if one.run_id in failed and found and all(found[0].message != known.message for known in causes.values()):
            causes[one.run_id] = found[0]
    return dict(list(causes.items())[:NAMED_AT_MOST])


def _unfinished(facts: Facts) -> Outcome:
    shipped, ending = facts.record.outcome, facts.record.ending
    said = [shipped.reason if shipped else "It ended before it could ship a model." * bool(facts.request.ship)]
    said.append(facts.detail)
    causes = _causes(facts)
    told = [
        f"{run_id}: {one.message} {one.evidence[:300]}".strip()
        for run_id, one in causes.items()
        if one.message not in " ".join(said)
    ]
    if ending is None or ending.reason in ("requested", "time_limit"):
        next_step = how_to_continue(facts.campaign)
    else:  # its detail says whether and how it can go on
        next_step = next((f"Begin with {run_id}. {one.fix}" for run_id, one in causes.items()), _LOOK)
    if facts.status == "failed":
        return Outcome("bad", "The campaign failed", told + said, next_step)
    how = "ran out of time" if ending and ending.reason == "time_limit" else "was stopped"
    return Outcome("warning", f"The campaign {how}", said + told, next_step)


def _swept(facts: Facts, sweep: Sweep) -> Outcome:
    verdict = against_baseline(sweep, facts.record)
    train = f"Train with {facts.campaign.project.shorten(facts.campaign.best_config)}."
    if not facts.board:
        return Outcome("warning", "No setting of the sweep got a score", [], _LOOK)
    if verdict is None:
        return Outcome("good", "The sweep has finished", [], train)
    if verdict.beaten:
        return Outcome("good", "The sweep found better settings", [], train)
    if verdict.beaten is None:
        return Outcome("neutral", "The sweep has no proven winner", [], verdict.sentence)
    told = [f"{run_id}: {one.message}" for run_id, one in _causes(facts).items()]
    return Outcome("neutral", "The sweep found no better settings", told, "Keep the config, or sweep another space.")


def _not_deployed(facts: Facts, shipped: ShipOutcome) -> Outcome:
    ship, winner = facts.request.ship, facts.record.winner
    if not winner:
        return Outcome("warning", "There was no model to ship", [shipped.reason], _LOOK)
    if ship and ship.rank_only and winner.reaches(ship.at_least):
        next_step = f"Deploy {model_label(winner.run_id, winner.step)}, and try it in Unity."
        return Outcome("good", "The best model has been picked", [shipped.reason], next_step)
    next_step = "Train for longer or with other settings. deploy_model can still deploy one of these models."
    return Outcome("warning", "The campaign deployed nothing", [shipped.reason], next_step)


def _deployed(facts: Facts, shipped: ShipOutcome) -> Outcome:
    model = model_label(shipped.run_id or "", shipped.step)
    if not game_holds(facts.campaign.project, shipped.destination, shipped.sha256):
        told = [f"The campaign deployed {model}, but that model is no longer where it was put.", facts.detail]
        headline = "A model was deployed, and has since been replaced or moved"
        return Outcome("neutral", headline, told, "inspect_agents shows what the game uses now.")
    headline, told = "The campaign's best model is in the project", [shipped.reason]
    next_step = "Try it in Unity, and commit the model if it plays well."
    if shipped.comparison:  # its table has the scores
        headline = "A better model is in the game"
        told = [f"{shipped.destination} now holds {model}, which beat the earlier model in play.", *shipped.warnings]
    if shipped.archived:
        next_step += f" If it does not, restore_archived brings back {shipped.archived}."
    if facts.status != "completed":
        return Outcome("warning", f"{headline}, but not every run completed", [*told, facts.detail], next_step)
    return Outcome("good", headline, told, next_step)
