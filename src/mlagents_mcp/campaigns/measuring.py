"""Measuring a build's speed on request. It is a campaign in a scratch folder, so it leaves no run behind."""

import hashlib
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import control
from mlagents_mcp.campaigns.auto_planning import devices_to_try
from mlagents_mcp.campaigns.records import AutoPlan, Campaign, SpeedTrial
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.campaigns.status import why_it_failed
from mlagents_mcp.checks.time_split import TimeSplit, time_split
from mlagents_mcp.host import processes
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.trainer.results import ResultFolder, read_json

_NAME = "measure"
_KEPT_SECONDS = 24 * 3600  # for a result that nobody has come back for


@dataclass(frozen=True)
class Measured:
    """The trials so far. Once all have ended, it also has where the time of the fastest went."""

    trials: list[SpeedTrial]
    is_over: bool
    split: TimeSplit | None = None


def _campaign_in(project: Project, folder: Path) -> Campaign:
    return Campaign(replace(project, results=folder / "results", results_found=False), _NAME)


def _discard(campaign: Campaign) -> None:
    if campaign.is_driven(campaign.read()):
        control.stop(campaign, Progress())
    shutil.rmtree(campaign.project.results.parent, ignore_errors=True)


def _discard_others(project: Project, own: Path) -> None:
    """Two measurements at once would distort each other."""
    for folder in project.stored("speed").iterdir():
        other = _campaign_in(project, folder)
        is_old = time.time() - folder.stat().st_mtime > _KEPT_SECONDS
        if is_old or (folder != own and processes.with_marker(other.marker)):
            _discard(other)


def _start_or_join(project: Project, job: Job, minutes: float, progress: Progress) -> Campaign:
    plan = launch.plan_force(project, job)
    asked = repr((plan.source.text, plan.settings.build_hash, job, minutes, project.speedups))
    launch.check(project, plan, progress)
    given = job.model_dump(mode="json", exclude_unset=True, exclude={"run_id", "config_path"})
    auto = AutoPlan(job=given, devices=devices_to_try(project, plan, progress), measuring_minutes=minutes)
    with project.lock("the speed measurements"):
        folder = project.stored("speed") / hashlib.sha256(asked.encode()).hexdigest()[:8]
        _discard_others(project, folder)
        campaign = _campaign_in(project, folder)
        if not campaign.plan_file.exists():
            control.start(campaign.project, StartCampaign(name=_NAME), control.Checked([], plan.source.text, auto))
        elif not campaign.read().ending:
            control.resume(campaign, StartCampaign(name=_NAME))
    return campaign


def measure(project: Project, job: Job, minutes: float, timeout: float, progress: Progress) -> Measured:
    campaign = _start_or_join(project, job, minutes, progress)
    try:
        return _wait(project, campaign, timeout, progress)
    except KeyboardInterrupt:  # a client that cancels, on the other hand, has often only timed out
        _discard(campaign)
        raise


def _wait(project: Project, campaign: Campaign, timeout: float, progress: Progress) -> Measured:
    for _ in progress.polling(timeout):
        with project.lock("the speed measurements"):
            record = campaign.read()
            if not campaign.is_driven(record):
                return _collect(campaign)
        for trial in record.speed_trials[-1:]:
            progress.report(f"Trying num_envs {trial.num_envs}")
    return Measured([one for one in record.speed_trials if one.run_id in record.results], is_over=False)


def _collect(campaign: Campaign) -> Measured:
    record, scratch = campaign.read(), campaign.project
    if not record.ending:
        raise Failure("run_stopped", "The measurement was cut off or replaced by another.", "Call it again.")
    try:
        if best := fastest(record.speed_trials):
            timers = read_json(ResultFolder(scratch.results / best.run_id).timers_file)
            return Measured(record.speed_trials, True, time_split(timers, with_start=False))
        failed = [why_it_failed(scratch, run_id, record) for run_id in record.results]
        message = f"No speed could be measured. {next(iter(failed), record.ending.detail)}"
        raise Failure("launch_failed", message, "Launch it with force_training, and ask diagnose_run about it.")
    finally:
        shutil.rmtree(scratch.results.parent, ignore_errors=True)
