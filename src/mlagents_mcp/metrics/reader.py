"""Reads a behavior's curves, going only through the bytes that are new since the last time."""

import os
import threading
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

from mlagents_mcp.metrics.event_file import EventFile, is_event_file, launch_order
from mlagents_mcp.metrics.history import History
from mlagents_mcp.metrics.launch_order import in_training_order
from mlagents_mcp.metrics.series import EMPTY, Curves
from mlagents_mcp.metrics.stamp import Stamp, read_stamp

# About 2.4 million points. The folder read last is kept whatever its size.
MAX_MEMORY_BYTES = 48 * 2**20


def read_curves(behavior_folder: Path) -> Curves:
    """Returns a behavior's curves. It is thread-safe, and reports damage in `problems` instead of raising."""
    path = behavior_folder.absolute()
    try:
        with os.scandir(path) as listing:
            names = [entry.name for entry in listing if is_event_file(entry.name) and entry.is_file()]
    except (FileNotFoundError, NotADirectoryError):
        return EMPTY
    except OSError as error:
        return replace(EMPTY, problems=(f"The folder {path.name} cannot be read: {error.strerror}.",))
    if not names:
        return EMPTY
    folder = _memory.folder(path)
    with folder.lock:
        curves = folder.poll(sorted(names, key=launch_order))
        _memory.record_size(folder)
    return curves


class _Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.Lock()
        self.history: History | None = None
        self.size = 0

    def poll(self, names: list[str]) -> Curves:
        """Reads the files in the order that it last used, and again if their steps then show another order."""
        known = [file.name for file in self.history.files if file.name in names] if self.history else []
        curves = self._read_in_order(tried := list(dict.fromkeys([*known, *names])))
        order = in_training_order(names, curves.launches) if names[1:] else names
        return curves if order == tried else self._read_in_order(order)

    def _read_in_order(self, names: list[str]) -> Curves:
        # `self.history` is cleared during the update, so that an interrupt cannot leave half an update behind.
        history, self.history = self.history or History(), None
        stamps = self._stamps_if_only_added_to(history, names)
        if stamps is None:
            history = History()
            stamps = {}
        for file in history.files[-1:]:
            if file.stamp != stamps[file.name]:
                self._read(history, file, stamps[file.name])
        for name in names[len(history.files) :]:
            history.files.append(EventFile(name))
            self._read(history, history.files[-1], None)
        self.history = history
        return history.curves()

    def _stamps_if_only_added_to(self, history: History, names: list[str]) -> dict[str, Stamp | None] | None:
        """Returns the known files' stamps, or None unless the only changes are new files or a longer last file."""
        if [file.name for file in history.files] != names[: len(history.files)]:
            return None
        stamps = {}
        for file in history.files:
            try:
                stamp, intact = read_stamp(self.path / file.name, file.stamp)
            except OSError:
                stamp, intact = None, file.stamp is None
            if not intact or (stamp != file.stamp and file is not history.files[-1]):
                return None
            stamps[file.name] = stamp
        return stamps

    def _read(self, history: History, file: EventFile, stamp: Stamp | None) -> None:
        # The stamp is taken first, so that a change during the read shows at the next poll.
        try:
            file.stamp = stamp or read_stamp(self.path / file.name, None)[0]
            for records in file.new_records(self.path, file.stamp.size):
                history.add(file, records)
        except OSError as error:
            file.stamp, file.obstacle = None, f"cannot be read: {error.strerror}"


class _Memory:
    """Keeps the most recently read folders in memory. Its lock is never held during a read."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folders: OrderedDict[Path, _Folder] = OrderedDict()
        self._size = 0

    def folder(self, path: Path) -> _Folder:
        with self._lock:
            return self._folders.setdefault(path, _Folder(path))

    def record_size(self, folder: _Folder) -> None:
        """Records the folder's size, and evicts the least recently read folders when over the limit."""
        size = folder.history.bytes_held() if folder.history else 0
        with self._lock:
            if replaced := self._folders.pop(folder.path, None):
                self._size -= replaced.size
            self._folders[folder.path], folder.size = folder, size
            self._size += size
            while self._size > MAX_MEMORY_BYTES and len(self._folders) > 1:
                self._size -= self._folders.popitem(last=False)[1].size


_memory = _Memory()
