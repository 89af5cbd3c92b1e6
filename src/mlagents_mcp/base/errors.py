"""The one exception for failures that a user can expect and mend."""

import errno
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from mlagents_mcp.base import path_limit
from mlagents_mcp.base.codes import Code
from mlagents_mcp.base.findings import Finding, errors, worst_first

_READ_ONLY = "Make it writable, and try again."
_HELD_OPEN = (
    "Windows cannot move or replace what is open. Close the program that has it or a file in it open, such as "
    "TensorBoard, a terminal, a model viewer or a sync tool, and try again. If none has, make it writable."
)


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


@contextmanager
def trying_to(action: str) -> Iterator[None]:
    """Notes on any OSError from the block what we were doing, such as "write FILE". The innermost note stands."""
    try:
        yield
    except OSError as problem:
        vars(problem).setdefault("action", action)
        raise


def _describe(problem: OSError) -> str:
    """The system often names no file, or only a temporary one. With no note either, the place in our code has to do."""
    action: str | None = vars(problem).get("action")
    reason = str(problem.strerror or problem).rstrip(".")
    if action is None and problem.filename2:
        action = f"move {problem.filename} to {problem.filename2}"
    if action is None:
        frames = [frame for frame, _ in traceback.walk_tb(problem.__traceback__)]
        ours = [frame for frame in frames if frame.f_globals.get("__name__", "").startswith("mlagents_mcp.")]
        place = f" (in {ours[-1].f_globals['__name__']}.{ours[-1].f_code.co_name})" if ours else ""
        action = (f"use {problem.filename}" if problem.filename else "make a system call") + place
    elif problem.filename and not problem.filename2 and str(problem.filename) not in action:
        reason += f": {problem.filename}"
    return f"Could not {action}: {reason}."


def as_failure(problem: Failure | OSError, task: str = "") -> Failure:
    """Gives an error of the operating system a code and a fix. `task` names the larger work that it ended."""
    if isinstance(problem, Failure):
        return problem
    message = f"{task} failed. {_describe(problem)}" if task else _describe(problem)
    if problem.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failure("disk_full", message, "Free some space, and try again. prune_runs shows what can go.")
    if isinstance(problem, PermissionError) or problem.errno == errno.EROFS:
        return Failure("permission_denied", message, _HELD_OPEN if sys.platform == "win32" else _READ_ONLY)
    if excess := path_limit.excess_in(problem):
        message += f" The path is {excess} characters longer than Windows allows."
        return Failure("path_too_long", message, path_limit.FIX)
    return Failure("file_error", message, "Check what the message names, and try again. Report it if it recurs.")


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
