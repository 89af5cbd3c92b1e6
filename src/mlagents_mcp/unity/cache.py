"""Caches what was read from each file of a project until that file changes."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from mlagents_mcp import __version__
from mlagents_mcp.host.files import cache_file, save_cache
from mlagents_mcp.unity.assets import File
from mlagents_mcp.unity.documents import BrokenAsset

T = TypeVar("T")

# File times can be this coarse, so a file newer than this could change again without its time changing.
_SETTLE_NS = 2 * 10**9


class Cache:
    """The cached results for one Unity project, loaded for one scan."""

    def __init__(self, unity_root: Path) -> None:
        self._path = cache_file("unity", f"{__version__} {unity_root.resolve()}")
        self._started_ns = time.time_ns()
        self._used: dict[str, list[Any]] = {}
        try:
            self._stored: dict[str, list[Any]] = dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            self._stored = {}

    def get(self, read: Callable[[File], T], file: File, also: Sequence[File] = ()) -> T:
        """Returns `read(file)`, from the cache if possible, or raises `BrokenAsset`.

        The result must be plain JSON, and must depend only on `file` and the files in `also`.
        """
        key = f"{read.__name__} {file.path}"
        entry = self._used.get(key)
        if entry is None:
            stamp = self._stamp(file, also)
            entry = self._stored.get(key)
            if entry is None or stamp is None or entry[0] != stamp:
                try:
                    entry = [stamp, read(file), None]
                except BrokenAsset as error:
                    entry = [stamp, None, str(error)]
                except OSError as error:
                    entry = [None, None, f"cannot be opened: {error.strerror}"]
            self._used[key] = entry
        if entry[2]:
            raise BrokenAsset(entry[2])
        return cast(T, entry[1])

    def get_or_none(self, read: Callable[[File], T], file: File | None) -> T | None:
        """Like `get`, but returns None for a file that is missing or broken."""
        with suppress(BrokenAsset):
            return self.get(read, file) if file else None
        return None

    def save(self) -> None:
        """Writes only the entries that this scan used, so that those of deleted files drop out."""
        if self._used != self._stored:
            save_cache(self._path, self._used)

    def _stamp(self, file: File, also: Sequence[File]) -> str | None:
        """Returns a text that changes when the files do, or None if they are too new to be cached."""
        if any(abs(self._started_ns - each.modified_ns) < _SETTLE_NS for each in (file, *also)):
            return None
        stamp = f"{file.size} {file.modified_ns} {file.changed_ns}"
        return f"{stamp} {hashlib.sha256(ascii(also).encode()).hexdigest()[:24]}" if also else stamp
