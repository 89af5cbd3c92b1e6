"""Stopping a run, and making sure that one has ended before its folder is touched."""

import time
from pathlib import Path

import psutil

from mlagents_mcp.errors import Failure
from mlagents_mcp.host import processes, slurm
from mlagents_mcp.host.files import modified
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.records import load
from mlagents_mcp.runs.diagnosis.health import examine
from mlagents_mcp.runs.executors import dispatch
from mlagents_mcp.runs.launch import resume_backup
from mlagents_mcp.runs.processes import ProcessTable, same_folder
from mlagents_mcp.runs.store.records import Outcome, SlurmJob, StopRequest
from mlagents_mcp.runs.supervisor.graceful_stop import GracefulStop
from mlagents_mcp.runs.view.outcome import judge
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.console import Console

_LONGEST_SAVE_SECONDS = 1800.0
_NODE_REACTION_SECONDS = 20.0  # a network file system may hide the request from the node for a while


def refuse_if_live(project: Project, folder: Path, queued_in: str | None = None) -> None:
    process_table = ProcessTable()
    if folder.is_dir():
        run = Run(project, folder, process_table)
        own_place = queued_in and run.record and run.record.campaign == queued_in and run.state.phase == "queued"
        live = run.state.live and not (own_place and run.attempt is None)
        recorded = run.record is not None
    else:
        live, recorded = process_table.trainer_by_hand(folder) is not None, False
    if not recorded:  # deleted by hand; its supervisor is about to notice, and to save the model there
        live |= any(mark.role == "supervisor" and same_folder(mark.folder, folder) for _, mark in process_table.marked)
    if live:
        raise Failure(
            "run_is_live", f"Run {folder.name!r} is running.", "Let it end, or stop and save it with stop_training."
        )


def record_vanished(project: Project, folder: Path) -> None:
    """Does the last work of a supervisor that was killed: above all, it puts back weights that a resume kept."""
    attempt = Run(project, folder).attempt
    if attempt is None or (attempt.outcome and not Run(project, folder).files.attempt(attempt.number).kept.exists()):
        return
    with project.lock(f"run {folder.name}"):
        run = Run(project, folder)
        attempt, state = run.attempt, run.state
        if attempt is None or run.record is None or state.end_reason is None:
            return
        if same_folder(attempt.folder, folder):
            processes.kill_with_marker(attempt.marker("trainer"))
        outcome = attempt.outcome or judge(run.files, attempt, run.console, None, None)
        outcome.end_reason, outcome.detail, outcome.findings = state.end_reason, state.detail, list(state.findings)
        outcome.health = examine(run)[0]
        outcome.undone = resume_backup.settle(run.files, attempt, run.console)
        outcome.saved = {} if outcome.undone else outcome.saved
        attempt.outcome = outcome
        run.record.save(run.files.record)


def ask_to_stop(run: Run, request: StopRequest) -> None:
    """Returns at once. Asking again does no harm, and replaces a supervisor that has died meanwhile."""
    attempt, own = run.attempt, run.attempt_files
    if attempt is None or own is None:
        _leave_the_queue(run, request)
        return
    if not own.stop_request.exists():
        try:
            request.save(own.stop_request)
        except OSError:
            own.ballast.unlink(missing_ok=True)
            request.save(own.stop_request)
    if job := load(SlurmJob, own.job):
        unheard = time.time() - modified(own.stop_request) > _NODE_REACTION_SECONDS and run.state.phase != "saving"
        if (attempt.supervisor is None or unheard) and not own.cancelled.exists():
            slurm.cancel(job.job_id)
            own.cancelled.touch()
    elif attempt.supervisor and attempt.supervisor.is_local and not attempt.supervisor.find():
        with run.project.lock(f"run {run.id}"):
            if not processes.with_marker(attempt.marker("supervisor")):
                dispatch.start_supervisor(run.project, run.files, attempt)
                time.sleep(0.1)  # until it bears its mark


def _leave_the_queue(run: Run, request: StopRequest) -> None:
    with run.project.lock(f"run {run.id}"):
        record = Run(run.project, run.files.path).record
        if record and record.waiting and not record.attempts and not record.waiting.outcome:
            record.waiting.outcome = Outcome(end_reason=request.reason, ended_at=time.time(), detail=request.detail)
            record.save(run.files.record)


def stop(project: Project, run_id: str, timeout: float, progress: Progress) -> tuple[Run, dict[str, int]]:
    """Gives the ended run, and the step of each model that the stop saved."""
    run = Run.named(project, run_id)
    if not run.state.live:
        fix = "Nothing needs stopping. cleanup_processes ends anything that it left behind."
        raise Failure("not_running", f"Run {run_id!r} is not running: it is {run.state.status}.", fix)
    if run.state.inferred:
        return _stop_by_hand(run, timeout, progress)
    for _ in progress.polling(timeout + _LONGEST_SAVE_SECONDS):
        run = Run.named(project, run_id)
        if not run.state.live:
            record_vanished(project, run.files.path)
            run = Run.named(project, run_id)
            return run, (run.attempt.outcome.saved if run.attempt and run.attempt.outcome else {})
        progress.report(f"Stopping {run_id}: {run.state.phase}")
        ask_to_stop(run, StopRequest(reason="requested", timeout=timeout))
    fix = "The request stands, and the run ends when it is seen. get_run_status shows when."
    raise Failure("timeout", f"Run {run_id!r} has not ended yet. {run.state.detail}", fix)


def _stop_by_hand(run: Run, timeout: float, progress: Progress) -> tuple[Run, dict[str, int]]:
    trainer: psutil.Process | None = run.process_table.trainer_by_hand(run.files.path)
    if trainer is None:
        raise Failure(
            "not_ours", f"Run {run.id!r} is trained on another machine.", "Press Ctrl-C once in its terminal."
        )
    began = max(map(modified, map(run.files.final_model, run.behaviors)), default=0.0)
    family = processes.process_tree(trainer)
    with run.project.lock(f"run {run.id}"):  # two stops at once must not mean two interrupts
        stopping = GracefulStop(run.files, timeout)
        progress.report(f"Stopping {run.id}")
        # Not to be cancelled: nobody else would end its players.
        for _ in Progress().polling(timeout + _LONGEST_SAVE_SECONDS):
            if not processes.is_running(trainer) or stopping.is_overdue(trainer, Console()):
                break
        processes.kill({*family, *processes.process_tree(trainer)})
    ended = Run(run.project, run.files.path)
    finals = (
        ended.checkpoints(name).final for name in ended.behaviors if modified(ended.files.final_model(name)) > began
    )
    return ended, {final.behavior: final.step for final in finals if final}
