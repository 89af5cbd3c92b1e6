"""Working out a run's state: from its record where that is complete, and otherwise from files and processes."""

from mlagents_mcp.base.codes import Phase
from mlagents_mcp.host.processes import start_time
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.output import TrainerOutput
from mlagents_mcp.runs.store.records import Attempt, Outcome, RunRecord, Waiting
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.by_hand import infer_state
from mlagents_mcp.runs.view.console import console_of
from mlagents_mcp.runs.view.outcome import outcome_of
from mlagents_mcp.trainer.results import newest_launch


def current_state(
    store: RunStore, record: RunRecord | None, process_table: ProcessTable
) -> tuple[State, RunRecord | None, TrainerOutput]:
    """Returns the state, and the record and files that it rests on. The record may be newer than the one passed in."""
    output = TrainerOutput(store, record)
    state = _recorded_state(store, record, output, process_table)
    if state and state.live:
        return state, record, output
    # The supervisor may have recorded the end and exited between our read of the record and our poll.
    if state and record and not _is_settled(record) and (again := store.read()) != record:
        return current_state(store, again, ProcessTable())
    if trainer := process_table.trainer_by_hand(output):
        writing = newest_launch(store.files.path) >= start_time(trainer) - 2
        return State("training" if writing else "starting", pid=trainer.pid, inferred=True), record, output
    return state if state and not output.trained_by_hand_since else infer_state(output), record, output


def _is_settled(record: RunRecord) -> bool:
    last = record.attempts[-1] if record.attempts else record.waiting
    return last is None or last.outcome is not None


def _recorded_state(
    store: RunStore, record: RunRecord | None, output: TrainerOutput, process_table: ProcessTable
) -> State | None:
    if record is None or not record.attempts:
        return _waiting_state(record.waiting, record.campaign) if record and record.waiting else None
    attempt = record.attempts[-1]
    if attempt.outcome:
        return ended_state(attempt.outcome)
    executor = executor_for(attempt.settings)
    running = State(_phase(store, attempt), pid=attempt.process.pid if attempt.process else None)
    if attempt.runs_in(store.files.path) and (live := executor.poll(store, attempt, running, process_table)):
        return live
    stop = store.stop_request(attempt)
    if attempt.started_at is None and stop is None and (unstarted := executor.why_unstarted(store, attempt)):
        return unstarted
    return ended_state(outcome_of(output, attempt, console_of(store, attempt), None, stop))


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


def _phase(store: RunStore, attempt: Attempt) -> Phase:
    console = console_of(store, attempt)
    if console.ending or (console.behaviors and store.files.attempt(attempt.number).interrupt_sent.exists()):
        return "saving"
    if console.listening:
        return "waiting_for_play"
    return "training" if console.behaviors or console.summaries else "starting"
