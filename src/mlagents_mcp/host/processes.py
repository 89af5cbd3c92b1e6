"""Identifies processes by pid and start time, or by a marker in their environment, and never by name."""

import os
import socket
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from mlagents_mcp.base.errors import trying_to

HOST = socket.gethostname()
MARKER_VARIABLE = "MLAGENTS_MCP_MARK"

Role = Literal[
    "supervisor",
    "trainer",
    "errand",
    "tensorboard",
    "driver",
    "watchdog",
    "evaluation",
    "report",
    "notice",
    "relay",
    "build",
]

_KILL_SECONDS = 5.0  # a process stuck in a driver call can outlast SIGKILL


@dataclass(frozen=True)
class ProcessId:
    """Identifies one process, even after the system has reused its pid."""

    pid: int
    started: str
    host: str

    @property
    def is_local(self) -> bool:
        # A Mac's host name changes with the network that it joins, and Macs do not share runs as cluster nodes do.
        return self.host == HOST or sys.platform == "darwin"

    def find(self) -> psutil.Process | None:
        """Returns the process if it still runs on this machine and its pid has not been reused."""
        with suppress(psutil.Error, OSError):
            process = psutil.Process(self.pid)
            if self.is_local and _start_of(process) == self.started and is_running(process):
                return process
        return None


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _start_of(process: psutil.Process) -> str:
    if sys.platform == "linux":
        # On Linux psutil derives the start time from the wall clock, so it changes when the clock is set.
        ticks = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return f"{_boot_id()}:{int(ticks)}"
    return f"{start_time(process):.2f}"


def start_time(process: psutil.Process) -> float:
    """Returns what the clock said when the process started."""
    if sys.platform == "darwin":
        # The kernel's value is fixed. psutil's public one moves with every change of the clock since it was imported,
        # so two of our processes would disagree about a third.
        return float(process._proc.create_time(monotonic=True))  # type: ignore[attr-defined]
    return process.create_time()


def identify(pid: int) -> ProcessId | None:
    with suppress(psutil.Error, OSError):
        return ProcessId(pid, _start_of(psutil.Process(pid)), HOST)
    return None


def own_id() -> ProcessId:
    return ProcessId(os.getpid(), _start_of(psutil.Process()), HOST)


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error), trying_to(f"look at process {process.pid}"):
        # Windows has no zombies, and asking it for a status lists every thread of the machine.
        return process.is_running() and (sys.platform == "win32" or process.status() != psutil.STATUS_ZOMBIE)
    return False


def command_line(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error, OSError):
        return process.cmdline()
    return []


def process_tree(process: psutil.Process) -> list[psutil.Process]:
    """Returns the process and its running descendants, parents first."""
    with suppress(psutil.Error), trying_to(f"list the children of process {process.pid}"):
        return [member for member in (process, *process.children(recursive=True)) if is_running(member)]
    return []


def all_processes(*, only_readable: bool = False) -> Iterator[psutil.Process]:
    """`only_readable` may leave out the kernel's and other users', which on Linux are most, and are quick to tell."""
    # psutil.process_iter shares its objects between threads.
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):  # one that Windows will not describe is not ours
            if only_readable and psutil.LINUX:
                os.readlink(f"/proc/{pid}/exe")
            yield psutil.Process(pid)


class Marker(NamedTuple):
    """An environment variable that labels a process as ours.

    All descendants inherit it, so we also recognize orphans and players that run in a session of their own.
    """

    role: Role
    token: str
    folder: str

    def variables(self) -> dict[str, str]:
        return {MARKER_VARIABLE: "|".join(self)}


def marker_of(process: psutil.Process) -> Marker | None:
    with suppress(psutil.Error, OSError, TypeError):
        return Marker._make(process.environ().get(MARKER_VARIABLE, "").split("|", 2))
    return None


def marked() -> list[tuple[psutil.Process, Marker]]:
    """Returns every running process that has a marker, with that marker."""
    return [(process, marker) for process in all_processes() if (marker := marker_of(process)) and is_running(process)]


def with_marker(marker: Marker) -> list[psutil.Process]:
    return [process for process, found in marked() if found == marker]


def kill(processes: Iterable[psutil.Process]) -> dict[int, str]:
    """Kills the processes, and returns the reason for each pid that could not be killed."""
    failures: dict[int, str] = {}
    dying = []
    for process in processes:
        try:
            with trying_to(f"end process {process.pid}"):
                process.kill()
            dying.append(process)
        except psutil.NoSuchProcess:
            continue
        except psutil.Error:
            failures[process.pid] = "Permission denied."
    deadline = time.monotonic() + _KILL_SECONDS
    while (dying := [process for process in dying if is_running(process)]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return failures | {process.pid: "It is still there after being killed." for process in dying}


def kill_with_marker(marker: Marker, others: Iterable[psutil.Process] = ()) -> None:
    """Kills every process that has the marker, and `others` too."""
    kill({*others, *with_marker(marker)})
    kill(with_marker(marker))  # a trainer may have restarted a player between the search and the kill


def cpu_seconds(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        times = process.cpu_times()
        return times.user + times.system
    return 0.0


def memory_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def own_log() -> Path | None:
    """Returns where the file that takes our output is now, even if a folder above it has been renamed."""
    if sys.platform == "win32":  # which renames no folder that holds an open file
        return None
    return next((Path(one.path) for one in psutil.Process().open_files() if one.fd == 1), None)
