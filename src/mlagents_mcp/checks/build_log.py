"""Findings from the log of a build that Unity made in batch mode."""

import re
from collections.abc import Sequence

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes import building
from mlagents_mcp.checks.causes.cause import look_up
from mlagents_mcp.checks.connection import in_log

_NO_LICENCE_CODE = 198
_MOST_ERRORS = 10
_FAILED = re.compile(r"Build Finished, Result: Failure|Aborting batchmode due to failure")
_ERROR = re.compile(r"^(?:Error\b|\w*Exception:|Shader error|Build completed with a result|Aborting batchmode)")
_STEP = re.compile(r"^DisplayProgressbar: (.+)|^Start (importing) ", re.IGNORECASE)


def step_of(lines: Sequence[str]) -> str:
    """Returns what Unity last said that it is doing."""
    found = next(filter(None, map(_STEP.match, reversed(lines))), None)
    return (found[1] or "Importing assets") if found else ""


def check_build_log(lines: Sequence[str], code: int, log_path: str, *, has_program: bool) -> list[Finding]:
    """Returns nothing for a good build. Unity may exit with 0 from a failed one, and log errors in a good one."""
    if code == 0 and has_program and not any(map(_FAILED.search, lines)):
        return []
    if cause := in_log(building.NOT_STARTED, lines):
        return [cause]
    if code == _NO_LICENCE_CODE:
        cause_of_code = building.NO_LICENCE
        return [Finding("unity_licence", "error", cause_of_code.message, f"It exited with {code}.", cause_of_code.fix)]
    compile_errors = (look_up(building.COMPILE_ERRORS, line, "error") for line in dict.fromkeys(lines) if "CS" in line)
    if found := list({finding.message: finding for finding in compile_errors if finding}.values()):
        return found[:_MOST_ERRORS]
    said = list(dict.fromkeys(filter(_ERROR.match, lines)))[-5:] or list(filter(None, lines))[-5:]
    how = f"Unity exited with {code}" if code else "Unity made no complete build"
    fix = f"Read {log_path}, or build the scene once by hand in the Editor to see the error."
    return [Finding("build_failed", "error", f"The build failed: {how}.", "\n".join(said)[-1000:], fix)]
