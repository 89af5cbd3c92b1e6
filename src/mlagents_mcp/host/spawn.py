"""Starts, detaches and interrupts processes."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from mlagents_mcp.base.errors import trying_to
from mlagents_mcp.host.processes import MARKER_VARIABLE
from mlagents_mcp.host.windows import power, session
from mlagents_mcp.host.windows import processes as windows

# The exit codes of a process ended by SIGINT or SIGTERM: directly, through a shell, and on Windows.
INTERRUPTED_CODES = frozenset({-signal.SIGINT, -signal.SIGTERM, 130, 143, 0xC000013A})


def inherited_environment() -> dict[str, str]:
    """Returns our environment without our marker, for passing on to a child."""
    return {name: value for name, value in os.environ.items() if name != MARKER_VARIABLE}


def own_module(module: str, *args: str) -> list[str]:
    """Returns the command that runs the `main` function of one of our modules."""
    # The working folder is the user's, and must not be able to shadow our imports.
    bootstrap = f"import sys; del sys.path[0]; from {module} import main; main(*sys.argv[1:])"
    return [sys.executable, "-c", bootstrap, *args]


def start(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path, *, pipes: bool = False
) -> subprocess.Popen[bytes]:
    """Starts a child with output to `log`, away from our terminal and its Ctrl-C. With `pipes`, only errors do."""
    with trying_to(f"start {argv[0]}"), log.open("ab") as output:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE if pipes else subprocess.DEVNULL,
            stdout=subprocess.PIPE if pipes else output,
            stderr=output,
            start_new_session=True,
            creationflags=windows.NO_WINDOW,
        )


def detach(argv: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path) -> bool:
    """Starts a process that is meant to outlive us, and says whether it will."""
    if sys.platform == "win32":
        with trying_to(f"start {argv[0]}"):
            return windows.spawn_detached(argv, cwd, env, log)
    # Go through a shell that exits at once, because some clients end a server by killing all its descendants.
    start(["/bin/sh", "-c", '"$@" &', "sh", *argv], cwd, env, log).wait()
    return True


def interrupt(process: psutil.Process) -> None:
    """Sends the process one Ctrl-C."""
    if sys.platform == "win32":
        windows.interrupt(process.pid)
    else:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGINT)


def catch_signals(on_end: Callable[[], None], on_warning: Callable[[], None] | None = None) -> None:
    """Calls `on_end` on SIGINT, SIGTERM or a Windows shutdown, and `on_warning` (or else `on_end`) on SIGUSR1.

    Setting a handler also undoes an inherited "ignore", which our children would otherwise inherit too.
    """
    signal.signal(signal.SIGINT, lambda *_: on_end())
    signal.signal(signal.SIGTERM, lambda *_: on_end())
    if sys.platform == "win32":
        windows.allow_ctrl_c()
        session.catch_end(on_end)
    else:
        signal.signal(signal.SIGUSR1, lambda *_: (on_warning or on_end)())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1})


def ignoring_sigterm(argv: Sequence[str]) -> list[str]:
    """Wraps a command to ignore SIGTERM.

    Slurm sends it to every process of a job, and the trainer would die unsaved.
    """
    return ["/bin/sh", "-c", 'trap "" TERM; exec "$@"', "sh", *argv]


@contextmanager
def keep_awake() -> Iterator[None]:
    """Prevents idle sleep where the system allows that, until this process ends in any way."""
    if sys.platform == "win32":
        with power.keep_awake():
            yield
        return
    pid = str(os.getpid())
    if sys.platform == "darwin":
        argv = ["caffeinate", "-i", "-w", pid]
    else:
        argv = ["systemd-inhibit", "--what=idle", "--who=mlagents-mcp", "--why=Training"]
        argv += ["tail", f"--pid={pid}", "-f", os.devnull]
    if shutil.which(argv[0]):
        holder = start(argv, Path("/"), inherited_environment(), Path(os.devnull))
        threading.Thread(target=holder.wait, daemon=True).start()
    yield
