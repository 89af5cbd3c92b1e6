"""A run's state: from its record where that is complete, and from evidence where it is not."""

import time
from dataclasses import replace
from pathlib import Path

from mlagents_mcp.findings import Finding
from mlagents_mcp.host import slurm
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.records import load
from mlagents_mcp.runs.processes import ProcessTable, same_folder
from mlagents_mcp.runs.status import Phase, State
from mlagents_mcp.runs.store.records import (
    Attempt,
    Heartbeat,
    Outcome,
    RunFiles,
    RunRecord,
    SlurmJob,
    StopRequest,
    Waiting,
    read_record,
)
from mlagents_mcp.runs.view.outcome import infer, judge
from mlagents_mcp.trainer.console import Console, console_reader
from mlagents_mcp.trainer.results import newest_launch

_FAR_PULSE_SECONDS = 180.0  # a network file system may show another machine's writes a minute late

_UNSUPERVISED = (
    "Its supervisor has gone, so max_minutes, stop_when and max_resumes no longer apply. stop_training still saves."
)


def console_of(files: RunFiles, attempt: Attempt) -> Console:
    return console_reader(files.attempt(attempt.number).console, attempt.token).read()


def current_state(
    folder: Path | str, record: RunRecord | None, process_table: ProcessTable
) -> tuple[State, RunRecord | None]:
    """Also gives the record that the state rests on, which may be newer than the one passed in."""
    state = _recorded_state(folder, record, process_table)
    if state and not state.live and record and not _is_settled(record):
        # The supervisor may have written its last word and left between our reading and our looking.
        again = read_record(folder)
        if again != record:
            return current_state(folder, again, ProcessTable())
    if state and state.live:
        return state, record
    if trainer := process_table.trainer_by_hand(folder):
        writing = newest_launch(folder) >= trainer.create_time() - 2
        return State("training" if writing else "starting", pid=trainer.pid, inferred=True), record
    if state and record and not _trained_by_hand_since(folder, record):
        return state, record
    return infer(RunFiles(Path(folder))), record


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


def _recorded_state(folder: Path | str, record: RunRecord | None, process_table: ProcessTable) -> State | None:
    if record is None or not record.attempts:
        return _waiting_state(record.waiting, record.campaign) if record and record.waiting else None
    attempt = record.attempts[-1]
    if attempt.outcome:
        return ended_state(attempt.outcome)
    files = RunFiles(Path(folder))
    own = files.attempt(attempt.number)
    if same_folder(folder, attempt.folder) and (live := _live_state(files, attempt, process_table)):
        return live
    stop = load(StopRequest, own.stop_request)
    if attempt.started_at is None and stop is None and (unstarted := _never_started(files, attempt)):
        return unstarted
    return ended_state(judge(files, attempt, console_of(files, attempt), None, stop))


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


def _never_started(files: RunFiles, attempt: Attempt) -> State | None:
    own = files.attempt(attempt.number)
    if said := last_lines(own.supervisor_log, 600)[0]:
        fix = "Mend the `setup` lines." if attempt.settings.slurm else "Launch it again, and report this if it recurs."
        finding = Finding("trainer_crashed", "error", "It ended before the trainer started.", "\n".join(said), fix)
        return State(end_reason="error", findings=(finding,))
    return State(end_reason="interrupted", detail="Its job was cancelled in the queue.") if own.job.exists() else None


def _live_state(files: RunFiles, attempt: Attempt, process_table: ProcessTable) -> State | None:
    own = files.attempt(attempt.number)
    running = State(_phase(files, attempt), pid=attempt.process.pid if attempt.process else None)
    if attempt.settings.slurm and (job := load(SlurmJob, own.job)):
        return _in_slurm(job, running)
    owner = attempt.supervisor or attempt.launcher
    if owner and not owner.is_local:
        pulse = load(Heartbeat, own.pulse)
        fresh = time.time() - (pulse.at if pulse else attempt.created_at) < _FAR_PULSE_SECONDS
        return replace(running, detail=f"It runs on {owner.host}.") if fresh else None
    if process_table.supervised(attempt):
        return running
    if trainer := process_table.trainer(attempt, own.config):
        return replace(running, pid=trainer.pid, detail=_UNSUPERVISED)
    return None


def _in_slurm(submitted: SlurmJob, running: State) -> State | None:
    queue = slurm.queue()
    name = f"Slurm job {submitted.job_id}"
    unstarted = replace(running, phase="queued") if running.pid is None else running
    if queue.jobs is None:
        return replace(unstarted, detail=f"Slurm cannot be reached, so this is the last that is known of {name}.")
    job = queue.jobs.get(submitted.job_id)
    if job is None:
        too_new = queue.asked_at < submitted.submitted_at
        return replace(unstarted, detail=f"{name} was just submitted.") if too_new else None
    if job.state == "PENDING" and running.pid is None:
        return replace(unstarted, detail=f"{name} is pending: {job.reason}.")
    return replace(running, detail=f"{name} on {job.node}." if job.node else f"{name}.")


def _phase(files: RunFiles, attempt: Attempt) -> Phase:
    console = console_of(files, attempt)
    if console.ending or (console.behaviors and files.attempt(attempt.number).interrupt_sent.exists()):
        return "saving"
    if console.listening:
        return "waiting_for_play"
    return "training" if console.behaviors or console.summaries else "starting"
