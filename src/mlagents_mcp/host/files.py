"""File operations. The writes are atomic, so a kill leaves either the old file or the new one."""

import errno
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
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import platformdirs

from mlagents_mcp.base.errors import trying_to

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


def open_shared(path: Path) -> BinaryIO:
    """Opens a file for reading, and lets others delete it meanwhile.

    On Windows a plain `open` forbids that, and a trainer crashes if it cannot delete its oldest checkpoint.
    """
    if sys.platform != "win32":
        return path.open("rb")
    import msvcrt

    import win32file

    share = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE | win32file.FILE_SHARE_DELETE
    try:
        handle = win32file.CreateFile(str(path), win32file.GENERIC_READ, share, None, win32file.OPEN_EXISTING, 0, None)
    except win32file.error as problem:
        raise OSError(None, problem.strerror, str(path), problem.winerror) from None
    return open(msvcrt.open_osfhandle(handle.Detach(), os.O_RDONLY | os.O_NOINHERIT), "rb")


def read_shared(path: Path) -> bytes:
    with trying_to(f"read {path}"), open_shared(path) as file:
        return file.read()


def temporary_sibling(path: Path) -> Path:
    """Returns an unused name in the same folder, which Unity, TensorBoard and our own listings ignore."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}.tmp")


@contextmanager
def open_atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yields a temporary file that replaces `path` when the block ends. `durable` syncs it to disk first."""
    scratch = temporary_sibling(path)
    with trying_to(f"write {path}"):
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


def copy_atomically(source: Path, target: Path, *, keep_time: bool = True, durable: bool = True) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_shared(source) as original, open_atomically(target, durable=durable) as file:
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


def size_of(path: Path) -> int:
    """Returns the bytes of a file or of all that a folder holds. What is missing counts as none."""
    total = 0
    with suppress(FileNotFoundError):
        for file in files_under(path) if path.is_dir() and not is_link(path) else [path]:
            total += file.lstat().st_size
    return total


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with trying_to(f"read {path}"), open_shared(path) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def cached_sha256(path: Path) -> str:
    """Like `sha256`, for files that are hashed at every look. Any write, even one that keeps the file time, shows."""
    found = path.stat()
    return _sha256_of_version(path, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))


@lru_cache(maxsize=8192)
def _sha256_of_version(path: Path, _version: tuple[int, ...]) -> str:
    return sha256(path)


def modified(path: Path) -> float:
    """Returns the time of the last write, or 0 if the file is missing."""
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def same_content(a: Path, b: Path) -> bool:
    """Compares two files byte for byte. filecmp is no use here, since it remembers its answers by file time."""
    try:
        with open_shared(a) as first, open_shared(b) as second:
            while (block := first.read(2**16)) == second.read(2**16):
                if not block:
                    return True
    except OSError:
        pass
    return False


def folder_id(path: Path | str) -> str | None:
    """Returns what the file system knows a folder by. It survives a rename, and differs in a copy."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return f"{found.st_dev}:{found.st_ino}" if found.st_ino else None  # some network drives give every file 0


def same_folder(a: Path | str, b: Path | str) -> bool:
    """Whether two paths lead to one folder, through any links, mounts or letter case. Neither has to exist yet."""
    a, b = Path(os.path.realpath(a)), Path(os.path.realpath(b))
    if a == b or (known := folder_id(a)):
        return a == b or known == folder_id(b)
    return a.name == b.name and a.parent != a and same_folder(a.parent, b.parent)


def move_file(source: Path, target: Path) -> None:
    """Moves a file over any that is at `target`. Within one disk this needs no free space."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        retry_while_locked(lambda: os.replace(source, target))
    except OSError as problem:
        if problem.errno != errno.EXDEV:
            raise
        target.symlink_to(os.readlink(source)) if source.is_symlink() else copy_atomically(source, target)
        retry_while_locked(source.unlink)
