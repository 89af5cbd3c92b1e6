"""Caches what was read from large event files, so that another process need not read them again.

An entry is a series of checksummed blocks: a JSON header, then one block per column, so the data is never in memory
twice. The reader checks an entry against the event files, and an entry may be deleted at any time.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from google_crc32c import value as crc32c

from mlagents_mcp.host.files import cache_file, open_atomically
from mlagents_mcp.metrics.columns import episode_table, scalar_table
from mlagents_mcp.metrics.event_file import EventFile
from mlagents_mcp.metrics.history import History
from mlagents_mcp.metrics.series import Launch
from mlagents_mcp.metrics.stamp import Stamp

MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 1000

# This is part of each entry's name. Raise it when the layout changes, or the way that records are interpreted.
_FORMAT = 3


def load(folder: Path) -> History | None:
    entry = _entry(folder)
    try:
        with entry.open("rb") as file:
            history, rows = _from_header(json.loads(_read_block(file)))
            for table, count in zip(history.tables(), rows, strict=True):
                for column in table:
                    column.frombytes(_read_block(file))
                    if len(column) != count:
                        return None
    except (OSError, ValueError):
        return None
    with suppress(OSError):
        os.utime(entry)  # Eviction goes by last use.
    return history


def save(folder: Path, history: History) -> None:
    entry = _entry(folder)
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with open_atomically(entry, durable=False) as file:
            _write_block(file, json.dumps(_header(history)).encode())
            for table in history.tables():
                for column in table:
                    _write_block(file, column.tobytes())
        _evict(entry.parent)


def _entry(folder: Path) -> Path:
    return cache_file("curves", f"{_FORMAT} {sys.byteorder} {folder}", suffix="")


def _write_block(file: BinaryIO, data: bytes) -> None:
    file.write(len(data).to_bytes(4, "little") + crc32c(data).to_bytes(4, "little"))
    file.write(data)


def _read_block(file: BinaryIO) -> bytes:
    length, checksum = (int.from_bytes(file.read(4), "little") for _ in range(2))
    if length > MAX_BYTES or crc32c(data := file.read(length)) != checksum:
        raise ValueError("damaged block")
    return data


def _header(history: History) -> dict[str, Any]:
    return {
        "files": [vars(file) for file in history.files],
        "launches": history.launches,
        "launch_file": history.launch_file,
        "scalars": [tag.hex() for tag in history.scalars],
        "episodes": [tag.hex() for tag in history.episodes],
        "rows": [len(table[0]) for table in history.tables()],
    }


def _from_header(header: dict[str, Any]) -> tuple[History, list[int]]:
    """Returns a history whose tables are still empty, and the number of rows that each should get."""
    history = History(
        files=[EventFile(**file | {"stamp": file["stamp"] and Stamp(*file["stamp"])}) for file in header["files"]],
        launches=[Launch(*launch) for launch in header["launches"]],
        launch_file=header["launch_file"],
        scalars={bytes.fromhex(tag): scalar_table() for tag in header["scalars"]},
        episodes={bytes.fromhex(tag): episode_table() for tag in header["episodes"]},
    )
    return history, header["rows"]


def _evict(cache: Path) -> None:
    with os.scandir(cache) as listing:
        entries = sorted(listing, key=lambda entry: entry.stat().st_mtime_ns, reverse=True)
    total = 0
    for place, entry in enumerate(entries):
        total += entry.stat().st_size
        if total > MAX_BYTES or place >= MAX_ENTRIES:
            with suppress(OSError):
                os.unlink(entry.path)
