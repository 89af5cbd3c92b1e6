"""The Windows ways to outlive the MCP client, stop a trainer with Ctrl-C and keep the machine awake."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlagents_mcp.host import windows_ctrl_c, windows_starter, windows_wmi
from mlagents_mcp.host.files import retry_while_locked

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)

# A bare Python starts in well under a second; a virus scanner on a busy machine can make that many times longer.
_SCRIPT_SECONDS = 20.0

_ES_CONTINUOUS = 0x80000000
_ES_SYSTEM_REQUIRED = 0x1


def run_hidden(command: Any, timeout: float | None, **options: Any) -> subprocess.CompletedProcess[bytes]:
    """Calls `subprocess.run` with closed input and, on Windows, without opening a console window."""
    return subprocess.run(command, timeout=timeout, stdin=subprocess.DEVNULL, creationflags=NO_WINDOW, **options)


def spawn_detached(argv: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path) -> bool:
    """Starts a long-lived process exactly once. Returns False if it may end when our client does."""
    launch = windows_starter.Launch(list(argv), os.path.abspath(cwd), dict(env), os.path.abspath(log))
    if windows_starter.start_outside_jobs(launch):
        return True
    outlives = _start_through_wmi(launch)
    if outlives is None:
        windows_starter.start(launch)
    return bool(outlives)


def _start_through_wmi(launch: windows_starter.Launch) -> bool | None:
    """Returns whether the process will outlive the client, or None if it was not started."""
    with tempfile.TemporaryDirectory(prefix="mlagents-mcp-", ignore_cleanup_errors=True) as folder:
        request, reply = Path(folder, windows_starter.REQUEST), Path(folder, windows_starter.REPLY)
        request.write_text(json.dumps(launch._asdict()), "ascii")
        # WMI would give python.exe a visible console.
        python = _base_python().with_name("pythonw.exe")
        if not windows_wmi.create_process([str(python), "-I", "-S", windows_starter.__file__, folder]):
            return None
        if not _wait_for_file(reply):
            try:
                retry_while_locked(request.unlink)
                return None
            except FileNotFoundError:
                # The starter has taken the request, so starting the process here as well could make two.
                if not _wait_for_file(reply):
                    return False
        outcome = json.loads(retry_while_locked(reply.read_bytes))
    if not outcome["started"]:
        return None
    # The WMI service is outside our client's Job Objects. Wine lacks it, and makes the starter our own child.
    return bool(outcome["outside_jobs"] or outcome["parent"] != os.getpid())


def _wait_for_file(path: Path) -> bool:
    deadline = time.monotonic() + _SCRIPT_SECONDS
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return path.exists()


def _base_python() -> Path:
    """Returns the real interpreter. A venv's python.exe only starts that one, inside a Job Object of its own."""
    return Path(getattr(sys, "_base_executable", sys.executable))


def allow_ctrl_c() -> None:
    """Undoes an inherited "ignore Ctrl-C", which children started from now on would inherit in turn."""
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetConsoleCtrlHandler(None, False)


def interrupt(pid: int) -> bool:
    """Sends one Ctrl-C to every process on the console of `pid`. Refuses when that console is also ours."""
    command = [_base_python(), "-I", "-S", windows_ctrl_c.__file__, str(pid), str(os.getpid())]
    try:
        sender = run_hidden(command, _SCRIPT_SECONDS, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return sender.returncode == 0


@contextmanager
def keep_awake() -> Iterator[None]:
    """Prevents idle sleep, but lets the screen turn off. Enter and leave it on the same thread."""
    _set_execution_state(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED)
    try:
        yield
    finally:
        _set_execution_state(_ES_CONTINUOUS)


def _set_execution_state(flags: int) -> None:
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetThreadExecutionState(ctypes.c_uint32(flags))
