"""Finds free ports, and reserves them from the moment they are chosen until the trainer ends."""

import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil
from filelock import Timeout

from mlagents_mcp.base.errors import trying_to
from mlagents_mcp.host import processes
from mlagents_mcp.host.locks import lock_for, machine_locks

LAST_PORT = 65535
_SEARCH_SPAN = 2000


def can_bind(port: int) -> bool:
    with trying_to(f"test port {port}"), socket.socket() as probe:
        if sys.platform == "linux":
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # like the trainer, ignore TIME_WAIT
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    # Windows allows binding to loopback even while another program listens on all interfaces.
    return sys.platform != "win32" or holder(port) is None


def _lock_ports(ports: range, held: ExitStack) -> int | None:
    """Locks the ports into `held`. Returns the first that is locked or in use, or None if all are free."""
    for port in ports:
        try:
            held.enter_context(lock_for(machine_locks(), f"port {port}").acquire(timeout=0))
        except Timeout:
            return port
        if not can_bind(port):
            return port
    return None


def first_taken(base: int, count: int) -> int | None:
    """Returns the first of `count` ports from `base` that is reserved or in use."""
    with ExitStack() as held:
        return _lock_ports(range(base, base + count), held)


@contextmanager
def claim(start: int, count: int, *, exact: bool = False) -> Iterator[int | None]:
    """Reserves the first `count` consecutive free ports from `start` on, and yields the lowest, or None."""
    base = start
    while base <= (start if exact else min(start + _SEARCH_SPAN, LAST_PORT - count + 1)):
        with ExitStack() as held:
            taken = _lock_ports(range(base, base + count), held)
            if taken is None:
                yield base
                return
        base = taken + 1
    yield None


def listening(process: psutil.Process) -> list[tuple[str, int]]:
    """Returns the address and port of each socket that the process listens on."""
    with suppress(psutil.Error, OSError):
        sockets = process.net_connections("tcp")
        return [(found.laddr[0], found.laddr[1]) for found in sockets if found.laddr and found.status == "LISTEN"]
    return []


def holder(port: int) -> psutil.Process | None:
    """Returns the process that listens on the port, if it can be found."""
    try:
        with trying_to(f"find the process on port {port}"):
            sockets = psutil.net_connections("tcp")
    except psutil.AccessDenied:  # macOS answers only for one's own processes
        return next((one for one in processes.all_processes() if any(used == port for _, used in listening(one))), None)
    for found in sockets:
        if found.status == "LISTEN" and found.laddr and found.laddr[1] == port and found.pid:
            with suppress(psutil.Error):
                return psutil.Process(found.pid)
    return None
