"""Starting a run anew or from its checkpoint. All checks come before the first change."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlagents_mcp.checks.overrides import check_overrides
from mlagents_mcp.checks.resources import disk_full
from mlagents_mcp.errors import Failure, as_failure, refuse_on_error
from mlagents_mcp.findings import Finding, worst_first
from mlagents_mcp.host import machine, processes
from mlagents_mcp.host.files import copy_atomically, retry_while_locked
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.control.stop import record_vanished, refuse_if_live
from mlagents_mcp.runs.executors import dispatch
from mlagents_mcp.runs.launch import resume as resuming
from mlagents_mcp.runs.launch import resume_backup, warm_start
from mlagents_mcp.runs.launch.plan import Plan, game_in, new_attempt, resolve, with_overrides, write_configs
from mlagents_mcp.runs.launch.preflight import Preflight, check_ports, choosing_ports
from mlagents_mcp.runs.launch.request import ForceRequest, ResumeRequest
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.records import Attempt, Outcome, RunFiles, RunRecord, read_record
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.console import Console

_SUPERVISOR_SECONDS = 60.0
_USUAL_TAKEOVER_SECONDS = 2.0


@dataclass(frozen=True)
class Launched:
    plan: Plan
    attempt: Attempt
    outlives_client: bool
    archived: str | None = None


def check(project: Project, plan: Plan, progress: Progress) -> None:
    """Adds the findings to the plan, and refuses it if one is an error."""
    settings, game = plan.settings, plan.settings.game
    if settings.slurm and game.env_path is None:
        raise Failure("build_missing", "A Slurm job cannot use the Editor.", "Give env_path: a Linux server build.")
    checks = Preflight(project, game, progress, on_this_machine=settings.slurm is None)
    checks.trainer(settings.trainer, plan.config)
    checks.config(plan.config)
    checks.build()
    checks.assets(plan.config)
    if (free := machine.disk_free(project.results)) < (needed := project.min_disk_mb * 2**20):
        checks.findings.append(replace(disk_full(free, needed), severity="error"))
    plan.findings = worst_first([*plan.findings, *checks.findings])
    periods = {(agent.behavior_name, agent.decision_period) for agent in checks.agents if agent.decision_period}
    names = [name for name, _ in periods]
    settings.decision_periods = {name: period for name, period in periods if names.count(name) == 1}
    refuse_on_error(plan.findings, settings.ignore)
    if settings.slurm:
        dispatch.check_submission(project, settings, plan.folder.name)


def config_of(project: Project, request: ForceRequest) -> tuple[Document, dict[str, Any], Document]:
    """The user's file, the overrides, and the two together."""
    source = document.read(project.config_file(request.config_path), saved=True)
    overrides = values.expand_dotted(request.overrides or {}, source.data)
    return source, overrides, with_overrides(source, overrides)


def plan_force(project: Project, request: ForceRequest) -> Plan:
    folder = project.run_folder(request.run_id)
    source, overrides, config = config_of(project, request)
    game = game_in(config.data)
    settings = resolve(project, request, config, replace(game, seed=request.seed) if request.seed >= 0 else game, None)
    settings.overrides = overrides
    return Plan(folder, settings, source, config, list(check_overrides(overrides, source.data)))


def force(project: Project, request: ForceRequest, progress: Progress, campaign: str | None = None) -> Launched:
    refuse_if_live(project, project.run_folder(request.run_id), campaign)
    plan = plan_force(project, request)
    sources, findings = warm_start.choose(project, request.init_from, plan.config.data)
    plan.findings += findings
    check(project, plan, progress)
    with _exclusive(project, plan, campaign):
        # Built beside the run first: the weights may lie in the run being replaced, and the disk may refuse.
        staging = RunFiles(project.results / f".{hashlib.sha256(request.run_id.encode()).hexdigest()[:12]}.tmp")
        shutil.rmtree(staging.path, ignore_errors=True)
        try:
            attempt = _stage(staging, plan, sources, request.note, campaign)
            archived = _make_way(project, plan.folder, campaign)
            retry_while_locked(lambda: staging.path.rename(plan.folder))
        finally:
            shutil.rmtree(staging.path, ignore_errors=True)
        return Launched(plan, attempt, _hand_over(project, plan.folder, attempt, archived), archived)


def _stage(
    staging: RunFiles, plan: Plan, sources: dict[str, warm_start.Source], note: str | None, campaign: str | None
) -> Attempt:
    paths = {}
    for number, (behavior, source) in enumerate(sources.items()):
        # A copy, because `keep_checkpoints` or a prune may remove the original before the trainer has connected.
        copy_atomically(source.path, staging.attempt(1).starting_weights(number))
        paths[behavior] = RunFiles(plan.folder).attempt(1).starting_weights(number)
    config = warm_start.with_init_paths(plan.config.data, paths)
    write_configs(staging.attempt(1), config, plan.settings.game, plan.source.text)
    attempt = new_attempt(plan.folder, 1, plan.settings, resumed=False)
    attempt.loads_weights = bool(paths)
    parents = {behavior: source.parent for behavior, source in sources.items()}
    record = RunRecord(created_at=time.time(), note=note, campaign=campaign, parents=parents, attempts=[attempt])
    record.save(staging.record)
    return attempt


def _make_way(project: Project, folder: Path, campaign: str | None) -> str | None:
    if not folder.exists() and not folder.is_symlink():
        return None
    record = read_record(folder) if campaign else None
    if record and not record.attempts and not RunFiles(folder).behaviors():
        shutil.rmtree(folder)  # only the job's place in the queue
        return None
    return archive.put_run(project, folder, "Replaced by a new run with the same id.")


def resume(project: Project, request: ResumeRequest, progress: Progress) -> Launched:
    folder = project.existing_run(request.run_id)
    refuse_if_live(project, folder)
    record_vanished(project, folder)
    run = Run(project, folder)
    plan = resuming.plan_resume(run, request)
    check(project, plan, progress)
    with _exclusive(project, plan):
        if read_record(folder) != run.record:
            raise Failure("busy", f"Run {run.id!r} was changed by someone else just now.", "Look at its status first.")
        record = run.record or RunRecord(created_at=time.time())
        if run.state.inferred and record.attempts and record.attempts[-1].outcome is None:
            record.attempts[-1].outcome = Outcome(end_reason="lost", ended_at=time.time())
        attempt = resuming.stage(run, record, plan.settings, plan.config.data, plan.source.text, plan.points)
        record.attempts.append(attempt)
        record.note = request.note or record.note
        record.save(run.files.record)
        return Launched(plan, attempt, _hand_over(project, folder, attempt, None))


@contextmanager
def _exclusive(project: Project, plan: Plan, campaign: str | None = None) -> Iterator[None]:
    settings = plan.settings

    def refuse_taken_ports() -> None:
        if settings.port_is_fixed and settings.base_port and not settings.slurm:
            refuse_on_error([*check_ports(settings.base_port, settings.game.num_envs), *plan.findings], settings.ignore)

    with ExitStack() as held:
        if settings.port_is_fixed:
            # Until the supervisor has claimed them, so that the loser of a race is refused with nothing changed.
            held.enter_context(choosing_ports())
        refuse_if_live(project, plan.folder, campaign)
        refuse_taken_ports()
        held.enter_context(project.lock(f"run {plan.folder.name}"))
        refuse_if_live(project, plan.folder, campaign)
        for process, mark in ProcessTable().marked:
            if mark.folder == str(plan.folder) and mark.role == "trainer":
                processes.kill([process])  # players and workers of a launch that was killed
        yield


def _hand_over(project: Project, folder: Path, attempt: Attempt, archived: str | None) -> bool:
    files = RunFiles(folder)
    try:
        outlives = dispatch.start_supervisor(project, files, attempt)
    except (Failure, OSError) as problem:
        failure = as_failure(problem)
        _record_failure(files, attempt, failure.as_finding())
        failure.details |= {"archived": archived} if archived else {}
        raise failure from None
    if attempt.settings.slurm is None:
        _await_takeover(files, attempt)
    return outlives


def _await_takeover(files: RunFiles, attempt: Attempt) -> None:
    """Not to be cancelled: the locks must be held until the supervisor has its ports."""
    began = time.monotonic()
    for _ in Progress().polling(_SUPERVISOR_SECONDS, 0.02):
        record = read_record(files.path)
        if record is None or record.attempts[-1].process or record.attempts[-1].outcome:
            return
        if time.monotonic() - began > _USUAL_TAKEOVER_SECONDS and not processes.with_marker(
            attempt.marker("supervisor")
        ):
            if read_record(files.path) == record:
                record.attempts[-1].launcher = None  # or the run would count as starting for as long as we live
                record.save(files.record)
            return


def _record_failure(files: RunFiles, attempt: Attempt, finding: Finding) -> None:
    if record := read_record(files.path):
        undone = resume_backup.settle(files, attempt, Console())
        outcome = Outcome(end_reason="error", ended_at=time.time(), findings=[finding], health="broken", undone=undone)
        record.attempts[-1].outcome = outcome
        record.save(files.record)
