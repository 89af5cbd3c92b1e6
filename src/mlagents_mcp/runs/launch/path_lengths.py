"""Checking before a launch that the run's files will fit within Windows's limit on a path."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlagents_mcp.base import path_limit
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host.files import temporary_sibling
from mlagents_mcp.host.processes import HOST
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store import archive
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.trainer.config.settings import behavior_names

_LATE_ATTEMPT = 99
_LATE_STEP = 999_999_999


def _trainers_files(behavior: str) -> list[Path]:
    """Returns the longest names that the trainer writes, relative to the run."""
    names = (f"{behavior}-{_LATE_STEP}.onnx", f"events.out.tfevents.1000000000.{HOST}.100000.0")
    return [Path(behavior, name) for name in names]


def _while_training(files: RunFiles, behavior: str) -> list[Path]:
    model, events = _trainers_files(behavior)
    copies = (files.best(behavior) / model.name, files.attempt(_LATE_ATTEMPT).starting_weights(0))
    return [files.path / model, files.path / events, *copies, *map(temporary_sibling, copies)]


def check_path_lengths(project: Project, folder: Path, config: dict[Any, Any], *, resumes: bool) -> Iterator[Finding]:
    """Refuses a launch whose saves would fail, and warns of one that could not be resumed or read in the archive."""
    files, archived = RunFiles(folder), RunFiles(archive.content_of(project, archive.new_id(folder.name)))
    behaviors = behavior_names(config) or ["My Behavior"]  # with default_settings alone, only the game knows them
    training = [path for behavior in behaviors for path in _while_training(files, behavior)]
    undone = files.attempt(_LATE_ATTEMPT).undone
    resuming = [undone / name for behavior in behaviors for name in _trainers_files(behavior)]
    archiving = [path for behavior in behaviors for path in _while_training(archived, behavior)]
    for paths, needed, consequence in (
        (training, True, "The run could not save its files"),
        (resuming, resumes, "A resume of this run could not keep its earlier files safe"),
        (archiving, False, "If this run goes to the archive, some of its files cannot be read until it is restored"),
    ):
        longest = max(paths, key=path_limit.excess)
        if excess := path_limit.excess(longest):
            message = f"{consequence}, because a path would be {excess} characters longer than Windows allows."
            yield Finding("path_too_long", "error" if needed else "warning", message, str(longest), path_limit.FIX)
            return
