"""Stopping a run so that it saves its model."""

import time

import psutil

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host import processes
from mlagents_mcp.host.files import modified
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.launch.finish import finish_if_vanished
from mlagents_mcp.runs.store.records import Outcome, StopRequest
from mlagents_mcp.runs.supervisor.graceful_stop import GracefulStop
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.console import Console

_LONGEST_SAVE_SECONDS = 1800.0


def ask_to_stop(run: Run, request: StopRequest) -> None:
    """Returns at once. Asking again does no harm, and replaces a supervisor that has died meanwhile."""
    if run.attempt:
        run.store.request_stop(run.attempt, request)
        executor_for(run.attempt.settings).signal(run.store, run.attempt, run.state.phase)
    else:
        details = request.model_dump(include={"detail", "stopped_by"})
        run.store.end_in_queue(Outcome(end_reason=request.reason, ended_at=time.time(), **details))


def stop_run(project: Project, run_id: str, timeout: float, progress: Progress) -> tuple[Run, dict[str, int]]:
    """Returns the ended run, and the step of each model that the stop saved."""
    run = Run.named(project, run_id)
    if not run.state.live:
        fix = "Nothing needs stopping. cleanup_processes ends anything that it left behind."
        raise Failure("not_running", f"Run {run_id!r} is not running: it is {run.state.status}.", fix)
    if run.state.inferred:
        return _stop_without_supervisor(run, timeout, progress)
    for _ in progress.polling(timeout + _LONGEST_SAVE_SECONDS):
        run = Run.named(project, run_id)
        if not run.state.live:
            finish_if_vanished(project, run.files.path)
            run = Run.named(project, run_id)
            return run, (run.attempt.outcome.saved if run.attempt and run.attempt.outcome else {})
        progress.report(f"Stopping {run_id}: {run.state.phase}")
        ask_to_stop(run, StopRequest(reason="requested", stopped_by="user", timeout=timeout))
    fix = "The request stands, and the run ends when it is seen. get_run_status shows when."
    raise Failure("timeout", f"Run {run_id!r} has not ended yet. {run.state.detail}", fix)


def _stop_without_supervisor(run: Run, timeout: float, progress: Progress) -> tuple[Run, dict[str, int]]:
    trainer: psutil.Process | None = run.process_table.trainer_by_hand(run.output)
    if trainer is None:
        raise Failure(
            "not_ours", f"Run {run.id!r} is trained on another machine.", "Press Ctrl-C once in its terminal."
        )
    before = {name: modified(run.files.final_model(name)) for name in run.behaviors}
    family = processes.process_tree(trainer)
    with run.store.lock():  # two stops at once must not mean two interrupts
        stopping = GracefulStop(run.files, timeout)
        progress.report(f"Stopping {run.id}")
        # This wait cannot be cancelled, because nobody else would end the players.
        for _ in Progress().polling(timeout + _LONGEST_SAVE_SECONDS):
            if not processes.is_running(trainer) or stopping.is_overdue(trainer, Console()):
                break
        processes.kill({*family, *processes.process_tree(trainer)})
    ended = Run(run.project, run.files.path)
    finals = (
        ended.checkpoints(name).final
        for name in ended.behaviors
        if modified(ended.files.final_model(name)) != before.get(name, 0.0)
    )
    return ended, {final.behavior: final.step for final in finals if final}
