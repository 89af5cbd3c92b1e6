"""The supervisor's watch over one trainer process, from its start to its end."""

import subprocess
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

import psutil

from mlagents_mcp.checks.resources import disk_full
from mlagents_mcp.findings import Finding
from mlagents_mcp.host import processes
from mlagents_mcp.progress import POLL_SECONDS
from mlagents_mcp.project import Project
from mlagents_mcp.records import load
from mlagents_mcp.runs.launch import resume_backup
from mlagents_mcp.runs.processes import innermost_trainer, remembered
from mlagents_mcp.runs.store.records import Attempt, RunFiles, StopRequest
from mlagents_mcp.runs.supervisor.graceful_stop import GracefulStop, end_players
from mlagents_mcp.runs.supervisor.heartbeat import HeartbeatWriter
from mlagents_mcp.runs.supervisor.stop_conditions import StopConditions
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.runs.view.state import console_of
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.results import newest_launch

_STEADY_SECONDS = 8.0  # a build whose agents are slow to ask is ready once it has stayed connected this long
_LINGER_SECONDS = 15.0  # after a finished run's save, players get this long to quit by themselves
_SAVE_ROOM = 4  # checkpoints' worth of disk: the numbered pair, checkpoint.pt, the final model and the best pair


class TrainerMonitor:
    def __init__(
        self,
        project: Project,
        files: RunFiles,
        attempt: Attempt,
        save: Callable[[], None],
        signalled: Callable[[], StopRequest | None],
    ) -> None:
        self._project, self._files, self._attempt = project, files, attempt
        self._own = files.attempt(attempt.number)
        self._save, self._signalled = save, signalled
        self._limits = StopConditions(attempt)
        self._stopping: GracefulStop | None = None
        self._saved_at: float | None = None
        self._reviewed: Console | None = None
        self._checkpoint_bytes = 0
        self.pulsing = HeartbeatWriter(self._own.pulse)
        self.stop: StopRequest | None = None
        self.findings: list[Finding] = []

    @property
    def minutes(self) -> float:
        """Of training, in all attempts of this launch."""
        since = self._attempt.connected_at
        return self._attempt.minutes_used + (max(0.0, time.time() - since - self.pulsing.slept) / 60 if since else 0.0)

    def until_end(self, root: psutil.Process, child: subprocess.Popen[bytes] | None) -> int | None:
        """`child` is None for a trainer that an earlier supervisor started, whose exit code is not to be had."""
        self._root = self._trainer = root
        while child.poll() is None if child else processes.is_running(root):
            try:
                if self._must_kill(console_of(self._files, self._attempt)):
                    processes.kill(processes.process_tree(root))
                    break
            except Exception:  # a fault in our judgement must never cost a run
                with suppress(OSError):
                    traceback.print_exc()
                time.sleep(1)
            time.sleep(POLL_SECONDS)
        processes.kill_with_marker(self._attempt.marker("trainer"), remembered(self.pulsing.pulse))
        return child.wait() if child else None

    def _must_kill(self, console: Console) -> bool:
        self._note_progress(console)
        if console.policy_load_errors and "shape_mismatch" not in self._attempt.settings.ignore:
            self.stop = StopRequest(reason="error")
            return True  # with no interrupt: it would save random weights
        beat = self.pulsing.look(self._root, self._trainer)
        self.stop = self.stop or self._reason_to_stop(console, beat)
        if self.stop is None:
            return self._has_lingered(console)
        launched = newest_launch(self._files.path) >= (self._attempt.started_at or 0) - 1
        # With nothing to save, an interrupt only costs ten seconds. A container would outlive a kill, though.
        if self._attempt.settings.trainer.python and not (console.behaviors or launched):
            return True
        if self._stopping is None:
            self._find_trainer()
            self._stopping = GracefulStop(self._files, self.stop.timeout, self._own.interrupt_sent)
        return self._stopping.is_overdue(self._trainer, console)

    def _find_trainer(self) -> None:
        self._trainer = innermost_trainer(processes.process_tree(self._root), self._own.config) or self._root
        self._attempt.process = processes.identify(self._trainer.pid) or self._attempt.process
        self.pulsing.look(self._root, self._trainer, recount=True)

    def _note_progress(self, console: Console) -> None:
        attempt = self._attempt
        if attempt.connected_at is None and (console.connected or console.summaries):
            attempt.connected_at = time.time()
            self._find_trainer()
            self._save()
        if attempt.ready is None and (line := self._ready_line(console)):
            attempt.ready = line
            self._find_trainer()
            self._save()

    def _ready_line(self, console: Console) -> str | None:
        if self._attempt.settings.game.env_path is None:
            return console.listening or console.connected
        if console.exceptions or console.policy_load_errors or console.loading or self._attempt.connected_at is None:
            return None
        accepted = console.behaviors and console.brains <= set(console.behaviors)
        if self._attempt.loads_weights:
            accepted = accepted and bool(console.loaded)
        steady = time.time() - self._attempt.connected_at > _STEADY_SECONDS and not (console.ending or console.restarts)
        return (console.connected or console.tail[-1]) if accepted or console.summaries or steady else None

    def _reason_to_stop(self, console: Console, beat: bool) -> StopRequest | None:
        if asked := load(StopRequest, self._own.stop_request) or self._signalled():
            return asked
        limit = self._attempt.settings.max_minutes
        if limit and self.minutes >= limit and not console.ending:
            return StopRequest(reason="time_limit", detail=f"It has trained for max_minutes, {limit:g}.")
        if not beat or console.ending:
            return None
        if not self._files.record.exists():
            self._files.logs.mkdir(parents=True, exist_ok=True)
            self._save()
            return StopRequest(reason="interrupted", detail="Its folder was deleted or moved while it ran.")
        free = self.pulsing.pulse.disk_free
        needed = self._project.min_disk_mb * 2**20 + _SAVE_ROOM * self._checkpoint_bytes
        if free is not None and free < needed:
            self.findings.append(disk_full(free, needed))
            return StopRequest(reason="disk_full", detail="It was stopped while there was still room to save.")
        return self._review(console)

    def _review(self, console: Console) -> StopRequest | None:
        run = Run(self._project, self._files.path)
        if console is not self._reviewed:
            self._reviewed = console
            if console.summaries and resume_backup.has_loaded(console):
                resume_backup.release(self._files, self._attempt)
            with suppress(OSError):  # the trainer may delete a checkpoint as we copy it
                self._checkpoint_bytes = sum(self._protect_best(run, behavior) for behavior in console.behaviors)
        reached = self._limits.reached(run)
        self.findings += self._limits.findings
        return reached

    @staticmethod
    def _protect_best(run: Run, behavior: str) -> int:
        """Gives the size of a checkpoint."""
        checkpoints = run.checkpoints(behavior)
        checkpoints.protect_best(ended=False)
        return sum(path.stat().st_size for one in checkpoints.listed[-1:] for path in one.files)

    def _has_lingered(self, console: Console) -> bool:
        if not console.behaviors or len(console.final_steps) < len(console.behaviors):
            return False
        self._saved_at = self._saved_at or time.monotonic()
        waited = time.monotonic() - self._saved_at
        if waited > _LINGER_SECONDS:
            end_players(self._trainer)
        if waited > 8 * _LINGER_SECONDS:
            self.stop = StopRequest(reason="error", detail="The trainer saved, and then hung.")
        return self.stop is not None
