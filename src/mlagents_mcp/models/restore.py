"""Putting an archived run or model back. Whatever stands in its place is archived in turn."""

from pathlib import Path

from mlagents_mcp.models.deploy import inside_assets, replace_model
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.guards import refuse_if_game_uses, refuse_if_it_holds_runs, refuse_if_live

_DISPLACED = "Displaced by restore_archived."


def restore(project: Project, archive_id: str) -> tuple[archive.Entry, Path, str | None]:
    """Returns the entry, where it went, and the archive id of what it displaced. If it fails, nothing has changed."""
    entry = archive.require(project, archive_id)
    content = archive.content_of(project, archive_id)
    if entry.kind == "model":
        target = inside_assets(project, project.path(entry.origin))
        with project.lock(f"run {archive_id}"), project.lock(f"model {target.name}"):
            archive.require(project, archive_id)
            displaced = replace_model(project, target, content.read_bytes(), _DISPLACED)
            archive.remove_entry(project, archive_id)
        return entry, target, displaced
    store = RunStore(project, target := project.run_folder(entry.origin))
    refuse_if_live(project, target)
    with store.lock(), project.lock(f"run {archive_id}"):
        archive.require(project, archive_id)
        refuse_if_live(project, target)
        refuse_if_it_holds_runs(target)
        refuse_if_game_uses(project, target)
        project.results.mkdir(parents=True, exist_ok=True)
        displaced = archive.replace_run(project, content, target, _DISPLACED)
        archive.remove_entry(project, archive_id)
    return entry, target, displaced
