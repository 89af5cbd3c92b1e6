"""The table of known causes, in one file for each subject. A pattern covers the wordings of several releases."""

from collections.abc import Mapping
from typing import Any

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes import agents, inputs, machine, packages
from mlagents_mcp.checks.causes.cause import look_up
from mlagents_mcp.checks.causes.fixes import NAN_FIX, NEVER_CONNECTED_FIX, NO_DECISIONS_FIX, REINSTALL

__all__ = ["EXCEPTIONS", "NAN_FIX", "NEVER_CONNECTED_FIX", "NO_DECISIONS_FIX", "REINSTALL", "recognise"]

# What an exception says counts for more than where it was raised, so the wide rows come last.
EXCEPTIONS = [
    *machine.CAUSES,
    *packages.CAUSES,
    *agents.CAUSES,
    *inputs.CAUSES,
    *packages.WIDE,
    *inputs.WIDE,
    *agents.WIDE,
]


def recognise(line: str, frames: str = "", versions: Mapping[str, Any] | None = None) -> Finding | None:
    """Returns the finding for an exception of the trainer's, if its cause is known. Its fix suits the `versions`."""
    return look_up(EXCEPTIONS, line, "error", frames, versions=versions)
