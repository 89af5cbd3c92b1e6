"""The one exception for failures that a user can expect and mend."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from mlagents_mcp.codes import Code
from mlagents_mcp.findings import Finding, errors, worst_first


class Failure(Exception):
    """A failure that a user can mend. It becomes the reply `{error, code, fix}`, plus the keys in `details`."""

    def __init__(self, code: Code, message: str, fix: str, **details: Any) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message
        self.fix = fix
        self.details = details

    def as_finding(self) -> Finding:
        return Finding(self.code, "error", self.message, str(self.details.get("evidence", "")), self.fix)

    @property
    def findings(self) -> list[Finding]:
        """The findings that led to this failure, or else the failure itself as one."""
        return self.details.get("findings") or [self.as_finding()]


def as_failure(problem: Failure | OSError) -> Failure:
    """Gives an error of the operating system a code and a fix."""
    if isinstance(problem, Failure):
        return problem
    message = f"{problem.strerror or problem}{f': {problem.filename}' if problem.filename else ''}."
    if problem.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failure("disk_full", message, "Free some space, and try again. prune_runs shows what can go.")
    if isinstance(problem, PermissionError) or problem.errno == errno.EROFS:
        fix = "Make it writable, or close the program that holds it open, and try again."
        return Failure("permission_denied", message, fix)
    return Failure("file_error", message, "Check that path, and try again.")


def refuse_on_error(findings: Iterable[Finding], ignore: Iterable[str] = ()) -> None:
    """Raises the first finding that is an error, unless its code is one to ignore."""
    ranked, ignored = worst_first(findings), set(ignore)
    for finding in errors(ranked):
        if finding.code not in ignored:
            raise Failure(finding.code, finding.message, finding.fix, findings=ranked)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that names the nearest known name, with a space after it, or nothing if none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f"Did you mean {nearest[0]!r}? " if nearest else ""
