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
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.records import CampaignRecord, MeasureStage, SpeedTrial
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.campaigns.status import why_it_failed
from mlagents_mcp.checks.time_split import TimeSplit, time_split
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.results import read_json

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
        if is_old or (folder != own and other.task("driver").is_running()):
            _discard(other)


def _start_or_join(project: Project, job: Job, minutes: float, progress: Progress) -> Campaign:
    plan = launch.plan_force(project, job)
    asked = repr((plan.source.text, plan.settings.build_hash, job, minutes, project.speedups))
    launch.check(project, plan, progress)
    devices = devices_to_try(project, plan, progress)
    with project.lock("the speed measurements"):
        folder = project.stored("speed") / hashlib.sha256(asked.encode()).hexdigest()[:8]
        _discard_others(project, folder)
        campaign = _campaign_in(project, folder)
        if not campaign.plan_file.exists():
            changes = {"config_path": str(campaign.base_config), "max_minutes": max(minutes, 1.0)}
            stage = MeasureStage(job=job.model_copy(update=changes), devices=devices, minutes=minutes)
            control.start(campaign.project, StartCampaign(name=_NAME), control.Checked([], plan.source.text), stage)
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
        for trial in _trials(record)[-1:]:
            progress.report(f"Trying num_envs {trial.num_envs}")
    return Measured([trial for trial in _trials(record) if trial.run_id in record.results], is_over=False)


def _trials(record: CampaignRecord) -> list[SpeedTrial]:
    stage = record.last(MeasureStage)
    return stage.trials if stage else []


def _collect(campaign: Campaign) -> Measured:
    record = campaign.read()
    scratch = campaign.project
    if not record.ending:
        raise Failure("run_stopped", "The measurement was cut off or replaced by another.", "Call it again.")
    try:
        if best := fastest(_trials(record)):
            run = Run.named(scratch, best.run_id)
            split = time_split(read_json(run.files.timers_file), with_start=False, is_headless=run.game.no_graphics)
            return Measured(_trials(record), True, split)
        failed = [why_it_failed(scratch, run_id, record.results) for run_id in record.results]
        message = f"No speed could be measured. {next(iter(failed), record.ending.detail)}"
        raise Failure("launch_failed", message, "Launch it with force_training, and ask diagnose_run about it.")
    finally:
        shutil.rmtree(scratch.results.parent, ignore_errors=True)
