"""Starts a process outside any Job Object, which clients use to end everything that their server started.

WMI cannot redirect output, so it runs this file as a script to do that. The file therefore imports nothing of ours.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

REQUEST = "request.json"
REPLY = "reply.json"

_CREATE_SUSPENDED = 0x4
_CREATE_BREAKAWAY_FROM_JOB = 0x1000000
_CREATE_NO_WINDOW = 0x8000000
_PROCESS_SUSPEND_RESUME = 0x800
_PROCESS_QUERY_INFORMATION = 0x400


class Launch(NamedTuple):
    """A command to start, with its folder, environment and log file."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    log: str


def start(launch: Launch, flags: int = 0) -> "subprocess.Popen[bytes]":
    with open(launch.log, "ab") as log:
        process = subprocess.Popen(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            # The console is hidden rather than absent, or the child of a venv's python.exe would open a visible one.
            creationflags=_CREATE_NO_WINDOW | flags,
        )
    # Popen warns when it is dropped while its process runs.
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def start_outside_jobs(launch: Launch) -> bool:
    """Starts the process only if it ends up in no Job Object at all, and says whether it did."""
    try:
        process = start(launch, _CREATE_BREAKAWAY_FROM_JOB | _CREATE_SUSPENDED)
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


def _serve(folder: Path) -> None:
    """Runs under WMI: starts the process that the request file describes, and writes the reply file."""
    # The rename fails if the caller has given up and withdrawn the request.
    taken = (folder / REQUEST).rename(folder / "taken.json")
    launch = Launch(**json.loads(taken.read_bytes()))
    outcome = {"started": False, "outside_jobs": False, "parent": os.getppid()}
    try:
        # WMI has a job too, with a memory quota that training would exceed.
        outcome["outside_jobs"] = start_outside_jobs(launch)
        if not outcome["outside_jobs"]:
            start(launch)
        outcome["started"] = True
    finally:
        scratch = folder / "reply.tmp"
        scratch.write_text(json.dumps(outcome), "ascii")
        scratch.rename(folder / REPLY)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
