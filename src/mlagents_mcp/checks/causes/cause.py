"""One row of the table of known causes, and how a row is found."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from mlagents_mcp.base.codes import FindingCode
from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.checks.causes.remedies import remedies
from mlagents_mcp.checks.causes.repairs import requirements
from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.trainer.releases import NEWEST

_BY_RELEASE = re.compile(r"\{(?:mlagents|torch|export|numpy|environment)\}")


class Cause(NamedTuple):
    """Something that the trainer or the game prints, with the finding that it stands for."""

    code: FindingCode
    pattern: str  # against the printed line
    message: str  # here and in the fix, {0} is the first group of the pattern, and the groups of `frames` follow
    fix: str  # may also name a key of `requirements`, such as {torch}, or of `remedies`
    frames: str = ""  # must also be found in the traceback
    matters: Callable[[RunFacts], bool] | None = None  # where this is false of a run, the finding is only information


def look_up(
    causes: Iterable[Cause],
    line: str,
    severity: Severity,
    frames: str = "",
    facts: RunFacts | None = None,
    versions: Mapping[str, Any] | None = None,
) -> Finding | None:
    """Returns the finding of the first cause that matches, so a narrow row must stand above a wide one."""
    for cause in causes:
        if (said := re.search(cause.pattern, line, re.MULTILINE)) and (where := re.search(cause.frames, frames)):
            words = [*said.groups(""), *where.groups("")]
            harmless = facts is not None and cause.matters is not None and not cause.matters(facts)
            message, fix = (
                cause.message.format(*words),
                cause.fix.format(*words, **requirements(versions or {}), **remedies(facts)),
            )
            if _BY_RELEASE.search(cause.fix) and not (versions or {}).get("mlagents"):
                fix += f" These versions are for mlagents {NEWEST.version}; which one you have could not be seen."
            return Finding(cause.code, "info" if harmless else severity, message, line[-600:], fix)
    return None
