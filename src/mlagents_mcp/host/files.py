"""File operations. The writes are atomic, so a kill leaves either the old file or the new one."""

import hashlib
import json
import os
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import platformdirs

T = TypeVar("T")

# On Windows a reader, an indexer or a virus scanner blocks a rename for as long as it has the file open.
_HELD_OPEN_SECONDS = 3.0 if sys.platform == "win32" else 0.0


def cache_dir() -> Path:
    """Returns the folder for everything that can safely be deleted."""
    return Path(os.environ.get("MLAGENTS_CACHE_DIR") or platformdirs.user_cache_dir("mlagents-mcp", False)).expanduser()


def cache_file(folder: str, key: str, suffix: str = ".json") -> Path:
    """Returns the path of the cache entry for `key`, which may be any text."""
    return cache_dir() / folder / (hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:24] + suffix)


def save_cache(path: Path, value: Any) -> None:
    """Writes a cache entry as JSON. A cache that cannot be written is not an error."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(value).encode(), durable=False)


def retry_while_locked(action: Callable[[], T]) -> T:
    """Calls `action`, retrying for a few seconds on Windows while another program has the file open."""
    deadline = time.monotonic() + _HELD_OPEN_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.02)


def temporary_sibling(path: Path) -> Path:
    """Returns an unused name in the same folder, which Unity, TensorBoard and our own listings ignore."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}.tmp")


@contextmanager
def open_atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yields a temporary file that replaces `path` when the block ends. `durable` syncs it to disk first."""
    scratch = temporary_sibling(path)
    try:
        with scratch.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, scratch)
        retry_while_locked(lambda: os.replace(scratch, path))
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    with open_atomically(path, durable=durable) as file:
        file.write(data)


def copy_atomically(source: Path, target: Path, *, keep_time: bool = True) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, open_atomically(target) as file:
        times = os.fstat(original.fileno())
        shutil.copyfileobj(original, file)
    if keep_time:
        os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))


def is_link(path: Path) -> bool:
    """Returns True for symbolic links and for Windows junctions."""
    try:
        found = path.lstat()
    except OSError:
        return False
    junction = 0xA0000003
    return stat.S_ISLNK(found.st_mode) or getattr(found, "st_reparse_tag", 0) == junction


def subfolders(folder: Path | str) -> list[str]:
    """Returns the paths of the folders in `folder`, except hidden ones, or none if it cannot be listed."""
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.name[0] != "." and entry.is_dir()]
    except OSError:
        return []


def files_under(folder: Path) -> Iterator[Path]:
    """Yields every file and link at any depth, without following links."""
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and not is_link(entry):
            yield from files_under(entry)
        else:
            yield entry


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def modified(path: Path) -> float:
    """Returns the time of the last write, or 0 if the file is missing."""
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0
