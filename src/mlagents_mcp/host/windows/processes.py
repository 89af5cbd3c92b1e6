"""The Windows ways to outlive the MCP client and to stop a trainer with Ctrl-C."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import trying_to
from mlagents_mcp.host.files import retry_while_locked
from mlagents_mcp.host.windows import ctrl_c, session, starter, wmi

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)

# A bare Python starts in well under a second; a virus scanner on a busy machine can make that many times longer.
_SCRIPT_SECONDS = 20.0


def run_hidden(command: Any, timeout: float | None, **options: Any) -> subprocess.CompletedProcess[bytes]:
    """Calls `subprocess.run` with closed input and, on Windows, without opening a console window."""
    with trying_to(f"run {command if isinstance(command, str) else command[0]}"):
        return subprocess.run(command, timeout=timeout, stdin=subprocess.DEVNULL, creationflags=NO_WINDOW, **options)


def spawn_detached(argv: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path) -> bool:
    """Starts a long-lived process exactly once. Returns False if it may end when our client does."""
    launch = starter.Launch(list(argv), os.path.abspath(cwd), dict(env), os.path.abspath(log))
    if (reply := _ask_starter(_run_as_child, launch, only_outside_jobs=True)) and reply.started:
        return reply.outside_jobs
    if (reply := _ask_starter(wmi.create_process, launch)) and not reply.error:
        # The WMI service is outside our client's Job Objects. Wine lacks it, and makes the starter our own child.
        return reply.outside_jobs or reply.parent != os.getpid()
    if (reply := _ask_starter(_run_as_child, launch)) is None:
        raise OSError(f"{starter.__file__} did not run")
    if reply.error:
        raise OSError(*reply.error)
    return reply.outside_jobs


def _run_as_child(command: Sequence[str]) -> bool:
    """Returns once the starter has exited, so that no chain of parents leads from us to what it started."""
    return run_hidden(command, None, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode == 0


def _ask_starter(
    run: Callable[[Sequence[str]], bool], launch: starter.Launch, *, only_outside_jobs: bool = False
) -> starter.Reply | None:
    """Has `run` start the starter, and returns its reply, or None if it never took the request."""
    with tempfile.TemporaryDirectory(prefix="mlagents-mcp-", ignore_cleanup_errors=True) as folder:
        request, reply = Path(folder, starter.REQUEST), Path(folder, starter.REPLY)
        request.write_text(json.dumps([launch, only_outside_jobs]), "ascii")
        # WMI would give python.exe a visible console.
        python = _base_python().with_name("pythonw.exe")
        if not (run([str(python), "-I", "-S", starter.__file__, folder]) and _wait_for_file(reply)):
            try:
                retry_while_locked(request.unlink)
                return None
            except FileNotFoundError:
                # The starter has taken the request, so starting the process in another way could make two.
                if not _wait_for_file(reply):
                    return starter.Reply(parent=os.getpid(), started=True)
        return starter.Reply(*json.loads(retry_while_locked(reply.read_bytes)))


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
    if session.is_ending():  # no new Python can start now, and we have no more use for our console
        return ctrl_c.press_ctrl_c(pid, spared=None)
    command = [_base_python(), "-I", "-S", ctrl_c.__file__, str(pid), str(os.getpid())]
    try:
        sender = run_hidden(command, _SCRIPT_SECONDS, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return sender.returncode == 0
