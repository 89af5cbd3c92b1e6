"""Measures this machine's cores, memory and disk space."""

import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import psutil

from mlagents_mcp.host import processes

GIB = 2**30

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR")


@dataclass(frozen=True)
class Machine:
    """The cores that we may use, and the memory and disk space in bytes."""

    cores: int
    memory_total: int
    memory_free: int
    disk_free: int
    sleeps_on_battery: bool = False


def disk_free(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def measure(folder: Path) -> Machine:
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    memory = psutil.virtual_memory()
    return Machine(cores, memory.total, memory.available, disk_free(folder), _sleeps_on_battery())


def _sleeps_on_battery() -> bool:
    """Whether this is Windows on battery power, where Modern Standby overrules a request to stay awake."""
    if sys.platform == "win32":
        with suppress(OSError):
            battery = psutil.sensors_battery()
            return battery is not None and battery.power_plugged is False
    return False


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def inherit_display() -> None:
    """Some MCP clients give their servers only a few variables, so we look for the desktop's in our parents."""
    for parent in () if has_display() else psutil.Process().parents():
        with suppress(psutil.Error):
            theirs = parent.environ()
            if theirs.get("DISPLAY") or theirs.get("WAYLAND_DISPLAY"):
                os.environ.update({name: theirs[name] for name in _DISPLAY_VARIABLES if name in theirs})
                return


def unity_editor_runs() -> bool:
    """Guesses from process names. Use it only to word a message, never to act on a process."""
    programs = (line[0] for process in processes.all_processes() if (line := processes.command_line(process)))
    return any(PureWindowsPath(program).name in ("Unity", "Unity.exe") for program in programs)
