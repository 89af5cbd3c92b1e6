"""Measuring, beside the trainer, what a reader elsewhere or later cannot."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from mlagents_mcp.host import machine, processes
from mlagents_mcp.records import load
from mlagents_mcp.runs.processes import players_among
from mlagents_mcp.runs.store.records import Heartbeat

_BEAT_SECONDS = 2.0
_FAMILY_SECONDS = 10.0  # finding descendants reads the whole process table
_SLEEP_SECONDS = 10.0  # we look several times a second, so a gap this long means that nothing ran
_BUSY_SHARE = 0.005
_SLEEPS_KEPT = 50


class HeartbeatWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.pulse = load(Heartbeat, path) or Heartbeat()
        self._looked_at = time.time()
        self._counted_at = 0.0
        self._player_seconds = 0.0
        self._most_workers = 0
        self.slept = 0.0

    def look(self, root: psutil.Process, trainer: psutil.Process, *, recount: bool = False) -> bool:
        """Says whether a pulse was due."""
        now, pulse = time.time(), self.pulse
        if now - self._looked_at > _SLEEP_SECONDS:
            pulse.sleeps = [*pulse.sleeps[-_SLEEPS_KEPT:], (self._looked_at, now)]
            self.slept += now - self._looked_at
        self._looked_at = now
        if abs(now - pulse.at) < _BEAT_SECONDS and not recount:
            return False
        with suppress(OSError, psutil.Error):
            pulse.at = now
            if recount or abs(now - self._counted_at) >= _FAMILY_SECONDS:
                self._count(processes.process_tree(root), trainer, now)
            pulse.disk_free = machine.disk_free(self._path.parent)
            pulse.save(self._path, durable=False)
        return True

    def _count(self, family: list[psutil.Process], trainer: psutil.Process, now: float) -> None:
        pulse = self.pulse
        pulse.family = [known for member in family if (known := processes.identify(member.pid))]
        pulse.peak_memory = max(pulse.peak_memory, sum(map(processes.memory_bytes, family)))
        memory = psutil.virtual_memory()
        pulse.memory_free_share = memory.available / memory.total
        if players := players_among(family):
            seconds = sum(map(processes.cpu_seconds, players))
            worked = abs(seconds - self._player_seconds) > _BUSY_SHARE * (now - self._counted_at)
            if worked or not pulse.players_busy_at:
                pulse.players_busy_at = now
            self._player_seconds = seconds
        self._counted_at = now
        workers = sum(member.ppid() == trainer.pid for member in family)
        self._most_workers = max(self._most_workers, workers)
        # Only once there have been players: before that, the trainer's children are libraries' passing helpers.
        self._most_workers = self._most_workers if pulse.players_busy_at else 0
        pulse.workers_lost = max(0, self._most_workers - workers)
