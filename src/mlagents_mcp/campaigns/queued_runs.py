"""A job's place in the queue is a run folder with only a record, so that every tool knows of it from the start."""

import time

from mlagents_mcp.campaigns.records import Campaign
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.host import processes
from mlagents_mcp.metrics.score import score_key, window_mean
from mlagents_mcp.project import Project
from mlagents_mcp.runs.store.records import Outcome, RunFiles, RunRecord, Waiting, read_record
from mlagents_mcp.runs.view.run import Run

STOPPED_WITH_CAMPAIGN = "Its campaign was stopped."


def hold_place(campaign: Campaign, job: Job) -> None:
    project = campaign.project
    files = RunFiles(project.run_folder(job.run_id))
    with project.lock(f"run {job.run_id}"):
        record = read_record(files.path) or RunRecord(created_at=time.time(), campaign=campaign.name, note=job.note)
        if not record.attempts:
            config = project.configs / job.config_path
            config = config if config.exists() else project.path(job.config_path)
            record.waiting = Waiting(
                driver=processes.own_id(), config_path=project.shorten(config), env_path=job.env_path
            )
            record.save(files.record)


def close_place(project: Project, run_id: str, outcome: Outcome) -> None:
    files = RunFiles(project.run_folder(run_id))
    with project.lock(f"run {run_id}"):
        record = read_record(files.path)
        if record and record.waiting and not record.attempts:
            record.waiting.outcome = outcome
            record.save(files.record)


def is_unfinished(run: Run) -> bool:
    """Cut off from outside, or never launched. A run that failed by itself, or that the user stopped, is finished."""
    state = run.state
    if state.inferred:
        return run.record is None and not run.behaviors  # a driver was killed while it made the folder
    if run.attempt is None:
        return state.end_reason not in ("requested", "stopped_early") or state.detail == STOPPED_WITH_CAMPAIGN
    return state.end_reason in ("lost", "interrupted", "disk_full") or state.detail.startswith(STOPPED_WITH_CAMPAIGN)


def score_of(run: Run, metric: str | None) -> float | None:
    curves = run.curves(run.behavior(None))
    series = curves.scalars.get(metric or score_key(curves))
    return window_mean(series, points=max(5, len(series) // 10)) if series else None
