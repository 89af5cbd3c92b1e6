"""Finds a conda environment, and the environment variables that activating it sets."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.conda_shell import CONDA_SECONDS, Step, variables_after
from mlagents_mcp.host.windows.processes import run_hidden

if sys.platform == "win32":
    _CONDA = "Scripts/conda.exe"
    _PATH_FOLDERS = ["", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin"]
    _SCRIPTS = "*.bat"
    _UNSAFE_FOR_CONDA = set("%^")
else:
    _CONDA = "bin/conda"
    _PATH_FOLDERS = ["bin"]
    _SCRIPTS = "*.sh"
    _UNSAFE_FOR_CONDA = set("$`'\"\\")


def find_environment(conda_root: Path, name: str) -> Path | None:
    """Returns the environment's folder. Like `conda activate`, it takes a name, "base" or a path."""
    if name == "base":
        places: Iterator[Path] = iter([conda_root])
    elif Path(name).name != name:
        places = iter([Path(os.path.abspath(os.path.expanduser(name)))])
    else:
        places = _candidate_prefixes(conda_root, name)
    return next((place for place in places if os.path.isdir(place / "conda-meta")), None)


def _candidate_prefixes(conda_root: Path, name: str) -> Iterator[Path]:
    personal = Path.home() / ".conda"
    chosen = [Path(folder).expanduser() for folder in os.environ.get("CONDA_ENVS_PATH", "").split(os.pathsep) if folder]
    yield from (folder / name for folder in [*chosen, conda_root / "envs", personal / "envs"])
    register = personal / "environments.txt"
    if os.path.isfile(register):
        lines = register.read_text("utf-8-sig", "replace").splitlines()
        yield from (Path(line) for line in lines if Path(line).name == name)
    yield from (prefix for prefix in _listed_by_conda(conda_root) if prefix.name == name)


def _listed_by_conda(conda_root: Path) -> list[Path]:
    try:
        listing = run_hidden([conda_root / _CONDA, "env", "list", "--json"], CONDA_SECONDS, capture_output=True)
        return [Path(prefix) for prefix in json.loads(listing.stdout)["envs"]]
    except (OSError, subprocess.TimeoutExpired, ValueError, KeyError):
        return []


def activated(prefix: Path, conda_root: Path | None, env: Mapping[str, str]) -> dict[str, str]:
    """Returns `env` as it is after activating `prefix`.

    `conda_root` defaults to the installation that holds `prefix`.
    """
    env = {name.upper() if sys.platform == "win32" else name: value for name, value in env.items()}
    prefix = prefix.absolute()
    root = conda_root or (prefix.parent.parent if prefix.parent.name == "envs" else prefix)
    steps = _activation_by_conda(root, prefix)
    # conda pastes the prefix into shell code with too little quoting.
    if not steps or _UNSAFE_FOR_CONDA & set(str(prefix)):
        return _without_conda(prefix, env)
    after, output = variables_after(steps, env)
    # conda's own scripts do not always report a failure, so check the result.
    if after is None or os.path.realpath(after.get("CONDA_PREFIX", "")) != os.path.realpath(prefix):
        raise _not_activated(prefix, output)
    return after


def _activation_by_conda(root: Path, prefix: Path) -> list[Step]:
    choices: list[list[Step]]
    if sys.platform == "win32":
        choices = [[[root / "condabin/conda.bat", "activate", prefix]], [[root / "Scripts/activate.bat", prefix]]]
    else:
        choices = [[[root / "etc/profile.d/conda.sh"], ["conda", "activate", prefix]]]
    return next((steps for steps in choices if os.path.isfile(steps[0][0])), [])


def _without_conda(prefix: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Activates an environment by hand, by setting its variables and running its activate.d scripts."""
    folders = [str(prefix / folder) for folder in _PATH_FOLDERS]
    path = os.pathsep.join(filter(None, [*folders, env.get("PATH", os.defpath)]))
    env = {
        **env,
        "PATH": path,
        "CONDA_PREFIX": str(prefix),
        "CONDA_DEFAULT_ENV": prefix.name,
        **_configured_variables(prefix),
    }
    scripts = sorted((prefix / "etc/conda/activate.d").glob(_SCRIPTS))
    if not scripts:
        return env
    after, output = variables_after([[script] for script in scripts], env)
    if after is None:
        raise _not_activated(prefix, output)
    return after


def _configured_variables(prefix: Path) -> dict[str, str]:
    """Returns the variables that packages declare, overridden by those set with `conda env config vars`."""
    variables: dict[str, str] = {}
    state = prefix / "conda-meta/state"
    for file in [*sorted((prefix / "etc/conda/env_vars.d").glob("*.json")), *([state] if state.is_file() else [])]:
        try:
            content = json.loads(file.read_bytes())
            variables.update(content.get("env_vars", {}) if file == state else content)
        except (OSError, ValueError) as error:
            raise _not_activated(prefix, f"{file} cannot be read: {error}") from error
    return {name: str(value) for name, value in variables.items() if value != "***unset***"}


def _not_activated(prefix: Path, output: str) -> Failure:
    return Failure(
        "trainer_missing",
        f"The conda environment {prefix} could not be activated: {output.strip()[-600:] or 'no reason was given.'}",
        "Activate it in a terminal and mend what fails there, or set MLAGENTS_LEARN to the path of its mlagents-learn.",
    )
