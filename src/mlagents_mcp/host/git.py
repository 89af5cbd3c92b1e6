"""Which version of a project's source is checked out."""

import subprocess
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.host.windows.processes import run_hidden

_SECONDS = 5.0  # a launch must not wait on a huge or remote working tree


def commit_of(folder: Path) -> tuple[str | None, bool | None]:
    """Returns the commit, and whether tracked files differ from it. Both are None where git cannot tell."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    with suppress(OSError, subprocess.SubprocessError):
        lines = run_hidden(command, _SECONDS, cwd=folder, capture_output=True, check=True).stdout.splitlines()
        for line in lines:
            if line.startswith(b"# branch.oid ") and not line.endswith(b"(initial)"):
                return line.split()[2].decode(), any(not one.startswith(b"#") for one in lines)
    return None, None
