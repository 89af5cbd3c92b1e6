"""Starting, continuing and stopping a campaign."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mlagents_mcp.base.codes import EndReason
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import auto, auto_planning, planning, sweep_planning
from mlagents_mcp.campaigns.auto_game import choose_game
from mlagents_mcp.campaigns.campaign import LOCK, Campaign, all_campaigns
from mlagents_mcp.campaigns.editor import settings_of_jobs
from mlagents_mcp.campaigns.records import (
    AnyStage,
    AutoPlan,
    CampaignEnd,
    CampaignPlan,
    CampaignRecord,
    EditorSeen,
    ExplainStage,
    MeasureStage,
    ShipStage,
    SweepStage,
    stages_of,
)
from mlagents_mcp.campaigns.request import Job, StartCampaign
from mlagents_mcp.campaigns.ship_planning import check_ship
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.campaigns.stages.ship import last_runs
from mlagents_mcp.campaigns.status import CAMPAIGN_STOP, is_unfinished, job_status
from mlagents_mcp.evaluation.jobs import builds_being_played
from mlagents_mcp.game.editor import NotYet, connected
from mlagents_mcp.game.relay import Relay, RelaySettings
from mlagents_mcp.host import processes
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.models.lookup import source_run
from mlagents_mcp.project.settings import Project, check_name
from mlagents_mcp.runs.control.stop import ask_to_stop
from mlagents_mcp.runs.game import game_in
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.guards import despite_damage
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document
from mlagents_mcp.trainer.locate import find_trainer
from mlagents_mcp.unity.bridge import press_play

_DRIVER_SECONDS = 120.0
_STOP_SECONDS = 1800.0
_ADJUSTABLE = {"max_parallel", "max_minutes", "min_free_gb"}
_CUT_OFF: tuple[EndReason, ...] = ("requested", "interrupted", "lost", "disk_full")


class Checked(NamedTuple):
    """What the checks of a new campaign have found, and what is to be stored with it."""

    findings: list[Finding]
    base_config: str | None = None
    auto: AutoPlan | None = None
    editor: RelaySettings | None = None


@contextmanager
def checking(project: Project, request: StartCampaign, seconds: float, progress: Progress) -> Iterator[Checked]:
    """The Editor stays connected until the block has started the campaign. `seconds` limits the wait for Unity."""
    _refuse_existing(Campaign(project, check_name(request.name, "a campaign's name")))
    if not (wanted := request.auto):
        yield _check_plan(project, request, progress)
        return
    auto_planning.refuse_what_it_plans_itself(project, request)
    find_trainer(project)  # before the user waits for a build
    deadline = time.monotonic() + seconds
    config = document.read(project.config_file(wanted.config_path), saved=True).data if wanted.config_path else {}
    game = choose_game(project, wanted, config, seconds, progress)
    if game.env_path:
        yield Checked(*auto_planning.check_auto(project, request, wanted, game, progress))
        return
    editor = RelaySettings.for_config(config or {"environment_parameters": wanted.teaching.easiest}, game_in(config))
    try:
        with connected(project, editor, deadline - time.monotonic(), progress, game.why) as relayed:
            yield Checked(*auto_planning.check_auto(relayed, request, wanted, game, progress), editor)
    except NotYet as waiting:
        waiting.findings[:0] = game.findings
        raise


def _check_plan(project: Project, request: StartCampaign, progress: Progress) -> Checked:
    if not (request.jobs or request.sweep):
        raise planning.invalid("A campaign needs jobs, a sweep or auto.", "Give auto, or one or both of the others.")
    tuning = sweep_planning.check_sweep(project, request, request.sweep, progress) if request.sweep else None
    findings = [*(tuning.findings if tuning else ()), *planning.check_jobs(project, request, progress)]
    editor, about_editor = settings_of_jobs(project, request)
    if request.ship:
        check_ship(project, request, request.ship, progress)
    return Checked(worst_first([*findings, *about_editor]), tuning.source.text if tuning else None, editor=editor)


def _refuse_existing(campaign: Campaign) -> None:
    if campaign.plan_file.exists():
        fix = "Give its name alone to continue it, or choose another name."
        raise Failure("campaign_exists", f"There is already a campaign {campaign.name!r}.", fix)


def start(project: Project, request: StartCampaign, checked: Checked, scratch: MeasureStage | None = None) -> bool:
    """Stores a checked campaign and starts its driver. Returns whether that will outlive the caller's client."""
    campaign = Campaign(project, request.name)
    stages: list[AnyStage] = [scratch] if scratch else stages_of(request)
    if checked.auto and request.max_minutes:
        stages = [auto.first_stage(checked.auto, project.shorten(campaign.base_config), request.max_minutes)]
    seed = request.sweep.job.seed if request.sweep and request.sweep.job.seed >= 0 else secrets.randbelow(2**30)
    arguments = request.model_dump(mode="json", exclude_unset=True, exclude={"dry_run"})
    plan = CampaignPlan(
        created_at=time.time(),
        seed=seed,
        arguments=arguments,
        auto=checked.auto,
        editor=checked.editor,
        is_scratch=bool(scratch),
    )
    # One lock for all campaigns, held until the driver has taken the jobs' run ids.
    with project.lock(LOCK):
        _refuse_existing(campaign)
        for job in request.jobs or []:
            planning.refuse_used(project, job.run_id)
        _take_editor(campaign, plan)
        (project.stored("campaigns") / request.name).mkdir(exist_ok=True)
        if checked.base_config:
            write_atomically(campaign.base_config, checked.base_config.encode())
        CampaignRecord(stages=stages, beat_at=time.time()).save(campaign.record_file)
        plan.save(campaign.plan_file)
        return _start_driver(campaign)


def resume(campaign: Campaign, request: StartCampaign) -> bool:
    """Starts a driver unless one is at work. Returns whether it will outlive the caller's client."""
    changes = request.model_dump(include=_ADJUSTABLE, exclude_none=True)
    if request.executor or request.slurm or request.ship:
        raise planning.invalid(
            "A campaign cannot change where it runs, or what it ships.", "Give its name alone, or start another."
        )
    with campaign.project.lock(LOCK):
        plan = campaign.plan()
        record = campaign.read()
        if campaign.is_driven(record):
            if changes:
                message = f"Campaign {campaign.name!r} is running."
                raise Failure("run_is_live", message, "stop_campaign before changing its limits.")
            return True
        if _is_done(campaign, plan, record):
            return True
        _take_editor(campaign, plan)
        before = plan.request.max_minutes
        plan.arguments |= changes
        plan.save(campaign.plan_file)
        _reopen(campaign, plan, record)
        if before and request.max_minutes:
            for stage in record.stages:
                stage.until = stage.until and stage.until * request.max_minutes / before
        record.save(campaign.record_file)
        campaign.stop_file.unlink(missing_ok=True)
        return _start_driver(campaign)


def _take_editor(campaign: Campaign, plan: CampaignPlan) -> None:
    """Before the driver starts, so that the user may press Play as soon as the call has returned."""
    if plan.editor and Relay(campaign.project).start(plan.editor, campaign.name):
        press_play(campaign.project.root)


def _stages_to_reopen(plan: CampaignPlan, record: CampaignRecord) -> list[AnyStage]:
    """An auto campaign has built on its earlier stages, so it takes up only the one that it had got to."""
    last_with_runs = max(
        number for number, stage in enumerate(record.stages) if not isinstance(stage, ShipStage | ExplainStage)
    )
    return record.stages[last_with_runs if plan.auto else 0 :]


def _to_try_again(campaign: Campaign, plan: CampaignPlan, record: CampaignRecord) -> Iterator[str]:
    """Yields the jobs that get another look. Their runs may have been mended, or pruned to start anew."""
    for stage in _stages_to_reopen(plan, record):
        for run_id in record.results.keys() & stage.run_ids:
            result = record.results[run_id]
            if isinstance(stage, MeasureStage):
                if not fastest(stage.trials):
                    yield run_id
            elif not result.succeeded:
                # A trial that failed by itself has told its sweep enough, even if its run has been pruned since.
                is_settled = isinstance(stage, SweepStage) and result.end_reason not in _CUT_OFF
                if not is_settled or (campaign.project.results / run_id).is_dir():
                    yield run_id


def _is_done(campaign: Campaign, plan: CampaignPlan, record: CampaignRecord) -> bool:
    """Whether a new driver would find nothing to do, and would only overwrite the report and send another notice."""
    if not (record.ending and record.ending.status == "completed") or (record.outcome and not record.outcome.deployed):
        return False
    process_table = ProcessTable()
    for run_id in _to_try_again(campaign, plan, record):
        folder = campaign.project.results / run_id
        run = despite_damage(campaign.project, folder, process_table)
        if not folder.is_dir() or is_unfinished(run) or run.state.end_reason != record.results[run_id].end_reason:
            return False
    return True


def _reopen(campaign: Campaign, plan: CampaignPlan, record: CampaignRecord) -> None:
    project = campaign.project
    # An auto campaign has shared out its time, so one that was merely stopped goes on with what it had left.
    gets_new_time = bool(record.ending and not (plan.auto and record.ending.reason == "requested"))
    if gets_new_time:
        runs = (Run(project, project.results / run_id) for run_id in record.run_ids)
        record.steps_before = sum(job_status(run, record.results.get(run.id), None, True).step for run in runs)
        record.minutes_used = 0.0
    for run_id in list(_to_try_again(campaign, plan, record)):
        del record.results[run_id]
    record.stages = [stage for stage in record.stages if not isinstance(stage, ExplainStage)]
    for stage in _stages_to_reopen(plan, record):
        stage.ending = None
        if isinstance(stage, ShipStage) and stage.outcome and not stage.outcome.deployed:
            stage.forget()
            stage.episodes_to_rank = None
    record.ending = None
    record.retries = {}
    record.editor = EditorSeen(pressed_at=record.editor.pressed_at, told=["waiting"])  # the reply asks for Play
    record.doing = ""
    record.beat_at = time.time()


def _start_driver(campaign: Campaign) -> bool:
    before = campaign.read().driver
    task = campaign.task("driver")
    outlives = campaign.start_task("driver")
    for _ in Progress().polling(_DRIVER_SECONDS, 0.1):
        is_alive = task.is_running() or campaign.task("watchdog").is_running()
        if campaign.read().driver != before:
            return outlives
        if not is_alive:
            break
    fix = f"start_campaign(name='{campaign.name}') tries again."
    raise Failure("launch_failed", f"The campaign's driver did not start. {task.last_words}", fix)


def same_night(project: Project, request: StartCampaign, *, any_name: bool) -> Campaign | None:
    """Finds the running campaign that this very request has started."""
    for campaign in all_campaigns(project):
        with suppress(Failure):
            if (any_name or campaign.name == request.name) and campaign.is_driven(campaign.read()):
                plan = campaign.plan()
                if plan.auto and plan.auto.asked == auto_planning.as_asked(request):
                    return campaign
    return None


def wait_for_training(campaign: Campaign, seconds: float, progress: Progress) -> bool:
    """Returns whether an episode has been trained on, or the campaign has ended."""
    project = campaign.project
    for _ in progress.polling(seconds, 0.5):
        record = campaign.read()
        runs = [despite_damage(project, project.results / run_id) for run_id in record.run_ids[-1:]]
        if not campaign.is_driven(record) or len(record.stages) > 1:
            return True
        if any(run.rewards(behavior) for run in runs for behavior in run.behaviors):
            return True
        waiting = record.doing or "Waiting for the game to finish its first episode"
        progress.report(f"Campaign {campaign.name} has started. {waiting}")
    return False


def wait_for_end(campaign: Campaign, seconds: float, progress: Progress) -> None:
    for _ in progress.polling(seconds):
        record = campaign.read()
        if not campaign.is_driven(record):
            return
        stage = record.current.name if record.current else "ending"
        progress.report(f"{campaign.name}: {stage}, runs ended: {len(record.results)}")


def stop(campaign: Campaign, progress: Progress) -> None:
    campaign.stop_file.touch()
    campaign.journal.add("stop_requested", by="user")
    for _ in progress.polling(_STOP_SECONDS):
        progress.report(f"Stopping campaign {campaign.name}: its runs are saving")
        record = campaign.read()
        if campaign.is_driven(record):
            continue
        if record.ending and record.ending.reason != "error":
            return
        # With no driver left, its work falls to us.
        folders = (campaign.project.results / run_id for run_id in record.run_ids)
        runs = [despite_damage(campaign.project, folder) for folder in folders if folder.is_dir()]
        live = [run for run in runs if run.state.live and run.record and run.record.campaign == campaign.name]
        for run in live:
            ask_to_stop(run, CAMPAIGN_STOP)
        if not live:
            with campaign.project.lock(LOCK):
                record = campaign.read()
                if record.ending is None and not campaign.is_driven(record):
                    record.ending = CampaignEnd(status="stopped", reason="requested")
                    record.save(campaign.record_file)
            Relay(campaign.project).end_if_owned_by(campaign.name)
            return


def needed_weights(project: Project) -> dict[Path, str]:
    """Returns the files and runs that a campaign will still start a job from or ship, each with the campaign."""
    needed: dict[Path, str] = {}
    for campaign in all_campaigns(project):
        with suppress(Failure):  # a campaign whose plan cannot be read starts no job
            request = campaign.plan().request
            record = CampaignRecord(stages=stages_of(request))
            with suppress(Failure):
                record = campaign.read()
            if record.ending:
                continue
            for job in [*([request.sweep.job] if request.sweep else []), *(request.jobs or [])]:
                if job.run_id not in record.results:
                    needed |= dict.fromkeys(_weights_for(project, job), campaign.name)
            if request.ship:
                needed |= {project.results / run_id: campaign.name for run_id in last_runs(record)}
    return needed


def builds_in_use(project: Project) -> set[Path]:
    """Returns the builds that a live run, an evaluation or a campaign that has not completed needs."""
    process_table = ProcessTable()
    runs = (despite_damage(project, project.results / run_id, process_table) for run_id in project.run_ids())
    paths = [run.env_path for run in runs if run.state.live]
    paths += [next(iter(processes.command_line(process)), None) for process, _ in process_table.marked]
    paths += builds_being_played(project)  # between two launches, no process shows them
    for campaign in all_campaigns(project):
        with suppress(Failure):
            ending = campaign.read().ending
            if not ending or ending.status != "completed":
                plan = campaign.plan()
                request = plan.request
                users = [request.ship, request.sweep and request.sweep.job, *(request.jobs or [])]
                paths += [plan.auto.job.get("env_path") if plan.auto else None]
                paths += [user.env_path for user in users if user]
    return {project.path(path) for path in paths if path}


def _weights_for(project: Project, job: Job) -> list[Path]:
    if source := planning.source_of(job):
        run = source_run(project, source)
        return [run.files.path if run else project.path(source)]
    with suppress(Failure):  # then the job cannot start anyway
        return list(warm_start.named_in(project, launch.config_of(project, job)[2].data).values())
    return []
