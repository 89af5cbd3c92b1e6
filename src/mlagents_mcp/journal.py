"""An append-only file that says what happened to a run or a campaign, and why."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlagents_mcp.codes import Event


@dataclass(frozen=True)
class Journal:
    """A file with one JSON object on each line, which any number of processes may add to."""

    path: Path

    def add(self, event: Event, reason: str = "", **details: Any) -> None:
        """Never fails, because a full disk or a deleted folder must not hold up the work that it tells of."""
        entry = {"at": round(time.time(), 3), "event": event, "reason": reason, **details}
        with suppress(OSError):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab", buffering=0) as file:
                # The line break comes first, so that a line that a kill cut short does not spoil this one.
                file.write(b"\n" * (file.tell() > 0) + json.dumps(entry, default=str).encode())

    def entries(self, event: Event | None = None) -> list[dict[str, Any]]:
        """Returns the entries, oldest first, without lines that are damaged."""
        found = []
        with suppress(OSError):
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError, RecursionError):
                    found.append(json.loads(line))
        return [entry for entry in found if isinstance(entry, dict) and event in (None, entry.get("event"))]
