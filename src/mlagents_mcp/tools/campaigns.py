"""The tools that start, follow and stop campaigns."""

import math
import time
from contextlib import suppress
from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.codes import EndReason, Learner, Phase, StageName, Status
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import control, planning, sweep_planning
from mlagents_mcp.campaigns.campaign import Campaign, all_campaigns
from mlagents_mcp.campaigns.eta import seconds_left
from mlagents_mcp.campaigns.records import AutoPlan, ExplainStage, JobResult, ShipOutcome, SweepStage
from mlagents_mcp.campaigns.request import Auto, StartCampaign
from mlagents_mcp.campaigns.status import goals_of, job_status
from mlagents_mcp.campaigns.summary import status_of_campaign, summarize
from mlagents_mcp.configs.curriculum import CurriculumArgument
from mlagents_mcp.configs.teaching import DemonstrationsArgument
from mlagents_mcp.game.editor import PRESS_PLAY, NotYet
from mlagents_mcp.game.relay import Relay
from mlagents_mcp.metrics.goal import Goal, GoalArgument
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.models.request import WaitTimeout
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.request import InitFrom
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.deploy import Compared, compared
from mlagents_mcp.tools.launch import ENDS_WITH_CLIENT
from mlagents_mcp.tools.replies import CampaignBrief, Point, Reply
from mlagents_mcp.tools.sweeps import SweepState, planned_sweep_runs, sweep_state
from mlagents_mcp.tools.tool import MostN, tool

_TREND_POINTS = 12


class ImproveModel(Arguments):
    """The arguments of improve_model."""

    env_path: Text | None = Field(
        default=None, description='A build, or "" for the Editor. Default: it builds the game if it can.'
    )
    max_minutes: float = Field(gt=0, description="How long it may take, such as 480 for a night.")
    name: str | None = Field(default=None, description="The campaign's name. Default: one with the date.")
    config_path: str | None = Field(default=None, description="The user's trainer YAML. Default: it writes one.")
    behavior_name: str | None = Field(default=None, description="The one to ship, if there are several.")
    goal: GoalArgument = None
    start_from: str | InitFrom | None = Field(
        default=None, description="A model as in init_from, or scratch. Default: the best one that fits."
    )
    learner: Learner | None = Field(default=None, description="Default: improved, but stock with config_path.")
    curriculum: CurriculumArgument = None
    demonstrations: DemonstrationsArgument = None
    destination: Text | None = Field(default=None, description="An .onnx path under Assets. Default: the game's model.")
    rank_only: bool = Field(default=False, description="Name the best model, and deploy nothing.")
    dry_run: bool = Field(default=False, description="Check and show the plan, and start nothing.")
    wait_timeout: WaitTimeout = None

    def as_campaign(self) -> StartCampaign:
        given = self.model_dump(exclude_defaults=True)
        auto = {key: given[key] for key in given.keys() & Auto.model_fields}
        ship = {key: given[key] for key in given.keys() & {"destination", "rank_only"}}
        name = self.name or time.strftime("auto-%m%d-%H%M%S")
        request = {"name": name, "auto": auto, "max_minutes": self.max_minutes, "dry_run": self.dry_run}
        return StartCampaign.model_validate(request | ({"ship": ship} if ship else {}))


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
    """The reply of the tools that start, follow and stop a campaign."""

    name: str
    status: Status | None
    stage: StageName
    detail: str
    next_step: str
    trend_of: str
    trend: list[Point]
    recoveries: list[str]
    outcome: Shipped
    explanation: str
    picture: str
    eta_seconds: int | None
    report: str
    plan: list[str]
    dry_run: bool
    runs: list[CampaignRun]
    total_runs: int
    total_steps: int
    space: dict[str, Any]
    campaigns: list[dict[str, Any]]
    timed_out: bool
    waiting_for_unity: bool
    available_configs: list[str]
    scenes: list[str]


@tool("destroys", idempotent=False, waits="wait_timeout")
def improve_model(project: Project, args: ImproveModel, progress: Progress) -> CampaignState:
    """Get a better model into the game by morning: it trains on from the best model so far, and deploys only one that
    beats the game's. Use it first whenever the user has some hours. It builds the game, or asks for one press of Play.
    Repeat the call while it has timed_out: it returns once training has begun, and get_campaign has the rest. For one
    run use force_training, and for a plan of your own start_campaign.
    """
    deadline = time.monotonic() + (math.inf if args.wait_timeout is None else args.wait_timeout)
    request = args.as_campaign()
    reply: CampaignState = {}
    campaign = None if args.dry_run else control.same_night(project, request, any_name=args.name is None)
    joined = "The same request had already started this campaign. " if campaign else ""
    if not campaign:
        reply |= _start(project, request, deadline - time.monotonic(), progress)
        if reply["status"] is None:
            return reply
        campaign = Campaign(project, request.name)
    has_begun = control.wait_for_training(campaign, deadline - time.monotonic(), progress)
    reply = {**reply, **_state(campaign, None)}
    if reply["status"] != "running":
        return reply
    follow = f"get_campaign(name='{campaign.name}') shows how it is going, and at the end what is in the game."
    if not has_begun:
        note = f"It goes on, but has not finished an episode yet. The same call again waits for that. {follow}"
        return {**reply, "timed_out": True, "note": note}
    keep = "Keep this machine on, and the Editor in Play mode." if campaign.plan().editor else "Keep this machine on."
    reply.setdefault("note", f"{joined}Training has begun, and you can leave. {keep} {follow}")
    return reply


@tool("destroys", idempotent=False)
def start_campaign(project: Project, args: StartCampaign, progress: Progress) -> CampaignState:
    """Train unattended by your own plan, here or on Slurm: a sweep, a queue or chain of jobs, and ship; each is
    optional. With its name alone it continues any campaign. To have the plan written for you, use
    improve_model.
    """
    if args.jobs is None and args.sweep is None and args.auto is None:
        campaign = Campaign.existing(project, args.name)
        return _started(campaign, outlives=args.dry_run or control.resume(campaign, args))
    return _start(project, args, math.inf, progress)


def _start(project: Project, request: StartCampaign, seconds: float, progress: Progress) -> CampaignState:
    """The reply has no status if nothing was started."""
    try:
        with control.checking(project, request, seconds, progress) as checked:
            reply: CampaignState = {"findings": checked.findings}
            if request.sweep and (space := request.sweep.space):
                reply["space"] = {key: values.model_dump(exclude_defaults=True) for key, values in space.items()}
            if request.dry_run:
                return {**reply, **_planned(request, checked.auto)}
            outlives = control.start(project, request, checked)
    except NotYet as waiting:
        return {"status": None, **replies.not_yet(waiting)}
    return {**_started(Campaign(project, request.name), outlives=outlives), **reply}


def _started(campaign: Campaign, *, outlives: bool) -> CampaignState:
    reply = _state(campaign, None)
    notes = [PRESS_PLAY] if reply.get("waiting_for_unity") else []
    if notes := [*notes, *([] if outlives else [ENDS_WITH_CLIENT])]:
        reply["note"] = " ".join(notes)
    return reply


@tool("reads")
def get_campaign(project: Project, args: GetCampaign, progress: Progress) -> CampaignState:
    """Follow a campaign or a night of improve_model: its stage and trend, and at the end its outcome, report and
    leaderboard. Can wait for its end. For one of its runs, use get_run_status.
    """
    if not args.name:
        shown = replies.first(all_campaigns(project), args.limit)
        return {"campaigns": [{"name": other.name, "status": status_of_campaign(other)[0]} for other in shown]}
    campaign = Campaign.existing(project, args.name)
    control.wait_for_end(campaign, args.wait_timeout, progress)
    reply = _state(campaign, args.limit)
    if args.wait_timeout and reply["status"] == "running":
        reply["timed_out"] = True
    return reply


@tool("destroys")
def stop_campaign(project: Project, args: StopCampaign, progress: Progress) -> CampaignState:
    """Stop a whole campaign, saving every live run; start_campaign with its name continues it. To end just one of its
    runs, use stop_training.
    """
    campaign = Campaign.existing(project, args.name)
    control.stop(campaign, progress)
    return _state(campaign, None)


def will_resume(run: Run) -> bool:
    """Whether the run has ended, and its campaign is about to start it again."""
    with suppress(Failure):
        if not run.state.live and run.record and run.record.campaign:
            campaign = Campaign.existing(run.project, run.record.campaign)
            record = campaign.read()
            return run.id in record.retries.keys() - record.results.keys() and campaign.is_driven(record)
    return False


def brief(campaign: Campaign) -> CampaignBrief:
    """The answer of a tool for runs that was given a campaign's name."""
    state = _state(campaign, 0)
    reply: CampaignBrief = {
        "campaign": campaign.name,
        "status": state["status"] or "running",
        "stage": state["stage"],
        "note": f"{state.get('next_step', '')} get_campaign(name='{campaign.name}') tells more.".strip(),
    }
    if detail := state["outcome"]["reason"] if "outcome" in state else state.get("detail"):
        reply["detail"] = detail
    if "report" in state:
        reply["report"] = state["report"]
    if "eta_seconds" in state:
        reply["eta_seconds"] = state["eta_seconds"]
    return reply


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
    project = campaign.project
    status, detail = status_of_campaign(campaign)
    plan = campaign.plan()
    request = plan.request
    record = campaign.read()
    summary = summarize(campaign, plan, record, status, detail)
    goals = goals_of(record)
    process_table = ProcessTable()
    found = {run_id: Run(project, project.results / run_id, process_table) for run_id in record.run_ids}
    runs = [_run(run, record.results.get(run.id), goals.get(run.id), status == "running") for run in found.values()]
    reply: CampaignState = {
        "name": campaign.name,
        "status": status,
        "stage": summary.stage,
        "runs": replies.first(runs, limit),
        "total_runs": len(runs),
        "total_steps": sum(run["step"] for run in runs),
    }
    if detail and not (record.outcome and detail in summary.reason):
        reply["detail"] = detail
    if followed := [run for run in runs if run["step"] and run["status"] == "running"] or runs[-1:]:
        reply |= _trend(found[followed[0]["run_id"]], goals.get(followed[0]["run_id"]))
    if status == "running":
        steps = {run["run_id"]: run["step"] for run in runs}
        reply["eta_seconds"] = seconds_left(project, request, record, steps)
        if plan.editor and (relay := Relay(project)).owner == campaign.name and relay.state.phase != "playing":
            reply["waiting_for_unity"] = True
    else:
        reply["next_step"] = summary.next_step
        if record.ending and campaign.report.is_file():
            reply["report"] = str(campaign.report)
        if request.ship:
            reply["outcome"] = _shipped(record.outcome, summary.reason)
    if (explaining := record.last(ExplainStage)) and explaining.explanation:
        reply["explanation"] = explaining.explanation.summary
        reply["picture"] = str(campaign.picture)
        reply["findings"] = explaining.findings
    if summary.recoveries:
        reply["recoveries"] = summary.recoveries
    if plan.auto:
        reply["plan"] = summary.decisions
    if tuning := record.last(SweepStage):
        reply |= sweep_state(campaign, tuning, record.results, limit)
        if not plan.auto:
            reply["planned_runs"] += len(request.jobs or [])
        else:
            del reply["planned_runs"]
        if summary.tuning and "baseline" in reply:  # it has chosen, so advice comes too late
            reply["baseline"]["verdict"] = summary.tuning
    return reply


def _trend(run: Run, goal: Goal | None) -> CampaignState:
    with suppress(Failure):
        score = Score(run.curves(run.behavior(None)), goal)
        if series := score.series and score.curves.scalars[score.progress_key]:
            kept = range(len(series) - 1, -1, -math.ceil(len(series) / _TREND_POINTS))
            trend: list[Point] = [{"step": series.steps[at], "value": round(series.values[at], 4)} for at in kept]
            return {"trend_of": f"{score.progress_key} of {run.id}", "trend": trend[::-1]}
    return {}


def _shipped(outcome: ShipOutcome | None, reason: str) -> Shipped:
    reply: Shipped = {"deployed": False, "reason": reason}
    if outcome:
        reply |= {**outcome.model_dump(include={"deployed", "run_id", "step", "archived"}, exclude_none=True)}
    if outcome and outcome.comparison:
        reply["comparison"] = compared(outcome.comparison)
    return reply


def _run(run: Run, result: JobResult | None, goal: Goal | None, driven: bool) -> CampaignRun:
    job = job_status(run, result, goal, driven)
    entry: CampaignRun = {"run_id": run.id, "status": job.state.status, "end_reason": job.state.end_reason}
    entry["score"] = replies.rounded(job.score)
    entry["step"] = job.step
    if job.state.live:
        entry["phase"] = job.state.phase
    if job.state.detail:
        entry["detail"] = job.state.detail
    return entry
