"""The last work on an attempt, whether its supervisor does it or a later call finds it left undone."""

from contextlib import suppress
from pathlib import Path

from mlagents_mcp.base.codes import status_of
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import errors
from mlagents_mcp.host import processes
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.launch import resume_backup
from mlagents_mcp.runs.store.records import Outcome, RunRecord
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.console import console_of
from mlagents_mcp.runs.view.outcome import outcome_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.runs.view.state import ended_state
from mlagents_mcp.trainer.results import event_files


def conclude(store: RunStore, record: RunRecord, outcome: Outcome) -> None:
    """Gives the last attempt its outcome, undoes a resume that failed, and protects the best checkpoint."""
    attempt = record.attempts[-1]
    attempt.outcome = outcome
    try:
        misfits = list(resume_backup.check_layers_kept(store.files, attempt))
        if resume_backup.undo_if_failed(store.files, attempt, console_of(store, attempt)):
            outcome.undone, outcome.saved, outcome.findings = True, {}, [*outcome.findings, *misfits[:1]]
            outcome.end_reason = "error" if status_of(outcome.end_reason) == "completed" else outcome.end_reason
            unchanged = "This resume changed nothing: the earlier weights and models are as they were."
            outcome.detail = f"{outcome.detail} {unchanged}".strip()
    finally:
        outcome.event_files = sorted(event_files(store.files.path))
        run = as_ended(store, record)
        with suppress(OSError):
            for behavior in run.behaviors:
                run.checkpoints(behavior).protect_best(ended=True)
        outcome.health, findings = check_health(run)
        outcome.cause = next(iter(errors(findings)), None)


def as_ended(store: RunStore, record: RunRecord) -> Run:
    """The run as it will look once the outcome in `record` has been saved."""
    outcome = record.attempts[-1].outcome
    assert outcome
    return Run(store.project, store.files.path, observed=(ended_state(outcome), record))


def record_failure(store: RunStore, record: RunRecord, failure: Failure) -> None:
    """Ends an attempt whose supervisor could not be started."""
    conclude(store, record, Outcome.of_failure(failure))
    store.end_attempt(record)


def finish_if_vanished(project: Project, folder: Path) -> None:
    """Does the last work of a supervisor that was killed. Above all, it puts back the weights of a failed resume."""
    attempt = (run := Run(project, folder)).attempt
    if attempt is None or (attempt.outcome and not run.files.attempt(attempt.number).backup.exists()):
        return
    with run.store.lock():
        run = Run(project, folder)
        attempt, state = run.attempt, run.state
        if attempt is None or run.record is None or state.end_reason is None:
            return
        if attempt.runs_in(folder):
            processes.kill_with_marker(attempt.marker("trainer"))
        outcome = attempt.outcome or outcome_of(run.output, attempt, run.console, None, None)
        outcome.end_reason, outcome.detail, outcome.findings = state.end_reason, state.detail, list(state.findings)
        conclude(run.store, run.record, outcome)
        run.store.end_attempt(run.record)
