"""What was learnt from each file of a project, kept until that file changes."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from mlagents_mcp import __version__
from mlagents_mcp.host.files import cache_dir, write_atomically
from mlagents_mcp.unity.assets import File
from mlagents_mcp.unity.documents import BrokenAsset

T = TypeVar("T")

# File times can be this coarse, so a file this fresh could change again and keep its stamp.
_SETTLE_NS = 2 * 10**9


class Cache:
    def __init__(self, unity_root: Path) -> None:
        name = hashlib.sha256(f"{__version__} {unity_root.resolve()!a}".encode()).hexdigest()[:24]
        self._path = cache_dir() / "unity" / f"{name}.json"
        self._started_ns = time.time_ns()
        self._used: dict[str, list[Any]] = {}
        try:
            self._stored: dict[str, list[Any]] = dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            self._stored = {}

    def get(self, read: Callable[[File], T], file: File, also: Sequence[File] = ()) -> T:
        """`read(file)`, which must be plain JSON and depend only on `file` and `also`. Raises `BrokenAsset`."""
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

    def save(self) -> None:
        """Keeps only what this scan used, so that deleted files drop out."""
        if self._used != self._stored:
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self._path, json.dumps(self._used).encode(), durable=False)

    def _stamp(self, file: File, also: Sequence[File]) -> str | None:
        for each in (file, *also):
            if abs(self._started_ns - each.modified_ns) < _SETTLE_NS:
                return None
        stamp = f"{file.size} {file.modified_ns} {file.changed_ns}"
        return f"{stamp} {hashlib.sha256(ascii(also).encode()).hexdigest()[:24]}" if also else stamp
