"""Starting, continuing and stopping a campaign."""

import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import auto_planning, planning, sweep_planning
from mlagents_mcp.campaigns.records import AutoPlan, Campaign, CampaignEnd, CampaignPlan, CampaignRecord, campaign_names
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.campaigns.shipping import last_runs
from mlagents_mcp.campaigns.status import CAMPAIGN_STOP, is_unfinished
from mlagents_mcp.campaigns.strategies import strategy_for
from mlagents_mcp.host import processes, spawn
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.records import load_if_sound
from mlagents_mcp.project.settings import Project, check_name
from mlagents_mcp.runs.control.stop import ask_to_stop
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.guards import despite_damage

_DRIVER_SECONDS = 120.0
_STOP_SECONDS = 1800.0
_ADJUSTABLE = {"max_parallel", "max_minutes", "min_free_gb"}


class Checked(NamedTuple):
    """What the checks of a new campaign have found, and what is to be stored with it."""

    findings: list[Finding]
    base_config: str | None = None
    auto: AutoPlan | None = None


def check(project: Project, request: StartCampaign, progress: Progress) -> Checked:
    _refuse_existing(Campaign(project, check_name(request.name, "a campaign's name")))
    if request.auto:
        return Checked(*auto_planning.check_auto(project, request, request.auto, progress))
    if not (request.jobs or request.sweep):
        raise planning.invalid("A campaign needs jobs, a sweep or auto.", "Give auto, or one or both of the others.")
    tuning = sweep_planning.check_sweep(project, request, request.sweep, progress) if request.sweep else None
    findings = [*(tuning.findings if tuning else ()), *planning.check_jobs(project, request, progress)]
    if request.ship:
        planning.check_ship(project, request, request.ship)
    return Checked(worst_first(findings), tuning.source.text if tuning else None)


def _refuse_existing(campaign: Campaign) -> None:
    if campaign.plan_file.exists():
        fix = "Give its name alone to continue it, or choose another name."
        raise Failure("campaign_exists", f"There is already a campaign {campaign.name!r}.", fix)


def start(project: Project, request: StartCampaign, checked: Checked) -> bool:
    """Stores a checked campaign and starts its driver. Returns whether that will outlive the caller's client."""
    campaign = Campaign(project, request.name)
    # One lock for all campaigns, held until the driver has taken the jobs' run ids.
    with project.lock("the campaigns"):
        _refuse_existing(campaign)
        for job in request.jobs or []:
            planning.refuse_used(project, job.run_id)
        (project.stored("campaigns") / request.name).mkdir(exist_ok=True)
        if checked.base_config:
            write_atomically(campaign.base_config, checked.base_config.encode())
        seed = request.sweep.job.seed if request.sweep and request.sweep.job.seed >= 0 else secrets.randbelow(2**30)
        arguments = request.model_dump(mode="json", exclude_unset=True, exclude={"dry_run"})
        CampaignPlan(created_at=time.time(), seed=seed, arguments=arguments, auto=checked.auto).save(campaign.plan_file)
        return _start_driver(campaign)


def resume(campaign: Campaign, request: StartCampaign) -> bool:
    """Starts a driver unless one is at work. Returns whether it will outlive the caller's client."""
    changes = request.model_dump(include=_ADJUSTABLE, exclude_none=True)
    if request.executor or request.slurm or request.ship:
        raise planning.invalid(
            "A campaign cannot change where it runs, or what it ships.", "Give its name alone, or start another."
        )
    with campaign.project.lock("the campaigns"):
        for _ in Progress().polling(_DRIVER_SECONDS):
            if not campaign.is_starting(campaign.read()):
                break
        if campaign.is_driven(campaign.read()):
            if changes:
                raise Failure(
                    "run_is_live",
                    f"Campaign {campaign.name!r} is running.",
                    "stop_campaign before changing its limits.",
                )
            return True
        if _is_done(campaign):
            return True
        if changes:
            plan = campaign.plan()
            plan.arguments |= changes
            plan.save(campaign.plan_file)
        campaign.stop_file.unlink(missing_ok=True)
        return _start_driver(campaign)


def _is_done(campaign: Campaign) -> bool:
    """Whether a new driver would find nothing to do, and would only overwrite the report and send another notice."""
    plan, record = campaign.plan(), campaign.read()
    if not (record.ending and record.ending.status == "completed") or (record.outcome and not record.outcome.deployed):
        return False
    strategy, process_table = strategy_for(campaign, plan, plan.request, record), ProcessTable()
    for run_id, result in record.results.items():
        folder = campaign.project.results / run_id
        if strategy.tries_again(run_id, result, exists := folder.is_dir()):
            run = despite_damage(campaign.project, folder, process_table)
            if not exists or is_unfinished(run) or run.state.end_reason != result.end_reason:
                return False
    return True


def _start_driver(campaign: Campaign) -> bool:
    project, before = campaign.project, campaign.read().driver
    command = spawn.own_module("mlagents_mcp.campaigns.driver", project.to_json(), campaign.name)
    env = spawn.inherited_environment() | campaign.marker.variables()
    outlives = spawn.detach(command, project.root, env, campaign.log)
    began = time.monotonic()
    for _ in Progress().polling(_DRIVER_SECONDS, 0.1):
        gone = time.monotonic() - began > 2 and not processes.with_marker(campaign.marker)
        if campaign.read().driver != before:
            return outlives
        if gone:
            break
    said = " ".join(last_lines(campaign.log, 400)[0][-2:])
    fix = f"start_campaign(name='{campaign.name}') tries again."
    raise Failure("launch_failed", f"The campaign's driver did not start. {said}", fix)


def stop(campaign: Campaign, progress: Progress) -> None:
    campaign.stop_file.touch()
    campaign.journal.add("stop_requested", by="user")
    request = campaign.plan().request
    for _ in progress.polling(_STOP_SECONDS):
        progress.report(f"Stopping campaign {campaign.name}: its runs are saving")
        record = campaign.read()
        if campaign.is_driven(record):
            continue
        # With no driver left, its work falls to us.
        folders = (campaign.project.results / run_id for run_id in record.run_ids(request))
        runs = [despite_damage(campaign.project, folder) for folder in folders if folder.is_dir()]
        live = [run for run in runs if run.state.live and run.record and run.record.campaign == campaign.name]
        for run in [] if record.ending and record.ending.reason != "error" else live:
            ask_to_stop(run, CAMPAIGN_STOP)
        if not live or (record.ending and record.ending.reason != "error"):
            with campaign.project.lock("the campaigns"):
                record = campaign.read()
                if record.ending is None and not campaign.is_driven(record):
                    record.ending = CampaignEnd(status="stopped", reason="requested")
                    record.save(campaign.record_file)
            return


def needed_weights(project: Project) -> dict[Path, str]:
    """Returns the files and runs that a campaign will still start a job from or ship, each with the campaign."""
    needed: dict[Path, str] = {}
    for campaign in (Campaign(project, name) for name in campaign_names(project)):
        with suppress(Failure):  # a campaign whose plan cannot be read starts no job
            record, request = (
                load_if_sound(CampaignRecord, campaign.record_file) or CampaignRecord(),
                campaign.plan().request,
            )
            for job in (
                [] if record.ending else [*([request.sweep.job] if request.sweep else []), *(request.jobs or [])]
            ):
                if job.run_id not in record.results:
                    needed |= dict.fromkeys(_weights_for(project, job), campaign.name)
            if request.ship and not record.ending:
                needed |= {project.results / run_id: campaign.name for run_id in last_runs(request, record)}
    return needed


def _weights_for(project: Project, job: Job) -> list[Path]:
    if source := planning.source_of(job):
        run = warm_start.source_run(project, source)
        return [run.files.path if run else project.path(source)]
    with suppress(Failure):  # then the job cannot start anyway
        return list(warm_start.named_in(project, launch.config_of(project, job)[2].data).values())
    return []
