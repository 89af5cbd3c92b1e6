"""Finds runs and configs where people keep them, by a search that is bounded in depth and in folders read."""

import os
import re
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mlagents_mcp.host.files import is_link, same_folder

_SKIPPED = {"library", "temp", "obj", "node_modules", "site-packages", "__pycache__", "_recovery"}
_PYTHON_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_USED_IN_ENVIRONMENT = {"results", "config", "Scripts", "bin"}  # people train where they activated it
_BEHAVIOR_FILE = re.compile(r"checkpoint\.pt$|events\.out\.tfevents\.")
_LIKELY = re.compile(r"result|config|train|assets$", re.IGNORECASE)
_CONFIG_KEY = re.compile(rb"^(?:\xef\xbb\xbf)?(?:behaviors|default_settings)\s*:", re.MULTILINE)
_CONFIG_HEAD_BYTES = 2**16


class Reach(NamedTuple):
    """How many levels down a search goes, and how many folders it reads at most."""

    depth: int
    folders: int


NEAR = Reach(2, 100)  # cheap enough for every start and every listing
FAR = Reach(7, 3000)


class _Folder(NamedTuple):
    path: Path
    folders: list[str]
    files: list[str]

    @property
    def run(self) -> Path | None:
        """The run that this folder is, or that it is a behavior of."""
        if "run_logs" in self.folders or "configuration.yaml" in self.files:
            return self.path
        if ".mlagents-mcp" in self.folders and os.path.exists(self.path / ".mlagents-mcp/run.json"):
            return self.path
        return self.path.parent if any(map(_BEHAVIOR_FILE.match, self.files)) else None


def _walk(root: Path, reach: Reach, closed: Container[Path] = ()) -> Iterator[_Folder]:
    """Yields folders level by level, with likely names first. It reads nothing inside those that are in `closed`."""
    waiting, left = deque([(root, 0)]), reach.folders
    while waiting and left:
        path, depth = waiting.popleft()
        if depth and (path in closed or path.parent in closed or is_link(path)):
            continue
        left -= 1
        found = _Folder(path, [], [])
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                (found.folders if entry.is_dir() else found.files).append(entry.name)
        if depth and not _PYTHON_ENVIRONMENT.isdisjoint((*found.files, *found.folders)):
            found.folders[:] = _USED_IN_ENVIRONMENT.intersection(found.folders)
        yield found
        if depth < reach.depth and found.run != path:
            for name in sorted(found.folders):
                if name[0] != "." and name.lower() not in _SKIPPED:
                    (waiting.appendleft if _LIKELY.search(name) else waiting.append)((path / name, depth + 1))


def holds_runs(folder: Path) -> bool:
    return any(one.run and one.run.parent == folder for one in _walk(folder, NEAR))


def results_nearby(root: Path, besides: Path) -> list[Path]:
    """Returns the folders that hold runs and have the trainer's default name, up to three levels down."""
    named = (
        one.path / name for one in _walk(root, NEAR, {besides}) for name in one.folders if name.lower() == "results"
    )
    return sorted(path for path in named if not same_folder(path, besides) and holds_runs(path))


def results_anywhere(root: Path, besides: Path) -> list[Path]:
    """Returns the folders of any name that hold runs."""
    found: set[Path] = set()
    closed = {besides}
    # Runs may also lie in subfolders of the results folder, which gets a search of its own so that it cannot use up
    # the search of the project.
    for start, skipped in ((root, closed), (besides, set[Path]())):
        for one in _walk(start, FAR if start == root else NEAR, skipped):
            if one.run and one.run.parent.is_relative_to(start) and one.run.parent != besides:
                found.add(one.run.parent)
                skipped.add(one.run if one.run.parent == root else one.run.parent)
    return sorted(folder for folder in found if not same_folder(folder, besides))


def configs_anywhere(root: Path, besides: Container[Path]) -> list[Path]:
    """Returns the YAML files that look like trainer configs, without those that the trainer saved in runs."""
    folders = (one for one in _walk(root, FAR, besides) if one.run != one.path or one.path == root)
    files = (one.path / name for one in folders for name in one.files if name.lower().endswith((".yaml", ".yml")))
    return sorted(filter(_is_config, files))


def _is_config(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_CONFIG_KEY.search(file.read(_CONFIG_HEAD_BYTES)))
    return False
