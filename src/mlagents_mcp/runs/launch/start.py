"""Starting a run anew or from its checkpoint. All checks come before the first change."""

import hashlib
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure, as_failure, refuse_on_error
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.overrides import check_overrides
from mlagents_mcp.checks.resources import disk_full
from mlagents_mcp.game.relay import Relay
from mlagents_mcp.host import machine, processes
from mlagents_mcp.host.files import copy_atomically, is_link, same_folder
from mlagents_mcp.metrics.goal import as_goal
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.game import game_in
from mlagents_mcp.runs.launch import resume as resuming
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.launch.adapting import sensors_of
from mlagents_mcp.runs.launch.finish import finish_if_vanished, record_failure
from mlagents_mcp.runs.launch.path_lengths import check_path_lengths
from mlagents_mcp.runs.launch.plan import LaunchPlan, new_attempt, resolve, with_overrides
from mlagents_mcp.runs.launch.preflight import Preflight, check_ports, choosing_ports
from mlagents_mcp.runs.launch.request import MAX_ENVS, ForceRequest, InitFrom, ResumeRequest, adapt_of
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.league import Joining, add_members, inherited
from mlagents_mcp.runs.store.records import Adaptation, Attempt, Outcome, RunRecord, read_record
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.guards import refuse_if_game_uses, refuse_if_it_holds_runs, refuse_if_live
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import GameSettings, launch_config
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.settings import behavior_settings

_SUPERVISOR_SECONDS = 60.0
_USUAL_TAKEOVER_SECONDS = 2.0


@dataclass(frozen=True)
class Launched:
    """A launch that has been handed to its supervisor."""

    plan: LaunchPlan
    attempt: Attempt
    outlives_client: bool
    archived: str | None = None


def check(project: Project, plan: LaunchPlan, progress: Progress, *, resumes: bool = False) -> None:
    """Adds the findings to the plan, and refuses it if one is an error."""
    settings, game = plan.settings, plan.settings.game
    refuse_too_many_envs(game)
    executor = executor_for(settings)
    if game.env_path is None and not executor.on_this_machine:
        raise Failure(
            "build_missing", "A job on a cluster cannot use the Editor.", "Give env_path: a Linux server build."
        )
    checks = Preflight(project, game, progress, on_this_machine=executor.on_this_machine)
    checks.trainer(settings.trainer, plan.config)
    checks.config(plan.config)
    checks.build()
    checks.findings += check_path_lengths(project, plan.folder, plan.config.data, resumes=resumes)
    checks.assets(plan.config)
    if (free := machine.disk_free(project.results)) < (needed := project.min_disk_mb * 2**20):
        checks.findings.append(replace(disk_full(free, needed), severity="error"))
    plan.findings = worst_first([*plan.findings, *checks.findings])
    periods = {(agent.behavior_name, agent.decision_period) for agent in checks.agents if agent.decision_period}
    names = [name for name, _ in periods]
    settings.decision_periods = {name: period for name, period in periods if names.count(name) == 1}
    refuse_on_error(plan.findings, settings.ignore)
    executor.check(project, settings, plan.folder.name)


def refuse_too_many_envs(game: GameSettings) -> None:
    if game.num_envs > MAX_ENVS:
        message = f"env_settings.num_envs is {game.num_envs:,}, and the limit is {MAX_ENVS:,}."
        raise Failure("limit_exceeded", message, "Lower it. One player for each core is usually fastest.")


def config_of(project: Project, request: ForceRequest) -> tuple[Document, dict[str, Any], Document]:
    """Returns the user's file, the overrides, and the two merged."""
    source = document.read(project.config_file(request.config_path), saved=True)
    overrides = values.expand_dotted(request.overrides or {}, source.data)
    return source, overrides, with_overrides(source, overrides)


def plan_force(project: Project, request: ForceRequest) -> LaunchPlan:
    folder, start = project.run_folder(request.run_id), request.init_from
    if isinstance(start, InitFrom) and start.adapt and start.run_id.casefold() == request.run_id.casefold():
        message = f"The adapted run would replace {start.run_id!r}, which it starts from."
        raise Failure("invalid_argument", message, "Give the new run another run_id.")
    source, overrides, config = config_of(project, request)
    game = game_in(config.data)
    settings = resolve(project, request, config, replace(game, seed=request.seed) if request.seed >= 0 else game, None)
    settings.overrides = overrides
    return LaunchPlan(folder, settings, source, config, list(check_overrides(overrides, source.data)))


def force(
    project: Project,
    request: ForceRequest,
    weights: warm_start.StartingWeights | None,
    progress: Progress,
    campaign: str | None = None,
    opponents: Sequence[Joining] = (),
) -> Launched:
    """Starts a new run. An earlier run with the same id goes to the archive."""
    refuse_if_live(project, project.run_folder(request.run_id), campaign)
    plan = plan_force(project, request)
    sources, findings = warm_start.choose(project, weights, plan.config.data)
    plan.findings += [*findings, *_check_replaced(project, plan.folder)]
    check(project, plan, progress)
    store = RunStore(project, plan.folder)
    with _exclusive(project, plan, campaign):
        queued = store.read() if campaign else None
        if queued and not queued.attempts and not store.files.behaviors():
            attempt = _first_attempt(store, queued, plan, sources, request, opponents)
            return Launched(plan, attempt, _hand_over(store, attempt, None))
        # The new run is built beside the old one first, because that may hold the weights, and the disk may be full.
        staging = project.results / f".{hashlib.sha256(request.run_id.encode()).hexdigest()[:12]}.tmp"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            record = store.new_record(campaign=campaign)
            attempt = _first_attempt(RunStore(project, staging), record, plan, sources, request, opponents)
            archived = archive.replace_run(project, staging, plan.folder, "Replaced by a new run with the same id.")
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return Launched(plan, attempt, _hand_over(store, attempt, archived), archived)


def _check_replaced(project: Project, folder: Path) -> Iterator[Finding]:
    """Refuses to archive other runs or the game's model along with a run, and names files that a person put there."""
    if folder.is_dir() and not is_link(folder):
        refuse_if_it_holds_runs(folder)
        refuse_if_game_uses(project, folder)
        if foreign := [path.relative_to(folder).as_posix() for path in RunFiles(folder).foreign_files()]:
            message = f"The folder of {folder.name!r} holds {len(foreign)} files that are not the trainer's."
            fix = "They go to the archive with the earlier run, and restore_archived brings both back."
            yield Finding("stale_files", "info", message, ", ".join(foreign[:10]), fix)


def _asked_by(campaign: str | None) -> str:
    return f"Its turn came in campaign {campaign!r}." if campaign else "A user asked for it."


def _first_attempt(
    store: RunStore,
    record: RunRecord,
    plan: LaunchPlan,
    sources: dict[str, warm_start.Source],
    request: ForceRequest,
    opponents: Sequence[Joining],
) -> Attempt:
    paths = {}
    for number, (behavior, source) in enumerate(sources.items()):
        # The weights are copied, because keep_checkpoints or a prune may delete them before the trainer connects.
        copy_atomically(source.path, store.files.attempt(1).starting_weights(number))
        paths[behavior] = RunFiles(plan.folder).attempt(1).starting_weights(number)
        parent = source.parent
        if parent.run_id and parent.behavior_name and behavior_settings(plan.config.data, behavior)["self_play"]:
            add_members(
                store.files, inherited(RunFiles(store.project.results / parent.run_id), parent.behavior_name, behavior)
            )
    add_members(store.files, opponents)
    config = launch_config(warm_start.with_init_paths(plan.config.data, paths), plan.settings.game)
    store.write_configs(1, values.dump(config), plan.source.text)
    attempt = new_attempt(plan.folder, 1, plan.settings, resumed=False)
    attempt.loads_weights = bool(paths)
    if adapt := adapt_of(request.init_from):
        asked = {
            paths[behavior].name: {**adapt.model_dump(), "sensors": sensors_of(store.project, source.path)}
            for behavior, source in sources.items()
        }
        store.save_adaptation(1, Adaptation(weights=asked))
        attempt.adapts_weights = True
    record.only_ours = True
    record.goal = as_goal(request.goal)
    record.parents = {behavior: source.parent for behavior, source in sources.items()}
    store.begin_attempt(record, attempt, _asked_by(record.campaign), request.note)
    return attempt


def resume(
    project: Project,
    request: ResumeRequest,
    progress: Progress,
    campaign: str | None = None,
    opponents: Sequence[Joining] = (),
) -> Launched:
    folder = project.existing_run(request.run_id)
    refuse_if_live(project, folder)
    finish_if_vanished(project, folder)
    run = Run(project, folder)
    plan = resuming.plan_resume(run, request)
    check(project, plan, progress, resumes=True)
    with _exclusive(project, plan):
        if read_record(folder) != run.record:
            raise Failure("busy", f"Run {run.id!r} was changed by someone else just now.", "Look at its status first.")
        record = run.record or run.store.new_record(run.uid)
        if run.state.inferred and record.attempts and record.attempts[-1].outcome is None:
            record.attempts[-1].outcome = Outcome(end_reason="lost", ended_at=time.time())
        record.only_ours &= not run.state.inferred
        record.goal = as_goal(request.goal) or record.goal
        add_members(run.files, opponents)
        attempt = resuming.stage(run, record, plan.settings, plan.config.data, plan.source.text, plan.points)
        run.store.begin_attempt(record, attempt, _asked_by(campaign), request.note)
        return Launched(plan, attempt, _hand_over(run.store, attempt, None))


@contextmanager
def _exclusive(project: Project, plan: LaunchPlan, campaign: str | None = None) -> Iterator[None]:
    """Holds the locks that let exactly one of several launches have the run id and the ports."""
    settings = plan.settings

    def refuse_taken_ports() -> None:
        is_ours_to_open = executor_for(settings).on_this_machine and not settings.relayed
        if settings.port_is_fixed and settings.base_port and is_ours_to_open:
            refuse_on_error([*check_ports(settings.base_port, settings.game.num_envs), *plan.findings], settings.ignore)

    if not (settings.game.env_path or settings.relayed):
        Relay(project).give_way()
    with ExitStack() as held:
        if settings.port_is_fixed:
            # This is held until the supervisor has the ports, so the loser of a race is refused with nothing changed.
            held.enter_context(choosing_ports())
        refuse_if_live(project, plan.folder, campaign)
        refuse_taken_ports()
        held.enter_context(RunStore(project, plan.folder).lock())
        refuse_if_live(project, plan.folder, campaign)
        for process, mark in ProcessTable().marked:
            if mark.role == "trainer" and same_folder(mark.folder, plan.folder):
                processes.kill([process])  # players and workers of a launch that was killed
        yield


def _hand_over(store: RunStore, attempt: Attempt, archived: str | None) -> bool:
    """Starts the supervisor, and returns whether it will outlive the caller's client."""
    executor = executor_for(attempt.settings)
    try:
        outlives = executor.submit(store, attempt)
    except (Failure, OSError) as problem:
        failure = as_failure(problem, "Starting the run's supervisor")
        if record := store.read():
            record_failure(store, record, failure)
        failure.details |= {"archived": archived} if archived else {}
        raise failure from None
    # This wait cannot be cancelled, because the locks must be held until the supervisor has its ports.
    began = time.monotonic()
    for _ in Progress().polling(_SUPERVISOR_SECONDS, 0.02) if executor.on_this_machine else ():
        record = store.read()
        if record is None or record.attempts[-1].process or record.attempts[-1].outcome:
            break
        overdue = time.monotonic() - began > _USUAL_TAKEOVER_SECONDS
        if overdue and not processes.with_marker(attempt.marker("supervisor")):
            if store.read() == record:
                record.attempts[-1].launcher = None  # otherwise the run would count as starting while we live
                store.save(record)
            break
    return outlives
