"""What has come of a campaign, and what to do next. Replies, notices and reports only format this."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

from mlagents_mcp.base.codes import StageName, Status
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.campaigns.campaign import Campaign, all_campaigns
from mlagents_mcp.campaigns.leaderboard import against_baseline, leaderboard
from mlagents_mcp.campaigns.records import (
    CampaignPlan,
    CampaignRecord,
    ExplainStage,
    QueueStage,
    ShipOutcome,
    ShipStage,
    SweepStage,
)
from mlagents_mcp.campaigns.status import cause_of
from mlagents_mcp.host.files import modified
from mlagents_mcp.models.deployments import game_holds
from mlagents_mcp.project.settings import Project

Tone = Literal["good", "neutral", "warning", "bad"]

_LOOK = "get_campaign shows where each run stands, and diagnose_run looks into one."
_MOST_CAUSES = 3
_MOST_DIAGNOSED = 10
_MOST_RECOVERIES = 10


@dataclass(frozen=True)
class Summary:
    """What has come of a campaign so far."""

    tone: Tone
    headline: str
    sentences: list[str]
    next_step: str
    status: Status = "running"
    stage: StageName = "ended"
    detail: str = ""  # what it waits for, or why it ended as it did
    reason: str = ""  # what is in the game now and why, if it was to ship
    decisions: list[str] = field(default_factory=list)
    recoveries: list[str] = field(default_factory=list)
    tuning: str = ""  # what an auto campaign made of its sweep


def status_of_campaign(campaign: Campaign) -> tuple[Status, str]:
    """Returns the campaign's status, and a sentence about it if there is something to say."""
    try:
        record = campaign.read()
    except Failure as failure:  # in a list of campaigns, it must not hide the others
        return "failed", f"{failure.message} {failure.fix}"
    if campaign.is_driven(record):
        return "running", f"Its next run waits for {record.waiting_for}." if record.waiting_for else record.doing
    if ending := record.ending or campaign.read().ending:  # the driver may have finished just after the first read
        return ending.status, ending.detail
    return "failed", f"Its driver has gone, as after a restart, so no further run starts. {campaign.how_to_continue}"


def needing_attention(project: Project) -> list[Finding]:
    """A campaign that was cut off waits for its user. One that failed is news only until the next one begins."""
    findings = []
    campaigns = sorted(all_campaigns(project), key=lambda campaign: modified(campaign.plan_file))
    for campaign in campaigns:
        with suppress(Failure):
            status, detail = status_of_campaign(campaign)
            if status == "failed" and (campaign == campaigns[-1] or not campaign.read().ending):
                message = f"Campaign {campaign.name!r} needs attention."
                fix = f"get_campaign(name='{campaign.name}') says what happened."
                findings.append(Finding("campaign_unfinished", "warning", message, detail[:300], fix))
    return findings


def summarize(campaign: Campaign, plan: CampaignPlan, record: CampaignRecord, status: Status, detail: str) -> Summary:
    shipping = record.last(ShipStage)
    tuning = record.last(SweepStage)
    training = next((stage for stage in record.stages if isinstance(stage, QueueStage)), None)
    if status == "running":
        found = Summary("neutral", "The campaign is still running", [detail], "Look again when it has ended.")
    elif record.outcome and record.outcome.deployed:
        found = _deployed(campaign, record.outcome, status, detail)
    elif status != "completed":
        found = _unfinished(campaign, record, status, detail, ships=bool(plan.request.ship))
    elif shipping and shipping.outcome:
        found = _not_deployed(shipping, shipping.outcome)
    elif tuning and not training:
        found = _swept(campaign, record, tuning)
    else:
        next_step = "rank_models finds the best of its models, and deploy_model puts that in the game."
        found = Summary("neutral", "The campaign has completed", [], next_step)
    if status != "running" and (explaining := record.last(ExplainStage)):
        found = _with_warning(found, explaining.findings, bool(record.outcome and record.outcome.deployed))
    decisions = [*(plan.auto.decisions if plan.auto else ()), *chain(*(stage.decisions for stage in record.stages))]
    recovered = campaign.journal.entries("recovered")[-_MOST_RECOVERIES:]
    is_open = status == "running" or not record.ending
    return replace(
        found,
        sentences=list(filter(None, dict.fromkeys(found.sentences))),
        status=status,
        stage=(record.current or record.stages[-1]).name if is_open else "ended",
        detail=detail,
        decisions=list(dict.fromkeys(decisions)),
        recoveries=[f"{entry['time']}: {entry['reason']}" for entry in recovered],
        tuning=training.decisions[0] if plan.auto and tuning and training and training.decisions else "",
    )


def _with_warning(found: Summary, findings: list[Finding], is_deployed: bool) -> Summary:
    """More training does not mend a game, so what the best model's play has shown comes before that advice."""
    warning = next((finding for finding in findings if finding.severity == "warning"), None)
    if warning is None or warning.message in found.reason:
        return found
    said = f"Playing the best model gave a warning. {warning.message}"
    return replace(
        found,
        tone="bad" if found.tone == "bad" else "warning",
        sentences=[*found.sentences, said],
        reason=f"{found.reason} {said}",
        next_step=f"{warning.fix} {found.next_step}" if is_deployed else warning.fix,
    )


def _causes(project: Project, record: CampaignRecord) -> dict[str, Finding]:
    """The first error of each run that did not succeed, by run id. Runs with the same error count once."""
    failed = [run_id for run_id, result in record.results.items() if not result.succeeded]
    causes: dict[str, Finding] = {}
    for run_id in failed[:_MOST_DIAGNOSED]:
        cause = cause_of(project, run_id, record.results)
        if cause and cause.severity == "error" and all(cause.message != known.message for known in causes.values()):
            causes[run_id] = cause
    return dict(list(causes.items())[:_MOST_CAUSES])


def _unfinished(campaign: Campaign, record: CampaignRecord, status: Status, detail: str, *, ships: bool) -> Summary:
    ending = record.ending
    if record.outcome:
        reason = record.outcome.reason
        said = [reason, detail]
    else:
        reason = f"The campaign ended before it could ship. {detail or 'It was stopped.'}"
        said = [reason if ships else detail]
        if status == "stopped":
            reason += f" {campaign.how_to_continue}"
    causes = _causes(campaign.project, record)
    told = [
        f"{run_id}: {cause.message} {cause.evidence[:300]}".strip()
        for run_id, cause in causes.items()
        if cause.message not in " ".join(said)
    ]
    if ending is None or ending.reason in ("requested", "time_limit"):
        next_step = campaign.how_to_continue
    elif record.outcome and record.outcome.failed:
        next_step = f"When that is mended, {campaign.how_to_continue}"
    else:  # its detail says whether and how it can go on
        next_step = next((f"Begin with {run_id}. {cause.fix}" for run_id, cause in causes.items()), _LOOK)
    if status == "failed":
        return Summary("bad", "The campaign failed", told + said, next_step, reason=reason)
    how = "ran out of time" if ending and ending.reason == "time_limit" else "was stopped"
    return Summary("warning", f"The campaign {how}", said + told, next_step, reason=reason)


def _swept(campaign: Campaign, record: CampaignRecord, tuning: SweepStage) -> Summary:
    verdict = against_baseline(tuning, record.results)
    train = f"Train with {campaign.project.shorten(campaign.best_config)}."
    if not leaderboard(tuning, record.results):
        return Summary("warning", "No setting of the sweep got a score", [], _LOOK)
    if verdict is None:
        return Summary("good", "The sweep has finished", [], train)
    if verdict.beaten:
        return Summary("good", "The sweep found better settings", [], train)
    if verdict.beaten is None:
        return Summary("neutral", "The sweep has no proven winner", [], verdict.sentence)
    told = [f"{run_id}: {cause.message}" for run_id, cause in _causes(campaign.project, record).items()]
    return Summary("neutral", "The sweep found no better settings", told, "Keep the config, or sweep another space.")


def _not_deployed(shipping: ShipStage, outcome: ShipOutcome) -> Summary:
    winner = shipping.winner
    found = Summary("warning", "There was no model to ship", [outcome.reason], _LOOK, reason=outcome.reason)
    if not winner:
        return found
    if shipping.ship.rank_only and winner.reaches(shipping.ship.at_least):
        next_step = f"Deploy {winner.run_id} at step {winner.step:,}, and try it in Unity."
        return replace(found, tone="good", headline="The best model has been picked", next_step=next_step)
    next_step = "Train for longer or with other settings. deploy_model can still deploy one of these models."
    if outcome.comparison:
        next_step = outcome.comparison.next_step
    return replace(found, headline="The campaign deployed nothing", next_step=next_step)


def _deployed(campaign: Campaign, outcome: ShipOutcome, status: Status, detail: str) -> Summary:
    model = f"{outcome.run_id} at step {outcome.step:,}"
    if not game_holds(campaign.project, outcome.destination, outcome.sha256):
        told = f"It deployed {model}, and that model has since been replaced or moved."
        next_step = "inspect_agents shows what the game uses now."
        headline = "The campaign's model is no longer in the game"
        return Summary("neutral", headline, [told, detail], next_step, reason=f"{told} {next_step}")
    headline = "The campaign's best model is in the project"
    sentences = [outcome.reason]
    next_step = "Try it in Unity, and commit the model if it plays well."
    if outcome.comparison:  # a report shows the scores in a table
        headline = "A better model is in the game"
        sentences = [f"{outcome.destination} now holds {model}, which beat the earlier model in play."]
        sentences += outcome.warnings
    if outcome.archived:
        next_step += f" If it does not, restore_archived(archive_id={outcome.archived!r}) brings back the earlier one."
    if status != "completed":
        headline += ", but not every run completed"
        return Summary("warning", headline, [*sentences, detail], next_step, reason=outcome.reason)
    return Summary("good", headline, sentences, next_step, reason=outcome.reason)
