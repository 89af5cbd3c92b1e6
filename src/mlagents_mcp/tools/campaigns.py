"""Starting, following and stopping campaigns."""

from mlagents_mcp.campaigns import control, planning
from mlagents_mcp.campaigns.leaderboard import Standing, leaderboard
from mlagents_mcp.campaigns.queued_runs import is_unfinished, score_of
from mlagents_mcp.campaigns.records import Campaign, CampaignRecord, names
from mlagents_mcp.campaigns.request import StartCampaign, Sweep
from mlagents_mcp.metrics.comparison import probability_better
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.status import Status, status_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import describe, replies
from mlagents_mcp.tools.arguments import GetCampaign, StopCampaign
from mlagents_mcp.tools.control import ENDS_WITH_CLIENT

_LEADERS = 10


def start_campaign(project: Project, args: StartCampaign, progress: Progress) -> replies.CampaignState:
    reply: replies.CampaignState = {}
    if args.jobs is None and args.sweep is None:
        campaign = Campaign.existing(project, args.name)
        outlives = args.dry_run or control.carry_on(campaign, args)
    else:
        reply["findings"], sweep_config = control.check(project, args, progress)
        if args.sweep and args.sweep.space:
            reply["space"] = {key: one.model_dump(exclude_defaults=True) for key, one in args.sweep.space.items()}
        if args.dry_run:
            return {**reply, **_planned(args)}
        campaign, outlives = Campaign(project, args.name), control.begin(project, args, sweep_config)
    if not outlives:
        reply["note"] = ENDS_WITH_CLIENT
    return {**_state(campaign, None), **reply}


def _planned(args: StartCampaign) -> replies.CampaignState:
    ids = {job.run_id for job in args.jobs or []}
    runs: list[replies.CampaignRun] = [
        {"run_id": job.run_id, "after": planning.parents_of(job, ids)} for job in planning.ordered(args.jobs or [])
    ]
    if args.sweep:
        runs = [{"run_id": f"{args.name}-t{number:03}"} for number in range(planning.trial_count(args.sweep))]
    return {
        "name": args.name,
        "status": None,
        "dry_run": True,
        "runs": runs,
        "total_runs": planning.run_count(args.sweep) if args.sweep else len(runs),
        "note": "The checks found no error, and nothing was started. Leave dry_run out to start it.",
    }


def _status(campaign: Campaign, ledger: CampaignRecord) -> tuple[Status, str]:
    if campaign.is_driven(ledger):
        return "running", f"Its next run waits for {ledger.waiting_for}." if ledger.waiting_for else ""
    if ledger.ending:
        return ledger.ending.status, ledger.ending.detail
    again = campaign.ledger()  # its driver may have finished just after we read
    if again.ending:
        return again.ending.status, again.ending.detail
    return "failed", "Its driver has gone, so no further run starts. start_campaign with its name alone continues it."


def _state(campaign: Campaign, limit: int | None) -> replies.CampaignState:
    status, detail = _status(campaign, campaign.ledger())
    ledger, request, process_table = campaign.ledger(), campaign.plan().request, ProcessTable()
    metric = request.sweep.metric if request.sweep else None
    runs = [
        _run(Run(campaign.project, campaign.project.results / one, process_table), ledger, metric, status == "running")
        for one in control.run_ids(request, ledger)
    ]
    reply: replies.CampaignState = {
        "name": campaign.name,
        "status": status,
        "runs": describe.first(runs, limit),
        "total_runs": len(runs),
        "total_steps": sum(run["step"] for run in runs),
    }
    if detail:
        reply["detail"] = detail
    if request.sweep:
        reply["planned_runs"] = planning.run_count(request.sweep)
    if request.sweep and (standings := leaderboard(request.sweep, ledger)):
        reply["best"] = {**_standing(standings[0]), "config_path": str(campaign.best_config)}
        reply["leaderboard"] = list(map(_standing, describe.first(standings, _LEADERS if limit is None else limit)))
        reply["caveats"] = _caveats(request.sweep, standings)
    return reply


def _run(run: Run, ledger: CampaignRecord, metric: str | None, driven: bool) -> replies.CampaignRun:
    result = ledger.results.get(run.id)
    if result and (status_of(result.end_reason) == "completed" or not run.files.path.is_dir()):
        score = None if result.score is None else round(result.score, 4)
        return {
            "run_id": run.id,
            "status": status_of(result.end_reason),
            "end_reason": result.end_reason,
            "score": score,
            "step": result.steps,
        }
    to_start = result is None and (not run.files.path.is_dir() or (not run.state.live and is_unfinished(run)))
    if to_start and (driven or not run.files.path.is_dir()):
        waiting: replies.CampaignRun = {"run_id": run.id, "score": None, "step": run.step(run.behavior(None))}
        if driven:
            return {**waiting, "status": "running", "phase": "queued", "end_reason": None}
        return {**waiting, "status": "stopped", "end_reason": "interrupted"}
    state, score = run.state, result.score if result and not run.state.live else score_of(run, metric)
    entry: replies.CampaignRun = {
        "run_id": run.id,
        "status": state.status,
        "end_reason": state.end_reason,
        "score": None if score is None else round(score, 4),
        "step": result.steps if result and not state.live else run.step(run.behavior(None)),
    }
    if state.live:
        entry["phase"] = state.phase
    if state.detail and (state.end_reason in ("skipped", "error", "unhealthy") or (state.live and run.attempt)):
        entry["detail"] = state.detail
    return entry


def _standing(one: Standing) -> replies.Standing:
    return {
        "run_id": max(one.scores, key=one.scores.__getitem__),
        "params": one.params,
        "score": round(one.score, 4),
        "interval": describe.interval(one.interval),
        "seeds": len(one.scores),
        "confirmed": one.confirmed,
    }


def _caveats(sweep: Sweep, standings: list[Standing]) -> list[str]:
    caveats = []
    if not standings[0].confirmed:
        advice = "" if sweep.confirm_top else " confirm_top runs the leaders again on fresh seeds."
        caveats.append(f"The best score is unconfirmed, and the best of many tries is partly luck.{advice}")
    if len(standings) > 1:
        chance = probability_better(*(list(one.scores.values()) for one in standings[:2]))
        if chance is None or 0.025 < chance < 0.975:
            caveats.append("The data cannot tell the first two settings apart.")
    return caveats


def get_campaign(project: Project, args: GetCampaign, progress: Progress) -> replies.CampaignState:
    if not args.name:
        every = [Campaign(project, name) for name in names(project)]
        return {
            "campaigns": [
                {"name": one.name, "status": _status(one, one.ledger())[0]} for one in describe.first(every, args.limit)
            ]
        }
    campaign = Campaign.existing(project, args.name)
    for _ in progress.polling(args.wait_timeout):
        ledger = campaign.ledger()
        if not campaign.is_driven(ledger):
            break
        progress.report(f"{campaign.name}: {len(ledger.results)} runs have ended")
    reply = _state(campaign, args.limit)
    if args.wait_timeout and reply["status"] == "running":
        reply["timed_out"] = True
    return reply


def stop_campaign(project: Project, args: StopCampaign, progress: Progress) -> replies.CampaignState:
    campaign = Campaign.existing(project, args.name)
    control.stop(campaign, progress)
    return _state(campaign, None)
