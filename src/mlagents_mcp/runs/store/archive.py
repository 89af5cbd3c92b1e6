"""The archive, where replaced runs and models go in place of being deleted."""

import errno
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from mlagents_mcp import tensorboard
from mlagents_mcp.codes import Event
from mlagents_mcp.errors import Failure, did_you_mean
from mlagents_mcp.host.files import copy_atomically, retry_while_locked, temporary_sibling
from mlagents_mcp.project import Project, is_folder_name
from mlagents_mcp.records import Record, load
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.trainer.results import names_in

Kind = Literal["run", "model", "weights"]


class Entry(Record):
    """What an archive entry holds, where that came from, and why it was archived."""

    kind: Kind
    origin: str  # a run id, or a model's path
    archived_at: float
    reason: str
    best_steps: dict[str, int] = {}  # of parked weights, whose curves are gone


def folder_of(project: Project, archive_id: str) -> Path:
    return project.store / "archive" / archive_id


def content_of(project: Project, archive_id: str) -> Path:
    return folder_of(project, archive_id) / "content"


def find(project: Project, archive_id: str) -> Entry | None:
    if not is_folder_name(archive_id) or not os.path.lexists(content_of(project, archive_id)):
        return None
    return load(Entry, folder_of(project, archive_id) / "entry.json")


def require(project: Project, archive_id: str) -> Entry:
    if entry := find(project, archive_id):
        return entry
    fix = f"{did_you_mean(archive_id, entries(project))}restore_archived with no argument lists the archive."
    raise Failure("archive_not_found", f"The archive has no entry {archive_id!r}.", fix)


def entries(project: Project) -> dict[str, Entry]:
    """Returns the entries that can be read, oldest first."""
    found = {}
    for name in names_in(project.store / "archive"):
        with suppress(Failure):  # asking for it by name says what is wrong with it
            if entry := find(project, name):
                found[name] = entry
    return dict(sorted(found.items(), key=lambda item: item[1].archived_at))


def open_entry(project: Project, kind: Kind, origin: str, reason: str, best_steps: dict[str, int] | None = None) -> str:
    """Makes an empty entry and returns its id. It is listed only once its content has arrived."""
    archive_id = f"{Path(origin).name[:40]}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    entry = Entry(kind=kind, origin=origin, archived_at=time.time(), reason=reason, best_steps=best_steps or {})
    entry.save(project.stored("archive") / archive_id / "entry.json")
    return archive_id


def put_run(project: Project, folder: Path, reason: str) -> str:
    archive_id = open_entry(project, "run", folder.name, reason)
    try:
        move(project, folder, content_of(project, archive_id))
    finally:
        if not os.path.lexists(content_of(project, archive_id)):
            shutil.rmtree(folder_of(project, archive_id), ignore_errors=True)
    note(project, content_of(project, archive_id), "archived", reason, archive_id)
    return archive_id


def note(project: Project, folder: Path, event: Event, reason: str, archive_id: str) -> None:
    """Adds to a run's journal. A run that was started by hand has none, and stays exactly as it was."""
    if (store := RunStore(project, folder)).files.journal.exists():
        store.journal.add(event, reason, archive_id=archive_id)


def put_model(project: Project, model: Path, reason: str) -> str:
    archive_id = open_entry(project, "model", project.shorten(model), reason)
    copy_atomically(model, content_of(project, archive_id))
    return archive_id


def move(project: Project, source: Path, target: Path) -> None:
    """Moves a folder so that at every moment one of the two places holds all of it."""
    try:
        _rename(project, source, target)
    except OSError as problem:
        if problem.errno != errno.EXDEV:
            raise
        # The results folder is a mount of its own.
        staging = temporary_sibling(target)
        try:
            if source.is_symlink():
                staging.symlink_to(os.readlink(source))
            else:
                shutil.copytree(source, staging, symlinks=True)
            staging.rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        discard(project, source)


def discard(project: Project, folder: Path) -> None:
    """Deletes a folder. It is renamed first, so that a kill cannot leave half of a run in sight."""
    doomed = temporary_sibling(folder)
    _rename(project, folder, doomed)
    if doomed.is_symlink():
        doomed.unlink()
    else:
        shutil.rmtree(doomed)


def _rename(project: Project, source: Path, target: Path) -> None:
    try:
        source.rename(target)
    except PermissionError:
        with tensorboard.paused(project):  # on Windows its handles block the move
            retry_while_locked(lambda: source.rename(target))
