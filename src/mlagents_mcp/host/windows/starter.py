"""A script that starts a process and exits, which hides that process from a client that kills its server's tree.

It also tries to leave every Job Object, the other way in which clients end all that their server started.
It runs in a bare Python, as our child or under WMI, and therefore imports nothing of ours.
"""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

REQUEST = "request.json"
REPLY = "reply.json"

_CREATE_SUSPENDED = 0x4
_CREATE_BREAKAWAY_FROM_JOB = 0x1000000
_CREATE_NO_WINDOW = 0x8000000
_PROCESS_SUSPEND_RESUME = 0x800
_PROCESS_QUERY_INFORMATION = 0x400
_SYNCHRONIZE = 0x100000


class Launch(NamedTuple):
    """A command to start, with its folder, environment and log file."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    log: str


class Reply(NamedTuple):
    """What the starter did. `error` holds the arguments of the OSError that stopped it."""

    parent: int
    started: bool = False
    outside_jobs: bool = False
    error: list[Any] | None = None


def _start(launch: Launch, flags: int = 0) -> "subprocess.Popen[bytes]":
    if sys.platform != "win32":
        raise OSError("This works only on Windows.")
    # While the process holds a handle on us, our pid cannot go to a new child of the server, and so join the trees.
    own_handle = ctypes.WinDLL("kernel32").OpenProcess(_SYNCHRONIZE, True, os.getpid())
    with open(launch.log, "ab") as log:
        return subprocess.Popen(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [own_handle] if own_handle else []}),
            # The console is hidden rather than absent, or the child of a venv's python.exe would open a visible one.
            creationflags=_CREATE_NO_WINDOW | flags,
        )


def _start_outside_jobs(launch: Launch) -> bool:
    """Starts the process only if it ends up in no Job Object at all, and says whether it did."""
    try:
        process = _start(launch, _CREATE_BREAKAWAY_FROM_JOB | _CREATE_SUSPENDED)
    except PermissionError:
        return False
    # Breaking away also succeeds when it leaves only the innermost job, such as that of a venv's python.exe.
    if _resume_if_in_no_job(process.pid):
        return True
    process.kill()
    process.wait()
    return False


def _resume_if_in_no_job(pid: int) -> bool:
    if sys.platform != "win32":
        raise OSError("This works only on Windows.")
    kernel32 = ctypes.WinDLL("kernel32")
    kernel32.OpenProcess.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(kernel32.OpenProcess(_PROCESS_QUERY_INFORMATION | _PROCESS_SUSPEND_RESUME, False, pid))
    try:
        in_job = ctypes.c_int(True)
        kernel32.IsProcessInJob(handle, None, ctypes.byref(in_job))
        return not in_job.value and bool(ctypes.WinDLL("ntdll").NtResumeProcess(handle) >= 0)
    finally:
        kernel32.CloseHandle(handle)


def _carry_out(launch: Launch, only_outside_jobs: bool) -> Reply:
    parent = os.getppid()
    try:
        # WMI has a job too, with a memory quota that training would exceed.
        if _start_outside_jobs(launch):
            return Reply(parent, started=True, outside_jobs=True)
        if not only_outside_jobs:
            _start(launch)
        return Reply(parent, started=not only_outside_jobs)
    except OSError as problem:
        code = getattr(problem, "winerror", None)
        return Reply(parent, error=[problem.errno, problem.strerror, problem.filename, code])


def _serve(folder: Path) -> None:
    """Starts the process that the request file describes, and writes the reply file."""
    # The rename fails if the caller has given up and withdrawn the request.
    taken = (folder / REQUEST).rename(folder / "taken.json")
    launch, only_outside_jobs = json.loads(taken.read_bytes())
    scratch = folder / "reply.tmp"
    scratch.write_text(json.dumps(_carry_out(Launch(*launch), only_outside_jobs)), "ascii")
    scratch.rename(folder / REPLY)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
