"""inspect_agents on 5,000 assets and 500 MB, against reading every file once."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from large_game import make_project, read_once_seconds
from measuring import Row, call_seconds, ms, scratch_project

from support.workspace import Workspace

_REPEATS = 3


def _evict(root: Path) -> None:
    """Makes the system forget the files' contents, so that the next read comes from the disk."""
    os.sync()
    for path in filter(Path.is_file, root.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _round(project: Workspace, from_disk: bool) -> tuple[float, float, float]:
    server, cache = project.serve(), project.env["MLAGENTS_CACHE_DIR"]
    shutil.rmtree(cache, ignore_errors=True)
    server.ok("inspect_agents")  # past its imports
    shutil.rmtree(cache)
    if from_disk:
        _evict(project.root)
    plain = read_once_seconds(project.root)
    if from_disk:
        _evict(project.root)
    first, second = (call_seconds(server, "inspect_agents") for _ in range(2))
    server.close()
    return plain, first, second


def measure() -> Iterator[Row]:
    with scratch_project() as project:
        make_project(project.root)
        for from_disk, place in ((True, "from the disk"), (False, "already in the system's memory")):
            plain, first, second = map(median, zip(*(_round(project, from_disk) for _ in range(_REPEATS)), strict=True))
            measured = f"{first / plain:.1f} times one plain read ({ms(first)}, {ms(plain)})"
            yield Row(f"`inspect_agents`, 500 MB {place}", measured, "About 1; up to 1.5", first <= 1.5 * plain)
        measured = f"{second / first:.2f} of the first time ({ms(second)})"
        yield Row("The same a second time", measured, "Far less; up to 0.33", second <= first / 3)
