"""One row of the table of known causes, and how a row is found."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.codes import FindingCode
from mlagents_mcp.findings import Finding, Severity


class Cause(NamedTuple):
    """Something that the trainer or the game prints, with the finding that it stands for."""

    code: FindingCode
    pattern: str  # against the printed line
    message: str  # here and in the fix, {0} is the first group of the pattern, and the groups of `frames` follow
    fix: str
    frames: str = ""  # must also be found in the traceback
    matters: Callable[[RunFacts], bool] | None = None  # where this is false of a run, the finding is only information


def look_up(
    causes: Iterable[Cause], line: str, severity: Severity, frames: str = "", facts: RunFacts | None = None
) -> Finding | None:
    """Returns the finding of the first cause that matches, so a narrow row must stand above a wide one."""
    for cause in causes:
        if (said := re.search(cause.pattern, line, re.MULTILINE)) and (where := re.search(cause.frames, frames)):
            words = [*said.groups(""), *where.groups("")]
            harmless = facts is not None and cause.matters is not None and not cause.matters(facts)
            message, fix = cause.message.format(*words), cause.fix.format(*words)
            return Finding(cause.code, "info" if harmless else severity, message, line[-600:], fix)
    return None
