"""Wraps a Python script as a program that the trainer accepts for a Unity build."""

import io
import shlex
import sys
import zipfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from mlagents_mcp.host.files import write_atomically


def write_launcher(path_without_suffix: Path, python: Path, script: Path, args: Sequence[str] = ()) -> Path:
    """Writes a build that runs `python script *args` plus its own arguments, and returns its path."""
    # Links are not resolved, because a virtual environment's Python only works when started through its link.
    python, script = python.absolute(), script.absolute()
    name = path_without_suffix.name
    suffix = {"win32": ".exe", "darwin": ".app"}.get(sys.platform, ".x86_64")
    build = path_without_suffix.with_name(name + suffix)
    program = build / "Contents" / "MacOS" / name if suffix == ".app" else build
    content = _windows_program(python, script, args) if suffix == ".exe" else _shell_script(python, script, args)
    program.parent.mkdir(parents=True, exist_ok=True)
    # Windows cannot replace a program while it runs.
    if not program.is_file() or program.read_bytes() != content:
        write_atomically(program, content)
    program.chmod(0o755)
    return build


def _shell_script(python: Path, script: Path, args: Sequence[str]) -> bytes:
    return f'#!/bin/sh\nexec {shlex.join([str(python), str(script), *args])} "$@"\n'.encode(errors="surrogateescape")


def _windows_program(python: Path, script: Path, args: Sequence[str]) -> bytes:
    """Builds an .exe as pip does: a launcher, a line naming the interpreter, and a zipped `__main__`."""
    main = (
        "import runpy, sys\n"
        f"sys.argv[1:1] = {list(args)!a}\n"
        f"sys.path[0] = {str(script.parent)!a}\n"
        f"runpy.run_path({str(script)!a}, run_name='__main__')\n"
    )
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), main)
    launcher = resources.files("distlib").joinpath("t64.exe").read_bytes()
    return launcher + f'#!"{python}"\n'.encode() + zipped.getvalue()
