"""Runs activation scripts in the system's shell and reads back the variables that they leave."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlagents_mcp.host.windows.processes import run_hidden

# conda is a large Python program, and slow to start from a cluster's shared disk.
CONDA_SECONDS = 120

# A step that starts with a Path is a script to source into the shell. Any other step is a command.
Step = Sequence[str | Path]

# These describe the shell, not the environment.
_SHELL_VARIABLES = ("_", "SHLVL", "PWD", "OLDPWD", "PROMPT")
_PATH_VARIABLE = "MLAGENTS_ACTIVATION_WORD_"
_WRITE_VARIABLES = "import json, os, sys; open(sys.argv[1], 'w').write(json.dumps(dict(os.environ)))"


def variables_after(steps: Sequence[Step], env: Mapping[str, str]) -> tuple[dict[str, str] | None, str]:
    """Runs the steps, and returns the variables (None if the shell did not finish) and the output."""
    # Output goes to files, because a script may leave a process behind that would hold a pipe open.
    with tempfile.TemporaryDirectory(prefix="mlagents-mcp-", ignore_cleanup_errors=True) as folder:
        variables, log = Path(folder, "variables"), Path(folder, "log")
        command, words = _cmd(steps, variables) if sys.platform == "win32" else (_bash(steps, variables), {})
        try:
            with log.open("wb") as output:
                run_hidden(command, CONDA_SECONDS, env={**env, **words}, stdout=output, stderr=subprocess.STDOUT)
        except subprocess.TimeoutExpired:
            return None, f"it had not finished after {CONDA_SECONDS} seconds."
        except OSError as error:
            return None, f"the shell did not start ({error})."
        printed = log.read_text("oem" if sys.platform == "win32" else "utf-8", "replace")
        if not variables.exists():
            return None, printed
        found = _parse(variables.read_bytes())
    kept = {name: value for name, value in found.items() if name not in _SHELL_VARIABLES and name not in words}
    return kept | {name: env[name] for name in _SHELL_VARIABLES if name in env}, printed


def _bash(steps: Sequence[Step], variables: Path) -> list[str]:
    lines = [("source " if isinstance(step[0], Path) else "") + shlex.join(map(str, step)) for step in steps]
    lines.append(f"/usr/bin/env -0 >| {shlex.quote(str(variables))}")
    return [shutil.which("bash") or "/bin/bash", "--norc", "-c", "\n".join(lines)]


def _cmd(steps: Sequence[Step], variables: Path) -> tuple[str, dict[str, str]]:
    """Builds the cmd.exe command. cmd cannot quote every path, so paths go in variables, which it expands only once."""
    words: dict[str, str] = {}

    def word(text: str | Path) -> str:
        if isinstance(text, str):
            return text
        words[f"{_PATH_VARIABLE}{len(words)}"] = str(text)
        return f'"%{_PATH_VARIABLE}{len(words) - 1}%"'

    # `call` would expand the variables a second time. Only batch files need it, not a command line.
    commands = [" ".join(map(word, step)) for step in steps]
    commands.append(f'{word(Path(sys.executable))} -I -S -c "{_WRITE_VARIABLES}" {word(variables)}')
    return f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /v:off /s /c "{" & ".join(commands)}"', words


def _parse(data: bytes) -> dict[str, str]:
    if sys.platform == "win32":
        return dict(json.loads(data))
    entries = (entry.partition("=") for entry in os.fsdecode(data).split("\0") if entry)
    return {name: value for name, _, value in entries}
