"""What is known of a run at one moment."""

from dataclasses import dataclass

from mlagents_mcp.base.codes import EndReason, Phase, Status, status_of
from mlagents_mcp.base.findings import Finding


@dataclass(frozen=True)
class State:
    """Where a run stands: in which phase it is, or how it ended."""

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
