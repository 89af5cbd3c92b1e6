"""The archive, where replaced runs and models go in place of being deleted."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from mlagents_mcp.base.errors import Failure, as_failure, did_you_mean, trying_to
from mlagents_mcp.host.files import copy_atomically, retry_while_locked, temporary_sibling
from mlagents_mcp.project.records import Record, load
from mlagents_mcp.project.settings import Project, is_folder_name
from mlagents_mcp.tasks import tensorboard
from mlagents_mcp.trainer.results import names_in

Kind = Literal["run", "model", "weights", "files"]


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


def new_id(origin: str) -> str:
    return f"{Path(origin).name[:40]}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


@contextmanager
def new_entry(
    project: Project, kind: Kind, origin: str, reason: str, best_steps: dict[str, int] | None = None
) -> Iterator[str]:
    """Yields the id of an empty entry. The entry is listed once its content is there, and is removed if none comes."""
    archive_id = new_id(origin)
    entry = Entry(kind=kind, origin=origin, archived_at=time.time(), reason=reason, best_steps=best_steps or {})
    try:
        entry.save(project.stored("archive") / archive_id / "entry.json")
        yield archive_id
    finally:
        if not os.path.lexists(content_of(project, archive_id)):
            remove_entry(project, archive_id)


def remove_entry(project: Project, archive_id: str) -> None:
    shutil.rmtree(folder_of(project, archive_id), ignore_errors=True)


def put_run(project: Project, folder: Path, reason: str, kind: Kind = "run", origin: str | None = None) -> str:
    with new_entry(project, kind, origin or folder.name, reason) as archive_id:
        move(project, folder, content_of(project, archive_id))
    return archive_id


def put_model(project: Project, model: Path, reason: str) -> str:
    with new_entry(project, "model", project.shorten(model), reason) as archive_id:
        copy_atomically(model, content_of(project, archive_id))
    return archive_id


def replace_run(project: Project, source: Path, target: Path, reason: str) -> str | None:
    """Moves a folder to a run's place, and archives what is there. If anything fails, both are where they were."""
    if not os.path.lexists(target):
        move(project, source, target)
        return None
    with ExitStack() as cleanup:
        # From another disk it is copied first, so that a lack of space shows before anything has been moved.
        on_one_disk = source.lstat().st_dev == target.parent.stat().st_dev
        ready = source if on_one_disk else cleanup.enter_context(_copy_beside(source, target))
        with new_entry(project, "run", target.name, reason) as archive_id:
            move(project, target, content := content_of(project, archive_id))
            try:
                move(project, ready, target)
            except BaseException:
                move(project, content, target)
                raise
    return archive_id


@contextmanager
def _copy_beside(source: Path, target: Path) -> Iterator[Path]:
    """Yields a copy of a folder under a temporary name beside `target`, and deletes what is left of it afterwards."""

    def copy(one: str, to: str) -> None:
        try:
            copy_atomically(Path(one), Path(to))
        except OSError as problem:  # copytree would go on, and then raise a list of every file that failed
            raise as_failure(OSError(problem.errno, problem.strerror, target), "The copy between disks") from None

    staging = temporary_sibling(target)
    try:
        if source.is_symlink():
            staging.symlink_to(os.readlink(source))
        else:
            shutil.copytree(source, staging, symlinks=True, copy_function=copy)
        yield staging
    finally:
        staging.unlink() if staging.is_symlink() else shutil.rmtree(staging, ignore_errors=True)


def move(project: Project, source: Path, target: Path) -> None:
    """Moves a folder so that at every moment one of the two places holds all of it."""
    try:
        retry_without_tensorboard(project, lambda: source.rename(target))
    except OSError as problem:
        if problem.errno != errno.EXDEV:
            raise
        with _copy_beside(source, target) as copy:  # the results folder is a disk of its own
            retry_while_locked(lambda: copy.rename(target))
        try:
            discard(project, source)
        except OSError:
            if os.path.lexists(source):  # otherwise only a hidden remainder of it is left
                discard(project, target)
                raise


def discard(project: Project, folder: Path) -> None:
    """Deletes a folder. It is renamed first, so that a kill cannot leave half of a run in sight."""
    doomed = temporary_sibling(folder)
    with trying_to(f"delete {folder}"):
        retry_without_tensorboard(project, lambda: folder.rename(doomed))
    if doomed.is_symlink():
        doomed.unlink()
    else:
        shutil.rmtree(doomed)


def retry_without_tensorboard(project: Project, change: Callable[[], object]) -> None:
    """On Windows, the files that our TensorBoard has open can be neither moved nor deleted."""
    try:
        change()
    except PermissionError:
        with tensorboard.paused(project):
            retry_while_locked(change)
