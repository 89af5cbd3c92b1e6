"""Environment parameters that are set, and that no script of the game reads."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.trainer.config.settings import mapping
from mlagents_mcp.unity.parameters import ReadParameters
from mlagents_mcp.unity.project import find_unity_root, scan

_MOST_NAMED = 8


def parameters_set_in(config: Mapping[Any, Any]) -> list[str]:
    return list(map(str, mapping(config.get("environment_parameters"))))


def check_parameters_are_read(names: Iterable[str], read: ReadParameters) -> Iterator[Finding]:
    """Without any script that uses ML-Agents, the game's code is somewhere else."""
    known = list(dict.fromkeys(parameter.name for parameter in read.parameters))
    unread = [name for name in names if name not in known]
    if not unread or not (read.has_agent_script or known):
        return
    evidence = f"The scripts read {', '.join(known[: 2 * _MOST_NAMED]) or 'no parameter by name'}."
    if read.unsure:
        evidence += f" {read.unsure[0]} also reads one whose name is set while the game runs, which may be this."
    fix = (
        f"{did_you_mean(unread[0], known)}Use the script's name for it, or read it in OnEpisodeBegin() with "
        "Academy.Instance.EnvironmentParameters.GetWithDefault(name, realValue), and make any build again."
    )
    listed = ", ".join(unread[:_MOST_NAMED])
    effect = "may have" if read.unsure else "has"
    message = f"No script is seen to read the environment parameter {listed}, so setting it {effect} no effect."
    yield Finding("parameter_unread", "info" if read.unsure else "warning", message, evidence, fix)


def check_parameters_in_project(project_root: Path, names: Iterable[str]) -> list[Finding]:
    names = list(names)
    root = find_unity_root(project_root) if names else None
    return list(check_parameters_are_read(names, scan(root).read)) if root else []
