"""Reading and editing trainer configs. Nothing else writes to a user's config."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from mlagents_mcp.checks.config import check_config
from mlagents_mcp.errors import Failure
from mlagents_mcp.findings import errors, worst_first
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.host.locks import locked, machine_locks
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.arguments import GetConfig, UpdateConfig
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.edit import edit, unified_diff


def get_config(project: Project, args: GetConfig, _: Progress) -> replies.Config:
    path = project.config_file(args.config_path)
    return {"config_path": str(path), "config": values.for_json(document.read(path, saved=True).data)}


def _new_file(project: Project, name: str) -> Path:
    # As when reading, `config/walk.yaml` means the config folder and not one inside it.
    from_root = project.path(name)
    if from_root.is_relative_to(project.configs):
        return from_root
    return project.path(str(project.configs / os.path.expanduser(name)))


def update_config(project: Project, args: UpdateConfig, _: Progress) -> replies.UpdatedConfig:
    source = project.config_file(args.config_path)
    target = _new_file(project, args.save_as) if args.save_as else source
    real = target.resolve()  # a link stays a link
    if not {target.suffix.lower(), real.suffix.lower()} <= {".yaml", ".yml"}:
        raise Failure("invalid_argument", f"{real} is not a YAML file.", "Only .yaml and .yml files are written.")
    with nullcontext() if args.dry_run else locked(machine_locks(), str(real)):
        before = document.read(source)
        after = edit(before, args.updates, args.remove or (), args.note)
        findings = worst_first(check_config(after))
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
        if changes and not args.dry_run:
            real.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(real, data)
    return {
        "config_path": str(target),
        "updated_config": values.for_json(after.data),
        "diff": diff,
        "written": changes and not args.dry_run,
        "findings": findings,
    }
