"""Where each of a campaign's runs stands."""

from contextlib import suppress
from dataclasses import dataclass, replace

from mlagents_mcp.base.codes import status_of
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.campaigns.records import CampaignRecord, JobResult, Results, SweepStage
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run

CAMPAIGN_STOP = StopRequest(reason="requested", detail="Its campaign was stopped.", stopped_by="campaign")


@dataclass(frozen=True)
class JobStatus:
    """Where one run of a campaign stands."""

    state: State
    step: int
    score: float | None = None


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


def cause_of(project: Project, run_id: str, results: Results) -> Finding | None:
    """Returns why a run did not succeed, if that is known."""
    if refusal := results[run_id].refusal:
        return refusal
    with suppress(Failure):  # it may have been pruned
        run = Run.named(project, run_id)
        return next(iter(errors(check_health(run)[1]) or run.state.findings), None)
    return None


def why_it_failed(project: Project, run_id: str, results: Results) -> str:
    """Says how a run ended that did not succeed, with the cause and its fix if they are known."""
    cause = cause_of(project, run_id, results)
    said = [cause.message, cause.evidence and f"(Evidence: {cause.evidence[:300]})", cause.fix] if cause else []
    return " ".join(filter(None, [f"{run_id} ended as {results[run_id].end_reason}.", *said]))


def goals_of(record: CampaignRecord) -> dict[str, Goal | None]:
    """Returns what each trial of a sweep is scored on, in place of the usual score."""
    tuning = record.last(SweepStage)
    return dict.fromkeys(tuning.run_ids, tuning.sweep.trial_goal) if tuning else {}
