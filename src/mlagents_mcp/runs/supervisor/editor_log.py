"""Keeping the part of the Unity Editor's log that belongs to a launch."""

from collections import deque
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.runs.store.records import Attempt
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.unity.editor_log import editor_logs, log_sizes

# A script that throws on each frame writes gigabytes, so the copy keeps its start and its end.
_PART_BYTES = 2 * 2**20
_MOST_BYTES = 4 * _PART_BYTES


def _size(path: Path) -> int:
    return log_sizes([path])[path]


class EditorLogCopy:
    """Copies what the Editor logs after it has connected into the attempt's folder.

    The log has no times, holds every earlier press of Play, and is emptied when Unity next starts.
    """

    def __init__(self, store: RunStore, attempt: Attempt) -> None:
        self._store, self._attempt = store, attempt
        self._logs = [] if attempt.settings.game.env_path else editor_logs(store.project.root)
        # We hear of the connection a round late, and an agent may throw on its very first frame.
        self._sizes = deque([log_sizes(self._logs)], maxlen=2)
        self._source: Path | None = None
        self._read_to = 0

    def update(self) -> None:
        if self._attempt.connected_at is None:
            self._sizes.append(log_sizes(self._logs))
        elif source := self._source or self._find_source():
            self._copy_from(source)

    def _find_source(self) -> Path | None:
        for path, size in self._sizes[0].items():
            if _size(path) != size:
                self._source, self._read_to = path, size
                break
        return self._source

    def _copy_from(self, source: Path) -> None:
        if (size := _size(source)) == self._read_to:
            return
        start = self._read_to if size > self._read_to else 0  # it is shorter once Unity has been restarted
        start = max(start, size - _PART_BYTES) if start > self._sizes[0][source] else start
        copy = self._store.files.attempt(self._attempt.number).editor_log
        with suppress(FileNotFoundError), source.open("rb") as log, copy.open("ab") as out:
            log.seek(start)
            self._read_to = start + out.write(log.read(_PART_BYTES))
        if _size(copy) > _MOST_BYTES:
            kept = copy.read_bytes()
            write_atomically(copy, b"\n[cut]\n".join((kept[:_PART_BYTES], kept[-_PART_BYTES:])), durable=False)
