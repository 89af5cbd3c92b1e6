"""Putting an archived run or model back. Whatever stands in its place is archived in turn."""

import os
import shutil
from pathlib import Path

from mlagents_mcp.host.files import copy_atomically
from mlagents_mcp.models.deploy import inside_assets
from mlagents_mcp.project import Project
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.run import refuse_if_live

_DISPLACED = "Displaced by restore_archived."


def restore(project: Project, archive_id: str) -> tuple[archive.Entry, Path, str | None]:
    """Gives the entry, where it went, and the archive id of what it displaced."""
    entry = archive.require(project, archive_id)
    content = archive.content_of(project, archive_id)
    if entry.kind == "model":
        target = inside_assets(project, project.path(entry.origin))
        with project.lock(f"run {archive_id}"), project.lock(f"model {target.name}"):
            archive.require(project, archive_id)
            displaced = archive.put_model(project, target, _DISPLACED) if target.exists() else None
            copy_atomically(content, target, keep_time=False)  # Unity reimports what is newer
            content.unlink()
    else:
        target = project.run_folder(entry.origin)
        refuse_if_live(project, target)
        with RunStore(project, target).lock(), project.lock(f"run {archive_id}"):
            archive.require(project, archive_id)
            refuse_if_live(project, target)
            displaced = archive.put_run(project, target, _DISPLACED) if os.path.lexists(target) else None
            project.results.mkdir(parents=True, exist_ok=True)
            archive.move(project, content, target)
            archive.note(project, target, "restored", "A user asked for it.", archive_id)
    shutil.rmtree(content.parent, ignore_errors=True)
    return entry, target, displaced
