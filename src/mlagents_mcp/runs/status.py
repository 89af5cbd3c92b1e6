"""The words for a run's state."""

from dataclasses import dataclass
from typing import Literal

from mlagents_mcp.findings import Finding

Status = Literal["running", "completed", "stopped", "failed"]
Phase = Literal["queued", "starting", "waiting_for_play", "training", "saving", "ended"]
EndReason = Literal[
    "max_steps",
    "stop_when",
    "time_limit",
    "requested",
    "interrupted",
    "stopped_early",
    "skipped",
    "disk_full",
    "error",
    "lost",
    "unhealthy",
]


def status_of(reason: EndReason | None) -> Status:
    if reason is None:
        return "running"
    if reason in ("max_steps", "stop_when", "time_limit"):
        return "completed"
    return "failed" if reason in ("error", "lost", "unhealthy") else "stopped"


@dataclass(frozen=True)
class State:
    phase: Phase = "ended"
    end_reason: EndReason | None = None
    pid: int | None = None
    return_code: int | None = None
    inferred: bool = False  # from files and processes, for a trainer that we did not start
    detail: str = ""
    findings: tuple[Finding, ...] = ()

    @property
    def status(self) -> Status:
        return status_of(self.end_reason)

    @property
    def live(self) -> bool:
        return self.end_reason is None
