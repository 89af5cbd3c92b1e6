"""The supervisor's loop, which watches one trainer process from its start to its end."""

import subprocess
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psutil

from mlagents_mcp.base.progress import POLL_SECONDS
from mlagents_mcp.host import processes
from mlagents_mcp.runs.launch import resume_backup
from mlagents_mcp.runs.processes import innermost_trainer, recorded_processes
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.output import TrainerOutput
from mlagents_mcp.runs.store.records import RunRecord, StopRequest
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.supervisor.checkpoint_log import CheckpointLog
from mlagents_mcp.runs.supervisor.editor_log import EditorLogCopy
from mlagents_mcp.runs.supervisor.graceful_stop import GracefulStop, end_players
from mlagents_mcp.runs.supervisor.heartbeat import HeartbeatWriter
from mlagents_mcp.runs.supervisor.moved_folder import FolderTracker
from mlagents_mcp.runs.supervisor.notifier import Notifier
from mlagents_mcp.runs.supervisor.stop_conditions import StopConditions
from mlagents_mcp.runs.view.console import console_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.unity.bridge import press_play

T = TypeVar("T")

_STEADY_SECONDS = 8.0  # a build whose agents are slow to ask is ready once it has stayed connected this long
_LINGER_SECONDS = 15.0  # after a finished run's save, players get this long to quit by themselves
# Each look at the checkpoints reads them all, so a run that keeps thousands is looked at less often.
_SECONDS_PER_CHECKPOINT = 0.02


class TrainerMonitor:
    """Watches a trainer, keeps its best checkpoint safe, and stops it when there is a reason to."""

    def __init__(
        self,
        store: RunStore,
        record: RunRecord,
        folder: FolderTracker,
        signalled: Callable[[], StopRequest | None],
        notifier: Notifier,
    ) -> None:
        self._store, self._record, self._signalled = store, record, signalled
        self._notifier = notifier
        self._folder, self._attempt = folder, record.attempts[-1]
        self._stopping: GracefulStop | None = None
        self._saved_at: float | None = None
        self._review_due = 0.0
        self._faults: set[tuple[str, type]] = set()
        self._checkpoints = CheckpointLog(store, self._attempt)
        self._editor_log = EditorLogCopy(store, self._attempt)
        self.heartbeat = HeartbeatWriter(store, self._attempt)
        self.conditions = StopConditions(store, record, self.heartbeat, folder)
        self.stop: StopRequest | None = None
        self.ignored_interrupt = False

    def save(self) -> None:
        with suppress(OSError):  # on a full disk the run must still be watched
            self._store.save(self._record)

    def _run(self) -> Run:
        """We know that the run is live. Asking the executor could block this loop while a scheduler is slow."""
        return Run(self._store.project, self._store.files.path, observed=(State("training"), self._record))

    def guarded(self, task: Callable[..., T], *arguments: Any) -> T | None:
        """Runs one task. A fault in it must never cost the run, or keep the other tasks from being done."""
        try:
            return task(*arguments)
        except Exception as fault:
            if (kind := (task.__name__, type(fault))) not in self._faults:
                self._faults.add(kind)
                self._store.journal.add("check_failed", repr(fault), check=task.__name__)
                with suppress(OSError):
                    traceback.print_exc()
            return None

    def until_end(self, root: psutil.Process, child: subprocess.Popen[bytes] | None) -> int | None:
        """Returns the exit code. A trainer that an earlier supervisor started is not our `child`, and gives none."""
        self._root = self._trainer = root
        while child.poll() is None if child else processes.is_running(root):
            if why := self._look(self.guarded(console_of, self._store, self._attempt) or Console()):
                self._store.journal.add("killed", why)
                processes.kill(processes.process_tree(root))
                break
            time.sleep(POLL_SECONDS)
        processes.kill_with_marker(self._attempt.marker("trainer"), recorded_processes(self.heartbeat.latest))
        self.guarded(self._folder.follow)
        self.stop = self.stop or self.guarded(self.conditions.folder_gone, self._run())  # it may have died of that
        self.guarded(self._folder.gather)
        self.guarded(self._editor_log.update)
        self.guarded(self._checkpoints.update, self._run())
        return child.wait() if child else None

    def _look(self, console: Console) -> str | None:
        """Does one round of the watch. Returns a reason if the trainer has to be killed."""
        self.guarded(self._folder.follow)
        self.guarded(self._note_progress, console)
        self.guarded(self._editor_log.update)
        if console.not_adapted or (
            console.policy_load_errors and "shape_mismatch" not in self._attempt.settings.ignore
        ):
            self.stop = StopRequest(reason="error")
            return "Its weights did not load, and an interrupt would make it save random ones."
        # The slower checks run once for each heartbeat, or in every round if the heartbeat fails and gives None.
        beat = self.guarded(self.heartbeat.beat, self._root, self._trainer) is not False
        if self.stop is None:
            self.stop = self._reason_to_stop(console, beat)
            if self.stop is None:
                return self.guarded(self._has_hung, console)
            self._store.journal.add("stopping", self.stop.why, end_reason=self.stop.reason)
            self.save()  # brings the record back if the folder was deleted
        return self.guarded(self._advance_stop, console, self.stop)

    def _reason_to_stop(self, console: Console, beat: bool) -> StopRequest | None:
        stop = self.guarded(self._store.stop_request, self._attempt) or self._signalled()
        if stop or console.ending:
            return stop
        if (stop := self.guarded(self.conditions.out_of_time)) or not beat:
            return stop
        run = self._run()
        self.guarded(self._notifier.look, run)
        if time.monotonic() >= self._review_due:
            for task in (self._release_backup, self._protect_best, self._checkpoints.update):
                self.guarded(task, run)
        return next(filter(None, (self.guarded(condition, run) for condition in self.conditions.all)), None)

    def _advance_stop(self, console: Console, stop: StopRequest) -> str | None:
        # Before training begins, a kill is quicker. A wrapper is interrupted anyway, as a container would survive it.
        if self._attempt.settings.trainer.python and not (
            console.behaviors or TrainerOutput(self._store, None).event_files_since(self._attempt)
        ):
            return "It had not begun to train, so there was nothing to save."
        if self._stopping is None:
            self.guarded(self._find_trainer)
            self._stopping = GracefulStop(
                self._folder.written_to, stop.timeout, self._store.files.attempt(self._attempt.number).interrupt_sent
            )
        self.ignored_interrupt = self._stopping.is_overdue(self._trainer, console)
        return "It did not exit after the interrupt." if self.ignored_interrupt else None

    def _find_trainer(self) -> None:
        self._trainer = innermost_trainer(processes.process_tree(self._root), self._attempt) or self._root
        self._attempt.process = processes.identify(self._trainer.pid) or self._attempt.process
        self.save()
        self.heartbeat.beat(self._root, self._trainer, recount=True)

    def _note_progress(self, console: Console) -> None:
        attempt = self._attempt
        if attempt.connected_at is None and (console.connected or console.summaries):
            attempt.connected_at = time.time()
            self._store.journal.add("connected", console.connected or "")
            self._find_trainer()
        if attempt.ready is None and (line := self._ready_line(console)):
            attempt.ready = line
            if console.listening and not (attempt.settings.relayed or attempt.resumes_used):
                threading.Thread(target=press_play, args=(self._store.project.root,), daemon=True).start()
            self._find_trainer()
        self._checkpoints.note_loaded(console)

    def _ready_line(self, console: Console) -> str | None:
        if self._attempt.settings.game.env_path is None:
            return console.listening or console.connected
        if console.exceptions or console.policy_load_errors or console.loading or self._attempt.connected_at is None:
            return None
        set_up = console.behaviors and console.brains <= set(console.behaviors)
        if self._attempt.loads_weights:
            set_up = set_up and bool(console.loaded)
        steady = time.time() - self._attempt.connected_at > _STEADY_SECONDS and not (console.ending or console.restarts)
        return (console.connected or console.tail[-1]) if set_up or console.summaries or steady else None

    def _release_backup(self, run: Run) -> None:
        """The backup can go once training is seen to go on, which the first summary shows."""
        has_summary = any(map(run.first_new_step, run.console.behaviors))
        if has_summary and resume_backup.has_trained_on(run.files, self._attempt, run.console):
            resume_backup.release(run.files, self._attempt)

    def _protect_best(self, run: Run) -> None:
        with suppress(OSError):  # the trainer may delete a checkpoint as we copy it
            every = [run.checkpoints(behavior) for behavior in run.console.behaviors]
            self._review_due = time.monotonic() + _SECONDS_PER_CHECKPOINT * sum(len(one.listed) for one in every)
            for checkpoints in every:
                checkpoints.protect_best(ended=False)
            newest = (path for checkpoints in every for one in checkpoints.listed[-1:] for path in one.files)
            self.conditions.checkpoint_bytes = sum(path.stat().st_size for path in newest)

    def _has_hung(self, console: Console) -> str | None:
        """Handles a trainer that has saved its final models and does not exit."""
        if not console.behaviors or len(console.final_steps) < len(console.behaviors):
            return None
        self._saved_at = self._saved_at or time.monotonic()
        waited = time.monotonic() - self._saved_at
        if waited > _LINGER_SECONDS:
            end_players(self._trainer)
        if waited > 8 * _LINGER_SECONDS:
            self.stop = StopRequest(reason="error", detail="The trainer saved, and then hung.")
        return self.stop.detail if self.stop else None
