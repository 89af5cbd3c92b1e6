"""One event file: its name, how far it has been read, and the checksummed records in it.

A record is its length, the length's checksum, the data, and the data's checksum.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from google_crc32c import value as crc32c

from mlagents_mcp.metrics.stamp import Stamp

# The trainer's largest records, histograms, are about 10 KB.
MAX_RECORD_BYTES = 4 * 2**20

_CHUNK_BYTES = 2**18
_HEADER = struct.Struct("<QI")
_FRAME_BYTES = _HEADER.size + 4
# A stored checksum is rotated by 15 bits and offset. Shifting two copies side by side is the quickest rotation.
_TWICE, _MASK = 2**32 + 1, 0xA282EAD8
_NAME = re.compile(r"events\.out\.tfevents\.(?P<time>\d+)\.(?P<host>.*?)(?:\.(?P<pid>\d+)\.(?P<serial>\d+))?")


def is_event_file(name: str) -> bool:
    return name.startswith("events.out.tfevents") and not name.endswith(".meta")


def launch_order(name: str) -> tuple[int, int, str]:
    """Returns a sort key from the time in the file's name, which survives copying."""
    parts = _NAME.fullmatch(name)
    return (int(parts["time"]), int(parts["serial"] or 0), name) if parts else (0, 0, name)


def host_and_pid(name: str) -> tuple[str, int | None]:
    parts = _NAME.fullmatch(name)
    return (parts["host"], int(parts["pid"]) if parts["pid"] else None) if parts else ("", None)


def _checksum(data: bytes) -> int:
    crc: int = crc32c(data)
    return (crc * _TWICE >> 15) + _MASK & 0xFFFFFFFF


@lru_cache(maxsize=512)
def _layout(header: bytes) -> struct.Struct | None:
    """Returns the layout of a record with this header, if it is valid. It is cached because headers repeat often."""
    if len(header) < _HEADER.size:
        return None
    length, stored = _HEADER.unpack(header)
    return struct.Struct(f"<12x{length}sI") if length <= MAX_RECORD_BYTES and stored == _checksum(header[:8]) else None


@dataclass
class EventFile:
    """How far one event file has been read, and what damage was found in it."""

    name: str
    stamp: Stamp | None = None
    """The file's stamp when it was last read, or None if it could not be read."""
    offset: int = 0
    corrupt: int = 0
    oversized: int = 0
    obstacle: str = ""
    """Why reading cannot go past `offset`."""

    def problems(self) -> Iterator[str]:
        if self.corrupt:
            yield f"{self.name} has {self.corrupt} corrupt record(s), which were skipped."
        if self.oversized:
            yield f"{self.name} has {self.oversized} record(s) over {MAX_RECORD_BYTES >> 20} MB, which were skipped."
        if self.obstacle:
            yield f"{self.name} {self.obstacle}."

    def new_records(self, folder: Path, size: int) -> Iterator[list[bytes]]:
        """Yields batches of valid records from `offset` to `size`. A half-written one is left for next time."""
        self.obstacle = ""
        wanted = _CHUNK_BYTES
        with (folder / self.name).open("rb") as file:
            while size - self.offset >= _HEADER.size:
                file.seek(self.offset)
                chunk = file.read(min(wanted, size - self.offset))
                records, used = self._split(chunk)
                self.offset += used
                yield records
                if used:
                    wanted = _CHUNK_BYTES
                    continue
                length = self._length_of_next(chunk, size)
                if length is None:
                    return
                if length > MAX_RECORD_BYTES:
                    self.oversized += 1
                    self.offset += length + _FRAME_BYTES
                elif length + _FRAME_BYTES > wanted:
                    wanted = length + _FRAME_BYTES
                else:
                    return  # It shrank while being read, which the next poll notices.

    def _split(self, chunk: bytes) -> tuple[list[bytes], int]:
        """Returns the complete records at the start of `chunk`, and how many bytes they take."""
        records = []
        at, size = 0, len(chunk)
        while layout := _layout(chunk[at : at + 12]):
            end = at + layout.size
            if end > size:
                break
            data, stored = layout.unpack_from(chunk, at)
            # This is `_checksum` inlined, because a call for each record would take a tenth of this loop's time.
            if (crc32c(data) * _TWICE >> 15) + _MASK & 0xFFFFFFFF == stored:
                records.append(data)
            else:
                self.corrupt += 1
            at = end
        return records, at

    def _length_of_next(self, chunk: bytes, size: int) -> int | None:
        """Returns the length of the record that `chunk` begins, if the file holds all of it."""
        if len(chunk) < _HEADER.size:
            return None
        length, checksum = _HEADER.unpack_from(chunk)
        left = size - self.offset
        if checksum != _checksum(chunk[:8]):
            self.obstacle = f"is corrupt at byte {self.offset:,}; the {left:,} bytes from there on cannot be read"
            return None
        if length + _FRAME_BYTES <= left:
            return int(length)
        if length > MAX_RECORD_BYTES:
            self.obstacle = f"ends in a record over {MAX_RECORD_BYTES >> 20} MB, which was skipped"
        return None
