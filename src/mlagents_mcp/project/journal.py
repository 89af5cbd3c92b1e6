"""An append-only file that says what happened to a run or a campaign, and why."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlagents_mcp.base.codes import Event


@dataclass(frozen=True)
class Journal:
    """A file with one JSON object on each line, which any number of processes may add to."""

    path: Path

    def add(self, event: Event, reason: str = "", **details: Any) -> bool:
        """Returns whether it was written. A full disk must not hold up the work that the entry tells of."""
        entry = {"time": time.strftime("%Y-%m-%d %H:%M:%S"), "event": event, "reason": reason, "at": time.time()}
        with suppress(OSError):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                file.seek(max(0, file.tell() - 1))
                cut_short = file.read(1) not in (b"", b"\n")  # by a kill, and that line must not spoil this one
                file.write(b"\n" * cut_short + json.dumps(entry | details, default=str).encode() + b"\n")
            return True
        return False

    def entries(self, event: Event | None = None) -> list[dict[str, Any]]:
        """Returns the entries, oldest first, without lines that are damaged."""
        found = []
        with suppress(OSError):
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError, RecursionError):
                    found.append(json.loads(line))
        return [entry for entry in found if isinstance(entry, dict) and event in (None, entry.get("event"))]
