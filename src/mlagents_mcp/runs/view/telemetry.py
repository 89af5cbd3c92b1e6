"""What a run's players use and report. Only loopback ports that those players listen on are asked."""

import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

from mlagents_mcp.host import ports, processes
from mlagents_mcp.runs.processes import players_among
from mlagents_mcp.runs.view.run import Run

MAX_BYTES = 64 * 1024
SECONDS = 1.5

_SAMPLE_SECONDS = 0.3
_MOST_PORTS = 8
_LOOPBACK = {
    "127.0.0.1": "127.0.0.1",
    "0.0.0.0": "127.0.0.1",
    "::": "::1",
    "::1": "::1",
    "::ffff:127.0.0.1": "127.0.0.1",
}


@dataclass(frozen=True)
class Player:
    """One running copy of the game, with its use of the machine and the JSON that it serves."""

    pid: int
    cpu_percent: float
    memory_mb: float
    port: int | None
    metrics: Any
    problem: str | None


def _fetch(host: str, port: int) -> Any:
    """Uses http.client, because that follows no redirect and uses no proxy."""
    connection = http.client.HTTPConnection(host, port, timeout=SECONDS)
    connection.connect()
    sock = connection.sock

    def cut() -> None:
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)

    deadline = threading.Timer(SECONDS, cut)  # the socket's own timeout starts anew with each byte
    deadline.start()
    try:
        connection.request("GET", "/metrics")
        with connection.getresponse() as response:
            body = response.read(MAX_BYTES + 1)
    finally:
        deadline.cancel()
        connection.close()
    if response.status != 200:
        raise ValueError(f"it answered {response.status}")
    if len(body) > MAX_BYTES:
        raise ValueError(f"its answer is over {MAX_BYTES // 1024} KB")
    return json.loads(body)


def _sample(player: psutil.Process) -> Player:
    family = processes.process_tree(player)
    before, began = sum(map(processes.cpu_seconds, family)), time.monotonic()
    time.sleep(_SAMPLE_SECONDS)
    cpu = 100 * max(0.0, sum(map(processes.cpu_seconds, family)) - before) / (time.monotonic() - began)
    usage = (player.pid, round(cpu, 1), round(sum(map(processes.memory_bytes, family)) / 2**20, 1))
    sockets = {
        (port, _LOOPBACK[host]) for member in family for host, port in ports.listening(member) if host in _LOOPBACK
    }
    problem = None
    for port, host in sorted(sockets)[:_MOST_PORTS]:
        try:
            return Player(*usage, port, _fetch(host, port), None)
        except (OSError, ValueError, RecursionError, http.client.HTTPException) as error:
            problem = f"Port {port} gave no JSON within {SECONDS} s: {str(error)[:100]}"
    return Player(*usage, None, None, problem)


def sample_players(run: Run) -> list[Player]:
    if run.attempt:
        trainer = run.attempt.process.find() if run.attempt.process else None
    else:
        trainer = run.process_table.trainer_by_hand(run.output)
    players = players_among(processes.process_tree(trainer)) if trainer else []
    with suppress(psutil.Error):  # a launcher and the program that it starts are one player
        players = [player for player in players if player.parent() not in players]
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(_sample, players))
