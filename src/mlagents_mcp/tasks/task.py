"""Starting, finding, following and ending a process that outlives its caller."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlagents_mcp.base.progress import POLL_SECONDS, Progress
from mlagents_mcp.host import processes, spawn
from mlagents_mcp.host.files import modified, retry_while_locked
from mlagents_mcp.host.processes import Marker, ProcessId
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.records import Record, load_if_sound
from mlagents_mcp.project.settings import Project

_APPEAR_SECONDS = 2.0
_STARTING_SECONDS = 10.0
_LOOKS_WHILE_STARTING = 25  # a count, since a busy machine has few looks in a given time
_REMOTE_SECONDS = 420.0  # a driver on another login node may spend minutes in one launch's checks
_SHORTEST_PATIENCE = 20.0
_LONGEST_LOOK_SECONDS = 10.0


class TaskStatus(Record):
    """Who does a task, and what it is doing now. The file's time says when it last made progress."""

    process: ProcessId | None = None
    message: str = ""


@dataclass(frozen=True)
class Task:
    """Work in a detached process, which any other process can find by its marker."""

    folder: Path
    marker: Marker

    @property
    def log(self) -> Path:
        return self.folder / f"{self.marker.role}.log"

    @property
    def _status_file(self) -> Path:
        return self.folder / f"{self.marker.role}.json"

    @property
    def status(self) -> TaskStatus:
        return load_if_sound(TaskStatus, self._status_file) or TaskStatus()

    @property
    def heard_at(self) -> float:
        return modified(self._status_file)

    @property
    def is_unfinished(self) -> bool:
        """Whether it was started and has not called `finish`, even if it has died."""
        return self._status_file.exists()

    @property
    def last_words(self) -> str:
        return " ".join(last_lines(self.log, 600)[0][-2:])

    def start(self, command: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None) -> bool:
        """Returns whether it will outlive the caller's client."""
        with suppress(OSError):  # on a full disk it is still found by its marker
            TaskStatus().save(self._status_file, durable=False)
        env = {**(env or spawn.inherited_environment()), **self.marker.variables()}
        outlives = spawn.detach(command, cwd, env, self.log)
        for _ in Progress().polling(_APPEAR_SECONDS, 0.02):
            if self.is_running():
                break
        return outlives

    def is_running(self) -> bool:
        worker = self.status.process
        if worker and not worker.is_local:
            return time.time() - self.heard_at < _REMOTE_SECONDS
        # The status may have come along with a copy of the project, so only the marker is proof.
        if (process := worker and worker.find()) and processes.marker_of(process) == self.marker:
            return True
        return bool(self._processes())

    def _processes(self) -> list[psutil.Process]:
        # One that has not written its status yet may be between two programs, and has no variables for that moment.
        is_starting = self.status.process is None and time.time() - self.heard_at < _STARTING_SECONDS
        for _ in range(_LOOKS_WHILE_STARTING if is_starting else 0):
            if found := processes.with_marker(self.marker):
                return found
            time.sleep(0.01)
        return processes.with_marker(self.marker)

    def kill(self) -> bool:
        """Ends it with its children, and returns whether there was anything to end."""
        family = [member for process in self._processes() for member in processes.process_tree(process)]
        processes.kill_with_marker(self.marker, family)
        return bool(family)

    def finish(self) -> None:
        retry_while_locked(lambda: self._status_file.unlink(missing_ok=True))

    @contextmanager
    def working(self) -> Iterator[Progress]:
        """For the task's own process. What it reports becomes its status, a few times a second."""
        saved = TaskStatus(process=processes.own_id())
        news: dict[str, str] = {}
        is_over = threading.Event()

        def keep_writing() -> None:
            while not is_over.wait(POLL_SECONDS):
                with suppress(KeyError, OSError):
                    message = news.pop("message")
                    os.utime(self._status_file)  # which needs no room on the disk
                    if message != saved.message:
                        saved.message = message
                        saved.save(self._status_file, durable=False)

        with suppress(OSError):
            saved.save(self._status_file, durable=False)
        writer = threading.Thread(target=keep_writing, daemon=True)
        writer.start()
        try:
            with spawn.keep_awake():
                yield Progress(lambda message: news.update(message=message))
        finally:
            is_over.set()
            writer.join()


class Silence:
    """Tells when a sign of life has not changed for as long as a run may stall."""

    def __init__(self, project: Project, times: int = 1) -> None:
        self._patience = max(_SHORTEST_PATIENCE, times * 60 * project.stall_minutes)
        self._sign: object = None
        self._seconds = 0.0
        self._looked_at = time.monotonic()

    def is_too_long(self, sign: object) -> bool:
        # After a longer gap the machine has slept, and what we watch has slept too.
        waited = min(time.monotonic() - self._looked_at, _LONGEST_LOOK_SECONDS)
        self._looked_at = time.monotonic()
        self._seconds = self._seconds + waited if sign == self._sign else 0.0
        self._sign = sign
        return self._seconds > self._patience
