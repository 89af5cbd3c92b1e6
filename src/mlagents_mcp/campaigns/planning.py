"""Checking a whole campaign before any of it starts."""

import os
import re
from graphlib import CycleError, TopologicalSorter

from mlagents_mcp.base.errors import Failure, did_you_mean, refuse_on_error
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.checks.network import ADAPTABLE, network_of
from mlagents_mcp.models.lookup import names_a_file, source_run
from mlagents_mcp.models.opponents import opponents_for
from mlagents_mcp.models.starting_weights import starting_weights
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.launch.plan import LaunchPlan
from mlagents_mcp.runs.launch.request import InitFrom, adapt_of
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings


def invalid(message: str, fix: str) -> Failure:
    return Failure("campaign_invalid", message, fix)


def source_of(job: Job) -> str | None:
    """The run or file that a job takes its starting weights from."""
    return job.init_from.run_id if isinstance(job.init_from, InitFrom) else job.init_from


def parents_of(job: Job, job_ids: set[str]) -> list[str]:
    """The jobs that must succeed before this one starts."""
    source = source_of(job)
    return list(dict.fromkeys([*job.after, *([source] if source in job_ids and source else [])]))


def last_jobs(jobs: list[Job]) -> list[Job]:
    """The jobs that no other job waits for."""
    ids = {job.run_id for job in jobs}
    parents = {parent for job in jobs for parent in parents_of(job, ids)}
    return [job for job in jobs if job.run_id not in parents]


def with_campaign_settings(job: Job, request: StartCampaign) -> Job:
    shared = {name: value for name in ("executor", "slurm") if (value := getattr(request, name))}
    return job.model_copy(update={name: value for name, value in shared.items() if getattr(job, name) is None})


def check_job(project: Project, job: Job, progress: Progress, *, weights_exist: bool = True) -> LaunchPlan:
    progress.report(f"Checking {job.run_id}")
    try:
        plan = launch.plan_force(project, job)
        named = [] if job.init_from else warm_start.named_in(project, plan.config.data).values()
        to_come = any(path.is_relative_to(project.results / parent) for path in named for parent in job.after)
        if weights_exist and not to_come:
            plan.findings += warm_start.choose(project, starting_weights(project, job, progress), plan.config.data)[1]
        if weights_exist and not job.after:  # a job that it waits for may be one of its opponents
            opponents_for(project, job, progress)
        launch.check(project, plan, progress)
    except Failure as failure:
        raise Failure(failure.code, f"Job {job.run_id!r}: {failure.message}", failure.fix, **failure.details) from None
    return plan


def ordered(jobs: list[Job]) -> list[Job]:
    """Sorts the jobs so that parents come before their children."""
    by_id = {job.run_id: job for job in jobs}
    sorter = TopologicalSorter({job.run_id: parents_of(job, set(by_id)) for job in jobs})
    try:
        return [by_id[run_id] for run_id in sorter.static_order()]
    except CycleError as cycle:
        raise invalid(
            f"These jobs wait for each other in a cycle: {' > '.join(cycle.args[1])}.",
            "Remove one `after` or init_from.",
        ) from None


def check_jobs(project: Project, request: StartCampaign, progress: Progress) -> list[Finding]:
    jobs = [with_campaign_settings(job, request) for job in request.jobs or []]
    ids = {job.run_id for job in jobs}
    seen = set()
    for number, job in enumerate(jobs, 1):
        if not job.run_id:
            raise invalid(f"Job {number} has no run_id.", "Give each job one.")
        if job.run_id.casefold() in seen:
            raise invalid(f"Two jobs have the run id {job.run_id!r}.", "Give each job its own.")
        seen.add(job.run_id.casefold())
        refuse_used(project, job.run_id)
        if job.tuned and not request.sweep:
            raise invalid(f"Job {job.run_id!r} is tuned, and the campaign has no sweep.", "Add one, or remove `tuned`.")
        if request.sweep and is_trial_id(request.name.casefold(), job.run_id.casefold()):
            raise invalid(f"The sweep names its own runs like {job.run_id!r}.", "Give the job another run id.")
        for parent in set(job.after) - ids:
            message = f"Job {job.run_id!r} comes after {parent!r}, which is not a job of this campaign."
            raise invalid(message, f"{did_you_mean(parent, ids)}A run that has already finished needs no `after`.")
    plans: dict[str, LaunchPlan] = {}
    for job in ordered(jobs):
        source = source_of(job)
        if source and source not in ids and not (names_a_file(project, source) or source_run(project, source)):
            message = f"Job {job.run_id!r} starts from {source!r}, which is no job, run or file."
            raise Failure(
                "init_invalid", message, f"{did_you_mean(source, [*ids, *project.run_ids()])}Correct its init_from."
            )
        plans[job.run_id] = check_job(project, job, progress, weights_exist=source not in ids)
        if source in ids and source:
            _check_inheritance(job, plans[job.run_id], plans[source])
    return worst_first(finding for plan in plans.values() for finding in plan.findings)


def is_trial_id(campaign: str, run_id: str) -> bool:
    """Whether the campaign could give the id to one of its trials."""
    return bool(re.match(rf"{re.escape(campaign)}-(t\d{{3}}|baseline|speed\d)", run_id))


def refuse_used(project: Project, run_id: str) -> None:
    if os.path.lexists(project.run_folder(run_id)):
        raise invalid(
            f"The run id {run_id!r} is already in use, and a campaign replaces nothing.",
            "Choose another, or prune_runs it.",
        )


def _check_inheritance(job: Job, child: LaunchPlan, parent: LaunchPlan) -> None:
    """Refuses a job that its parent's weights will not fit, now and not hours later when the parent is done."""
    free = dict.fromkeys(ADAPTABLE if adapt_of(job.init_from) else ())
    theirs, ours = (
        [
            network_of(behavior_settings(plan.config.data, name)) | free
            for name in behavior_names(plan.config.data) or [""]
        ]
        for plan in (parent, child)
    )
    if not any(network in theirs for network in ours):
        evidence = "; ".join(
            f"{key}: {old} and {new}" for key, (old, new) in values.differences(theirs[0], ours[0]).items()
        )
        message = f"Job {job.run_id!r} has another network than {parent.folder.name!r}, whose weights it starts from."
        fix = f"Give both the same network_settings. With init_from.adapt, {', '.join(ADAPTABLE)} may differ."
        refuse_on_error(
            [Finding("shape_mismatch", "error", message, evidence, fix)],
            job.ignore or (),
        )
