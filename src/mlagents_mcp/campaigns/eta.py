"""How long a running campaign will still train."""

from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.campaigns.records import CampaignRecord, SweepStage
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.campaigns.sweep_planning import run_count
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.start import config_of
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings


class _Lengths:
    """Reads each config once, as a thousand jobs may share one."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[str, int] = {}

    def of(self, job: Job) -> int:
        if (key := repr((job.config_path, job.overrides))) not in self._known:
            self._known[key] = 0
            with suppress(Failure):  # such a job will not train
                data = config_of(self._project, job)[2].data
                self._known[key] = max(
                    behavior_settings(data, name)["max_steps"] for name in behavior_names(data) or [""]
                )
        return self._known[key]


def _steps_left(project: Project, request: StartCampaign, record: CampaignRecord, steps: Mapping[str, int]) -> float:
    lengths = _Lengths(project)
    jobs = (job for job in request.jobs or [] if job.run_id not in record.results)
    left: float = sum(max(0, lengths.of(job) - steps[job.run_id]) for job in jobs)
    if (tuning := record.last(SweepStage)) and not any(steps[job.run_id] for job in request.jobs or []):
        whole = lengths.of(tuning.sweep.job)
        ended = [steps[run_id] for run_id in tuning.run_ids if run_id in record.results]
        left += sum(max(0, whole - steps[run_id]) for run_id in tuning.run_ids if run_id not in record.results)
        left += fmean(ended or [whole]) * (run_count(tuning.sweep) - len(tuning.run_ids))  # trials are dropped early
    return left


def seconds_left(
    project: Project, request: StartCampaign, record: CampaignRecord, steps: Mapping[str, int]
) -> int | None:
    """Goes by the campaign's pace so far, which includes starts and parallel runs. `steps` has each run's step."""
    used = 60 * record.minutes_used
    limit = max(0.0, 60 * request.max_minutes - used) if request.max_minutes else None
    if request.auto and limit is not None:
        return round(limit)
    done = sum(steps.values()) - record.steps_before
    if done <= 0 or not used or not (left := _steps_left(project, request, record, steps)):
        return None
    return round(min(left * used / done, float("inf") if limit is None else limit))
