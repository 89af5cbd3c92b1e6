"""Where a campaign and each of its runs stand."""

from contextlib import suppress
from dataclasses import dataclass, replace

from mlagents_mcp.base.codes import Status, status_of
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import errors
from mlagents_mcp.campaigns.records import Campaign, CampaignRecord, JobResult
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run

# A driver of release 1.0.0, which may outlive an upgrade, knows such a stop by this exact text.
CAMPAIGN_STOP = StopRequest(reason="requested", detail="Its campaign was stopped.", stopped_by="campaign")


@dataclass(frozen=True)
class JobStatus:
    """Where one run of a campaign stands."""

    state: State
    step: int
    score: float | None = None


def campaign_status(campaign: Campaign) -> tuple[Status, str]:
    """Returns the campaign's status, and a sentence about it if there is something to say."""
    try:
        record = campaign.read()
    except Failure as failure:  # in a list of campaigns, it must not hide the others
        return "failed", f"{failure.message} {failure.fix}"
    if campaign.is_driven(record):
        return "running", f"Its next run waits for {record.waiting_for}." if record.waiting_for else record.doing
    if ending := record.ending or campaign.read().ending:  # the driver may have finished just after the first read
        return ending.status, ending.detail
    return "failed", f"Its driver has gone, so no further run starts. {how_to_continue(campaign)}"


def how_to_continue(campaign: Campaign) -> str:
    return f"start_campaign(name='{campaign.name}') continues it."


def is_unfinished(run: Run) -> bool:
    """Whether a continued campaign takes the run up. It leaves one that failed by itself, or that a user stopped."""
    state = run.state
    if state.inferred:
        return run.record is None and not run.behaviors  # a driver was killed while it made the folder
    if state.end_reason == "requested":
        return run.stopped_by == "campaign"
    return (
        state.end_reason in ("lost", "interrupted", "disk_full") if run.attempt else state.end_reason != "stopped_early"
    )


def job_status(run: Run, result: JobResult | None, goal: Goal | None, driven: bool) -> JobStatus:
    exists = run.files.path.is_dir()
    if result and (status_of(result.end_reason) == "completed" or not exists):
        return JobStatus(State(end_reason=result.end_reason), result.steps, result.score)
    try:
        state, behavior = run.state, run.behavior(None)
    except Failure as failure:
        return JobStatus(State(end_reason="error", detail=f"{failure.message} {failure.fix}"), 0)
    if result is None and (not exists or (driven and not state.live and is_unfinished(run))):
        return JobStatus(State("queued") if driven else State(end_reason="interrupted"), run.step(behavior))
    if not (state.end_reason in ("skipped", "error", "unhealthy", "goal_missed") or (state.live and run.attempt)):
        state = replace(state, detail="")  # it would say the same for every queued or stopped run
    if result and not state.live:
        return JobStatus(state, result.steps, result.score)
    return JobStatus(state, run.step(behavior), Score(run.curves(behavior), goal).final)


def why_it_failed(project: Project, run_id: str, record: CampaignRecord) -> str:
    """Says how a run ended that did not succeed, with the cause and its fix if they are known."""
    said = [f"{run_id} ended as {record.results[run_id].end_reason}."]
    with suppress(Failure):  # it may have been pruned
        run = Run.named(project, run_id)
        causes = errors(check_health(run)[1]) or run.state.findings
        said += [causes[0].message, causes[0].evidence[:300], causes[0].fix] if causes else [run.state.detail]
    return " ".join(filter(None, said))
