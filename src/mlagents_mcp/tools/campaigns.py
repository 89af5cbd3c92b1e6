"""The tools that start, follow and stop campaigns."""

from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.codes import EndReason, Phase, Status
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import control, planning, sweep_planning
from mlagents_mcp.campaigns.eta import seconds_left
from mlagents_mcp.campaigns.records import AutoPlan, Campaign, JobResult, ShipOutcome, campaign_names
from mlagents_mcp.campaigns.request import StartCampaign
from mlagents_mcp.campaigns.status import campaign_status, how_to_continue, job_status
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.models.deployments import game_holds
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.deploy import Compared, compared
from mlagents_mcp.tools.launch import ENDS_WITH_CLIENT
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.sweeps import SweepState, planned_sweep_runs, sweep_state
from mlagents_mcp.tools.tool import MostN, tool


class GetCampaign(Arguments):
    """The arguments of get_campaign."""

    name: str | None = Field(default=None, description="Omit to list the campaigns.")
    wait_timeout: float = Field(default=0, ge=0, description="Wait up to this many seconds for its end.")
    limit: MostN = None


class StopCampaign(Arguments):
    """The arguments of stop_campaign."""

    name: str = Field(description="The campaign.")


class CampaignRun(TypedDict, total=False):
    """One run of a campaign."""

    run_id: str
    status: Status
    phase: Phase
    end_reason: EndReason | None
    score: float | None
    step: int
    after: list[str]
    detail: str


class Shipped(TypedDict, total=False):
    """What is in the game now, and why."""

    deployed: bool
    reason: str
    run_id: str
    step: int
    comparison: Compared
    archived: str


class CampaignState(Reply, SweepState, total=False):
    """The reply of start_campaign, get_campaign and stop_campaign."""

    name: str
    status: Status | None
    detail: str
    outcome: Shipped
    eta_seconds: int | None
    report: str
    plan: list[str]
    dry_run: bool
    runs: list[CampaignRun]
    total_runs: int
    planned_runs: int
    total_steps: int
    space: dict[str, Any]
    campaigns: list[dict[str, Any]]
    timed_out: bool
    available_configs: list[str]


@tool("destroys", idempotent=False)
def start_campaign(project: Project, args: StartCampaign, progress: Progress) -> CampaignState:
    """Train unattended, here or on Slurm. For a better model by morning, give auto and max_minutes. Or give a sweep,
    a queue or chain of jobs, and ship; each is optional. Needs builds.
    The whole plan is checked first, and goes on without this chat.
    """
    reply: CampaignState = {}
    if args.jobs is None and args.sweep is None and args.auto is None:
        campaign = Campaign.existing(project, args.name)
        outlives = args.dry_run or control.resume(campaign, args)
    else:
        checked = control.check(project, args, progress)
        reply["findings"] = checked.findings
        if args.sweep and args.sweep.space:
            reply["space"] = {key: one.model_dump(exclude_defaults=True) for key, one in args.sweep.space.items()}
        if args.dry_run:
            return {**reply, **_planned(args, checked.auto)}
        campaign, outlives = Campaign(project, args.name), control.start(project, args, checked)
    if not outlives:
        reply["note"] = ENDS_WITH_CLIENT
    return {**_state(campaign, None), **reply}


@tool("reads")
def get_campaign(project: Project, args: GetCampaign, progress: Progress) -> CampaignState:
    """A campaign's outcome, report and runs and, for a sweep, its leaderboard. Can wait for its end."""
    if not args.name:
        every = [Campaign(project, name) for name in campaign_names(project)]
        return {
            "campaigns": [
                {"name": one.name, "status": campaign_status(one)[0]} for one in replies.first(every, args.limit)
            ]
        }
    campaign = Campaign.existing(project, args.name)
    for _ in progress.polling(args.wait_timeout):
        record = campaign.read()
        if not campaign.is_driven(record):
            break
        progress.report(f"{campaign.name}: {len(record.results)} runs have ended")
    reply = _state(campaign, args.limit)
    if args.wait_timeout and reply["status"] == "running":
        reply["timed_out"] = True
    return reply


@tool("destroys")
def stop_campaign(project: Project, args: StopCampaign, progress: Progress) -> CampaignState:
    """Stop a campaign, saving every live run. start_campaign with its name continues it."""
    campaign = Campaign.existing(project, args.name)
    control.stop(campaign, progress)
    return _state(campaign, None)


def _planned(args: StartCampaign, auto: AutoPlan | None) -> CampaignState:
    note = "The checks found no error, and nothing was started. Leave dry_run out to start it."
    reply: CampaignState = {"name": args.name, "status": None, "dry_run": True, "note": note}
    if auto:
        return {**reply, "plan": auto.decisions}
    ids = {job.run_id for job in args.jobs or []}
    runs: list[CampaignRun] = [
        {"run_id": job.run_id, "after": planning.parents_of(job, ids)} for job in planning.ordered(args.jobs or [])
    ]
    if args.sweep:
        runs[:0] = [{"run_id": run_id} for run_id in planned_sweep_runs(args.name, args.sweep)]
    return {
        **reply,
        "runs": runs,
        "total_runs": len(ids) + (sweep_planning.run_count(args.sweep) if args.sweep else 0),
    }


def _state(campaign: Campaign, limit: int | None) -> CampaignState:
    status, detail = campaign_status(campaign)
    plan = campaign.plan()
    record, request, process_table = campaign.read(), plan.request, ProcessTable()
    goals = dict.fromkeys(record.trial_ids, request.sweep.trial_goal if request.sweep else None)
    runs = [
        _run(
            Run(campaign.project, campaign.project.results / one, process_table),
            record.results.get(one),
            goals.get(one),
            status == "running",
        )
        for one in record.run_ids(request)
    ]
    reply: CampaignState = {
        "name": campaign.name,
        "status": status,
        "runs": replies.first(runs, limit),
        "total_runs": len(runs),
        "total_steps": sum(run["step"] for run in runs),
    }
    if detail:
        reply["detail"] = detail
    if status == "running":
        steps = {run["run_id"]: run["step"] for run in runs}
        reply["eta_seconds"] = seconds_left(campaign.project, request, record, steps)
    elif record.ending and campaign.report.is_file():
        reply["report"] = str(campaign.report)
    if plan.auto:
        reply["plan"] = plan.auto.decisions
    elif request.sweep:
        reply["planned_runs"] = sweep_planning.run_count(request.sweep) + len(request.jobs or [])
    if request.ship and status != "running":
        reply["outcome"] = _shipped(campaign, record.outcome, detail, status)
        if detail and detail in reply["outcome"]["reason"] and record.outcome:
            del reply["detail"]
    if request.sweep:
        swept = sweep_state(campaign, request.sweep, record, limit)
        if plan.auto and plan.auto.tuning and "baseline" in swept:  # it has chosen, so advice comes too late
            swept["baseline"]["verdict"] = plan.auto.tuning
        return {**reply, **swept}
    return reply


def _shipped(campaign: Campaign, outcome: ShipOutcome | None, detail: str, status: Status) -> Shipped:
    if outcome is None:
        reason = f"The campaign ended before it could ship. {detail or 'It was stopped.'}"
        again = f" {how_to_continue(campaign)}" * (status == "stopped")
        return {"deployed": False, "reason": reason + again}
    reply: Shipped = {
        **outcome.model_dump(include={"deployed", "reason", "run_id", "step", "archived"}, exclude_none=True)
    }
    if outcome.deployed and not game_holds(campaign.project, outcome.destination, outcome.sha256):
        reply["reason"] = (
            f"It deployed {outcome.run_id} at step {outcome.step:,}, and that model has since been replaced or moved. "
            "inspect_agents shows what the game uses now."
        )
    return {**reply, "comparison": compared(outcome.comparison)} if outcome.comparison else reply


def _run(run: Run, result: JobResult | None, goal: Goal | None, driven: bool) -> CampaignRun:
    job = job_status(run, result, goal, driven)
    entry: CampaignRun = {"run_id": run.id, "status": job.state.status, "end_reason": job.state.end_reason}
    entry["score"], entry["step"] = replies.rounded(job.score), job.step
    if job.state.live:
        entry["phase"] = job.state.phase
    if job.state.detail:
        entry["detail"] = job.state.detail
    return entry
