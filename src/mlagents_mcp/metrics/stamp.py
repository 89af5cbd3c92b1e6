"""Tells a file that was only appended to from one that was rewritten, at a cost that is the same for any size."""

import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c

_SAMPLES = 8
_SAMPLE_BYTES = 8192


class Stamp(NamedTuple):
    """The size, times and sampled checksum that identify one state of a file."""

    size: int
    inode: int
    modified: int
    changed: int
    fingerprint: int


def read_stamp(path: Path, earlier: Stamp | None) -> tuple[Stamp, bool]:
    """Returns the file's stamp, and whether the file still begins with what it held at `earlier`."""
    # The size must come from the open file, because NFS and Windows folder listings report old sizes.
    with path.open("rb", buffering=0) as file:
        found = os.fstat(file.fileno())
        size = found.st_size
        now = Stamp(size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns, _fingerprint(file, size))
        if earlier is None or size <= earlier.size:
            return now, now == earlier
        return now, now.inode == earlier.inode and _fingerprint(file, earlier.size) == earlier.fingerprint


def _fingerprint(file: BinaryIO, size: int) -> int:
    """Checksums the first `size` bytes. For a large file it reads only both ends and samples between them."""
    if size <= _SAMPLES * _SAMPLE_BYTES:
        spans = [(0, size)]
    else:
        spans = [((size - _SAMPLE_BYTES) * n // (_SAMPLES - 1), _SAMPLE_BYTES) for n in range(_SAMPLES)]
    crc = 0
    for start, length in spans:
        file.seek(start)
        crc = google_crc32c.extend(crc, file.read(length))
    return crc
