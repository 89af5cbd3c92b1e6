"""Pressing Play through Unity's own command line, in a project whose Editor runs the Pipeline package."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.host import spawn
from mlagents_mcp.host.windows.processes import run_hidden
from mlagents_mcp.unity.editors import is_editor
from mlagents_mcp.unity.project import find_unity_root

_DESCRIPTOR = "Library/Pipeline/.unity-pipeline-port"  # the package writes it while its server runs
_COMMANDS = (("editor.playmode", "start"), ("editor_play",))  # early versions have only the second
_SECONDS = 15


def press_play(project_root: Path) -> bool:
    """Returns whether the Editor has taken the command."""
    root = find_unity_root(project_root)
    program = shutil.which("unity")
    # Windows ignores case, so that name may lead to an Editor.
    if not (root and program and (root / _DESCRIPTOR).is_file()) or is_editor(Path(program)):
        return False
    with suppress(OSError, subprocess.TimeoutExpired):
        for command in _COMMANDS:
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            env = spawn.inherited_environment()
            if run_hidden([program, "command", *command], _SECONDS, cwd=root, env=env, **quiet).returncode == 0:
                return True
    return False
