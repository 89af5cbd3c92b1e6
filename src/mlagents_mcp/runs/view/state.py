"""Working out a run's state: from its record where that is complete, and otherwise from files and processes."""

from pathlib import Path

from mlagents_mcp.codes import Phase
from mlagents_mcp.project import Project
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.processes import ProcessTable, same_folder
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import Attempt, Outcome, RunRecord, Waiting, read_record
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.by_hand import infer_state
from mlagents_mcp.runs.view.outcome import outcome_of
from mlagents_mcp.trainer.console import Console, console_reader
from mlagents_mcp.trainer.results import newest_launch


def console_of(files: RunFiles, attempt: Attempt) -> Console:
    return console_reader(files.attempt(attempt.number).console, attempt.token).read()


def current_state(
    project: Project, folder: Path | str, record: RunRecord | None, process_table: ProcessTable
) -> tuple[State, RunRecord | None]:
    """Returns the state and the record that it rests on, which may be newer than the one passed in."""
    state = _recorded_state(project, folder, record, process_table)
    if state and not state.live and record and not _is_settled(record):
        # The supervisor may have recorded the end and exited between our read of the record and our poll.
        again = read_record(folder)
        if again != record:
            return current_state(project, folder, again, ProcessTable())
    if state and state.live:
        return state, record
    if trainer := process_table.trainer_by_hand(folder):
        writing = newest_launch(folder) >= trainer.create_time() - 2
        return State("training" if writing else "starting", pid=trainer.pid, inferred=True), record
    if state and record and not _trained_by_hand_since(folder, record):
        return state, record
    return infer_state(RunFiles(Path(folder))), record


def _is_settled(record: RunRecord) -> bool:
    last = record.attempts[-1] if record.attempts else record.waiting
    return last is None or last.outcome is not None


def _trained_by_hand_since(folder: Path | str, record: RunRecord) -> bool:
    if not record.attempts:
        return newest_launch(folder) > 0
    attempt = record.attempts[-1]
    if attempt.outcome:
        return newest_launch(folder) > attempt.outcome.ended_at
    # Our trainer began its event files before the last line of its console.
    console = RunFiles(Path(folder)).attempt(attempt.number).console
    return newest_launch(folder) > (console.stat().st_mtime if console.exists() else attempt.created_at) + 2


def _recorded_state(
    project: Project, folder: Path | str, record: RunRecord | None, process_table: ProcessTable
) -> State | None:
    if record is None or not record.attempts:
        return _waiting_state(record.waiting, record.campaign) if record and record.waiting else None
    attempt = record.attempts[-1]
    if attempt.outcome:
        return ended_state(attempt.outcome)
    store, executor = RunStore(project, Path(folder)), executor_for(attempt.settings)
    running = State(_phase(store.files, attempt), pid=attempt.process.pid if attempt.process else None)
    if same_folder(folder, attempt.folder) and (live := executor.poll(store, attempt, running, process_table)):
        return live
    stop = store.stop_request(attempt)
    if attempt.started_at is None and stop is None and (unstarted := executor.why_unstarted(store, attempt)):
        return unstarted
    return ended_state(outcome_of(store.files, attempt, console_of(store.files, attempt), None, stop))


def ended_state(outcome: Outcome) -> State:
    return State(
        end_reason=outcome.end_reason,
        return_code=outcome.return_code,
        detail=outcome.detail,
        findings=tuple(outcome.findings),
    )


def _waiting_state(waiting: Waiting, campaign: str | None) -> State:
    if waiting.outcome:
        return ended_state(waiting.outcome)
    if waiting.driver.find() or not waiting.driver.is_local:
        return State("queued", detail=f"It waits for its turn in campaign {campaign!r}.")
    detail = f"It never started, and its campaign's driver has gone. start_campaign(name={campaign!r}) continues it."
    return State(end_reason="interrupted", detail=detail)


def _phase(files: RunFiles, attempt: Attempt) -> Phase:
    console = console_of(files, attempt)
    if console.ending or (console.behaviors and files.attempt(attempt.number).interrupt_sent.exists()):
        return "saving"
    if console.listening:
        return "waiting_for_play"
    return "training" if console.behaviors or console.summaries else "starting"
