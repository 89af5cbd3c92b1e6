"""Ending a trainer without losing its model."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from mlagents_mcp.host import processes, spawn
from mlagents_mcp.host.files import modified
from mlagents_mcp.runs.processes import players_among
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.results import EVENT_FILE, ResultFolder, names_in

_REACTION_SECONDS = 3.0  # the trainer gets this long to react, however short the timeout
_AFTER_SAVE_SECONDS = 15.0  # the trainer waits 10 s for its workers before it writes the lesson and ELO
_MID_SAVE_SECONDS = 120.0  # an ONNX export of a large network writes nothing for a long time
_PLAYER_EXIT_SECONDS = 3.0
_REPEAT_SECONDS = 10.0
_LAST_CHECKPOINTS = 2  # after an interrupt: one that was due anyway, and the final one


def _saving(folder: ResultFolder) -> tuple[float, bool]:
    """When a model or replay buffer was last written, and whether a checkpoint still lacks its model."""
    written, unfinished = 0.0, False
    for behavior in folder.behaviors():
        names = (name for name in names_in(folder.path / behavior) if not EVENT_FILE.match(name))
        paths = [folder.final_model(behavior), *(folder.path / behavior / name for name in names)]
        written = max(written, *map(modified, paths))
        newest = max(folder.numbered(behavior).values(), key=lambda pair: max(map(modified, pair.values())), default={})
        unfinished |= ".pt" in newest and ".onnx" not in newest
    return written, unfinished


class GracefulStop:
    """Interrupts a trainer once, and then waits for as long as it is saving."""

    def __init__(self, folder: ResultFolder, timeout: float, sent_marker: Path | None = None) -> None:
        self._folder = folder
        self._timeout = timeout
        self._marker = sent_marker
        self._began = self._active_at = time.monotonic()
        self._written = _saving(folder)[0]
        self._wrote = False
        self._steps_since: dict[str, set[int]] = {}
        self._sent_at: float | None = None
        # A supervisor that died may or may not have got its interrupt out; the console will show.
        self._not_before = self._began + (_REPEAT_SECONDS if sent_marker and sent_marker.exists() else 0)

    def is_overdue(self, trainer: psutil.Process, console: Console) -> bool:
        """Takes the stop one step further. Returns True when only a kill is left."""
        now = time.monotonic()
        written, unfinished = _saving(self._folder)
        if written != self._written:
            self._written, self._active_at, self._wrote = written, now, True
        if self._sent_at is None:
            # An interrupt during a save, the last one above all, would cut it short.
            if console.ending or (now >= self._not_before and not (unfinished and now - self._began < 10)):
                self._send(trainer, console)
            return False
        if not console.ending and self._trains_on():
            return now > self._sent_at + self._timeout and not unfinished
        all_saved = bool(console.behaviors) and len(console.final_steps) >= len(console.behaviors)
        if all_saved and now - self._active_at > _PLAYER_EXIT_SECONDS:
            end_players(trainer)
        if not all_saved and not console.exceptions and (console.interrupted or (unfinished and self._wrote)):
            grace = _MID_SAVE_SECONDS
        else:
            grace = _AFTER_SAVE_SECONDS if self._wrote or all_saved else _REACTION_SECONDS
        return now > max(self._sent_at + self._timeout, self._active_at + grace)

    def _trains_on(self) -> bool:
        """Whether the trainer ignored the interrupt. Its further checkpoints would otherwise look like a long save."""
        for behavior in self._folder.behaviors():
            self._steps_since.setdefault(behavior, set()).add(max(self._folder.numbered(behavior), default=0))
        return any(len(steps) > 1 + _LAST_CHECKPOINTS for steps in self._steps_since.values())

    def _send(self, trainer: psutil.Process, console: Console) -> None:
        if self._marker:
            with suppress(OSError):
                self._marker.touch()
        if not console.ending:
            spawn.interrupt(trainer)
        self._sent_at = self._active_at = time.monotonic()
        self._wrote = False


def end_players(trainer: psutil.Process) -> None:
    """Kills the players, because one that does not quit keeps the trainer from writing its last files."""
    processes.kill(
        {
            member
            for player in players_among(processes.process_tree(trainer))
            for member in processes.process_tree(player)
        }
    )
