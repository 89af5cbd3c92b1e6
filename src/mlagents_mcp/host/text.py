"""Reads the ends of text files that may be gigabytes long."""

import os
import re
from pathlib import Path

MAX_LINE_CHARS = 2000

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def to_lines(data: bytes) -> list[str]:
    """Splits output into lines of bounded length, without line endings, colours or control characters."""
    lines = _CONTROL.sub("", data.decode("utf-8-sig", errors="replace")).split("\n")
    if not lines[-1]:
        lines.pop()
    return [line if len(line) <= MAX_LINE_CHARS else f"{line[:MAX_LINE_CHARS]} [cut]" for line in lines]


def last_lines(path: Path, max_bytes: int) -> tuple[list[str], bool]:
    """Returns the lines in the last `max_bytes` of a file, and whether they are the whole file."""
    try:
        with path.open("rb") as file:
            start = max(0, file.seek(0, os.SEEK_END) - max_bytes)
            file.seek(start)
            lines = to_lines(file.read(max_bytes))
    except OSError:
        return [], True
    return (lines[1:] if start and len(lines) > 1 else lines), not start
