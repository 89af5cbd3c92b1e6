"""Finds the user's mlagents-learn, and the Python that runs it."""

import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NoReturn

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host import conda
from mlagents_mcp.host.executables import in_environment, split_command
from mlagents_mcp.host.spawn import inherited_environment
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer import devices, install, variables

LEARN = "mlagents-learn"
LEARN_MODULE = "mlagents.trainers.learn"

FoundBy = Literal["MLAGENTS_LEARN", "MLAGENTS_VENV", "MLAGENTS_CONDA_ENV", "PATH", "project", "install-trainer"]

_NOT_SEARCHED = {"Library", "Temp", "Assets", "node_modules", ".git"}


@dataclass(frozen=True)
class Trainer:
    """An mlagents-learn that was found, and how to run it."""

    command: tuple[str, ...]
    found_by: FoundBy
    python: str | None = None  # None for a wrapper that we cannot look inside
    conda_prefix: str | None = None
    conda_root: str | None = None

    def __str__(self) -> str:
        return self.command[0] if len(self.command) == 1 else shlex.join(self.command)

    def environment(self, device: str | None = None) -> dict[str, str]:
        """Returns the environment variables to run it with, after activating its conda environment if any."""
        env = variables.for_trainer(inherited_environment())
        if self.conda_prefix:
            env = conda.activated(Path(self.conda_prefix), Path(self.conda_root) if self.conda_root else None, env)
        # The trainer forks its game beside a live gRPC server, whose fork handlers now and then abort that child.
        env.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        # Unbuffered so that the console is current; UTF-8 so that it reads the same on every system.
        return env | devices.variables(device, env) | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}


def find_trainer(project: Project) -> Trainer:
    """Looks in the settings, on PATH, in the project's venvs and in our own install, in that order."""
    if project.learn:
        return _from_command(project, project.learn)
    if project.venv:
        prefix = project.path(project.venv)
        return _in_prefix(prefix, "MLAGENTS_VENV") or _bad_setting("MLAGENTS_VENV", f"{prefix} holds no {LEARN}")
    if project.conda_env:
        return _from_conda(project, project.conda_env)
    if on_path := shutil.which(LEARN):
        return _from_program(Path(on_path).absolute(), "PATH")
    for prefix in _project_environments(project):
        if trainer := _in_prefix(prefix, "project"):
            return trainer
    if (installed := install.installed_for(project.root)) and (trainer := _in_prefix(installed, "install-trainer")):
        return trainer
    raise Failure(
        "trainer_missing",
        f"No {LEARN} was found on PATH or in a venv under {project.root}.",
        "Run check_setup(install_trainer=true), or name your own with MLAGENTS_VENV, "
        "MLAGENTS_CONDA_ENV or MLAGENTS_LEARN.",
    )


def _bad_setting(setting: str, cause: str) -> NoReturn:
    fix = f"Correct {setting} in the server's settings, or unset it and run check_setup(install_trainer=true)."
    raise Failure("trainer_missing", f"{setting} is set, but {cause}.", fix)


def _from_command(project: Project, command: str) -> Trainer:
    try:
        first, *rest = split_command(command)
    except ValueError:
        _bad_setting("MLAGENTS_LEARN", "it is blank or has an unclosed quote")
    program = shutil.which(str(project.path(first)) if os.path.dirname(first) else first)
    if program is None:
        _bad_setting("MLAGENTS_LEARN", f"{first!r} is not a program that can be run")
    if not rest:
        return _from_program(Path(program).absolute(), "MLAGENTS_LEARN")
    is_python = rest[:2] == ["-m", LEARN_MODULE]
    return Trainer((program, *rest), "MLAGENTS_LEARN", program if is_python else None)


def _from_conda(project: Project, name: str) -> Trainer:
    root = project.path(project.conda_path or "~/miniconda3")
    prefix = conda.find_environment(root, name)
    if prefix is None:
        _bad_setting("MLAGENTS_CONDA_ENV", f"the conda at {root} (MLAGENTS_CONDA_PATH) has no environment {name!r}")
    program = in_environment(prefix, LEARN)
    if program is None:
        _bad_setting("MLAGENTS_CONDA_ENV", f"{prefix} holds no {LEARN}")
    return Trainer((str(program),), "MLAGENTS_CONDA_ENV", _python_of(program), str(prefix), str(root))


def _project_environments(project: Project) -> Iterator[Path]:
    level = [project.root]
    for _ in range(3):
        yield from (folder / name for folder in level for name in ("venv", ".venv"))
        level = [child for folder in level for child in _subfolders(folder) if child != project.results]


def _subfolders(folder: Path) -> list[Path]:
    _, names, _ = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(names) if name not in _NOT_SEARCHED]


def _in_prefix(prefix: Path, found_by: FoundBy) -> Trainer | None:
    program = in_environment(prefix, LEARN)
    return _from_program(program, found_by) if program else None


def _from_program(program: Path, found_by: FoundBy) -> Trainer:
    prefix = program.resolve().parent.parent
    is_conda = (prefix / "conda-meta").is_dir()  # on Windows its libraries load only with its folders on PATH
    return Trainer((str(program),), found_by, _python_of(program), str(prefix) if is_conda else None)


def _python_of(program: Path) -> str | None:
    """Returns the interpreter of an entry point written by pip, uv or conda. Any other program is a wrapper."""
    program = program.resolve()
    with program.open("rb") as file:
        head = file.read(4096)
    if program.name != f"{LEARN}.exe":
        if b"import main" not in head or LEARN_MODULE.encode() not in head:
            return None
        interpreter = Path(os.fsdecode(head.split(b"\n")[0].removeprefix(b"#!").strip()))
        if interpreter.name.startswith("python") and os.path.isfile(interpreter):
            return str(interpreter)
    python = in_environment(program.parent.parent, "python")
    return str(python) if python else None
