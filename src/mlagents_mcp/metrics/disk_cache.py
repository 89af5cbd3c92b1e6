"""Keeps what was read from large event files, so that another process need not read them again.

An entry is a checksum, a line of JSON, and the columns' bytes. It is only a head start: the reader checks it against
the files as it checks its own memory, and any entry may be deleted at any time.
"""

import hashlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from google_crc32c import value as crc32c

from mlagents_mcp.host.files import cache_dir, write_atomically
from mlagents_mcp.metrics.columns import episode_table, scalar_table
from mlagents_mcp.metrics.event_file import EventFile
from mlagents_mcp.metrics.history import History
from mlagents_mcp.metrics.series import Launch
from mlagents_mcp.metrics.stamp import Stamp

MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 1000

# Part of each entry's name. Raise it when the layout changes, or what is made of a record.
_FORMAT = 1


def load(folder: Path) -> History | None:
    entry = _entry(folder)
    try:
        with entry.open("rb") as file:
            checksum, body = file.read(4), file.read()
    except OSError:
        return None
    if not body or checksum != _checksum(body):
        return None
    with suppress(OSError):
        os.utime(entry)  # Eviction goes by last use.
    return _decode(body)


def save(folder: Path, history: History) -> None:
    entry, body = _entry(folder), _encode(history)
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(entry, _checksum(body) + body, durable=False)
        _evict(entry.parent)


def _entry(folder: Path) -> Path:
    name = hashlib.sha256(os.fsencode(f"{_FORMAT} {sys.byteorder} {folder}")).hexdigest()[:32]
    return cache_dir() / "curves" / name


def _checksum(body: bytes) -> bytes:
    return int(crc32c(body)).to_bytes(4, "little")


def _encode(history: History) -> bytes:
    tables = history.tables()
    header = {
        "files": [vars(file) for file in history.files],
        "launches": history.launches,
        "launch_file": history.launch_file,
        "scalars": [tag.hex() for tag in history.scalars],
        "episodes": [tag.hex() for tag in history.episodes],
        "rows": [len(table[0]) for table in tables],
    }
    return b"".join([json.dumps(header).encode(), b"\n", *(column for table in tables for column in table)])


def _decode(body: bytes) -> History:
    at = body.index(b"\n") + 1
    header = json.loads(body[:at])
    history = History(
        files=[EventFile(**file | {"stamp": file["stamp"] and Stamp(*file["stamp"])}) for file in header["files"]],
        launches=[Launch(*launch) for launch in header["launches"]],
        launch_file=header["launch_file"],
        scalars={bytes.fromhex(tag): scalar_table() for tag in header["scalars"]},
        episodes={bytes.fromhex(tag): episode_table() for tag in header["episodes"]},
    )
    for table, rows in zip(history.tables(), header["rows"], strict=True):
        for column in table:
            start, at = at, at + rows * column.itemsize
            column.frombytes(memoryview(body)[start:at])
    return history


def _evict(cache: Path) -> None:
    with os.scandir(cache) as listing:
        entries = sorted(listing, key=lambda entry: entry.stat().st_mtime_ns, reverse=True)
    total = 0
    for place, entry in enumerate(entries):
        total += entry.stat().st_size
        if total > MAX_BYTES or place >= MAX_ENTRIES:
            with suppress(OSError):
                os.unlink(entry.path)
