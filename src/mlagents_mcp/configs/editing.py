"""Creating and editing a user's trainer configs. Nothing else writes to one."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, errors, worst_first
from mlagents_mcp.checks.config.whole import check_config
from mlagents_mcp.checks.parameters import check_parameters_in_project, parameters_set_in
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.host.locks import locked, machine_locks
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer.config import document
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.edit import unified_diff


@dataclass(frozen=True)
class ConfigUpdate:
    """A config as an edit leaves it, with what changed and what the checks found."""

    document: Document
    diff: str
    findings: list[Finding]
    written: bool


def _new_file(project: Project, name: str) -> Path:
    # As when reading, `config/walk.yaml` means the config folder and not one inside it.
    from_root = project.path(name)
    if from_root.is_relative_to(project.configs):
        return from_root
    return project.path(str(project.configs / os.path.expanduser(name)))


def unused_file(project: Project, name: str) -> Path:
    path = _new_file(project, name if Path(name).suffix else f"{name}.yaml")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise Failure("invalid_argument", f"{path} is not a YAML file.", "Only .yaml and .yml files are written.")
    if os.path.lexists(path):
        raise Failure("file_exists", f"{path} exists, and is never overwritten.", "Choose another name.")
    return path


def _check(project: Project, config: Document) -> list[Finding]:
    unread = check_parameters_in_project(project.root, parameters_set_in(config.data))
    return worst_first([*check_config(config), *unread])


def create(project: Project, path: Path, text: str) -> ConfigUpdate:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(text.encode())
    made = document.read(path)
    return ConfigUpdate(made, "", _check(project, made), True)


def update(
    project: Project, config_path: str, change: Callable[[Document], Document], save_as: str | None, *, dry_run: bool
) -> ConfigUpdate:
    """Applies a change under a lock, and refuses one that would make the trainer reject a config that it accepts."""
    source = project.config_file(config_path)
    target = _new_file(project, save_as) if save_as else source
    real = target.resolve()  # a link stays a link
    if not {target.suffix.lower(), real.suffix.lower()} <= {".yaml", ".yml"}:
        raise Failure("invalid_argument", f"{real} is not a YAML file.", "Only .yaml and .yml files are written.")
    with nullcontext() if dry_run else locked(machine_locks(), str(real)):
        before = document.read(source)
        after = change(before)
        findings = _check(project, after)
        diff, data = unified_diff(before, replace(after, path=target)), after.text.encode()
        if (mistakes := errors(findings)) and not errors(check_config(before)):
            message = f"The edit was refused, because the trainer would reject the result: {mistakes[0].message}"
            raise Failure(mistakes[0].code, message, mistakes[0].fix, findings=findings, diff=diff)
        changes = not real.exists() or real.read_bytes() != data
        if changes and real.exists() and real != source.resolve():
            raise Failure(
                "file_exists",
                f"{target} exists, and save_as replaces nothing.",
                "Choose another name, or edit that file.",
            )
        if changes and real.exists() and not os.access(real, os.W_OK):
            raise Failure("permission_denied", f"{target} is read-only.", "Make it writable, or use save_as.")
        if changes and not dry_run:
            real.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(real, data)
    return ConfigUpdate(replace(after, path=target), diff, findings, changes and not dry_run)
