"""The builds that we have made of a project, and whether any build is older than the project."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host.files import sha256, subfolders
from mlagents_mcp.project.records import Record, load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.builds import built_at, meant_build
from mlagents_mcp.unity.project import find_unity_root
from mlagents_mcp.unity.scenes import SCENE, game_files, saved_since

Target = Literal["windows", "macos", "linux"]

RECORD_NAME = "mlagents-mcp-build.json"
MIRROR = "mirror"
BUILDS = "builds"

_MOST_NAMED = 5


class Source(NamedTuple):
    """A file of the project as it was built."""

    size: int
    modified_ns: int
    sha256: str


class BuildRecord(Record):
    """What a build was made from. It lies beside the program, and is written only once the build is whole."""

    made_at: float
    program: str
    target: Target
    scenes: list[str]
    digest: str  # of everything that went into it
    sources: dict[str, Source]


def made_builds(project: Project) -> dict[Path, BuildRecord]:
    """Returns them by their folders, the newest first."""
    folders = map(Path, subfolders(project.store / BUILDS))
    found = {folder: record for folder in folders if (record := load_if_sound(BuildRecord, folder / RECORD_NAME))}
    return dict(sorted(found.items(), key=lambda pair: -pair[1].made_at))


def _changed(unity_root: Path, record: BuildRecord) -> Iterator[str]:
    """Goes by content, since git and copying renew a file's date."""
    for file in game_files(unity_root):
        built = record.sources.get(file.path)
        is_untouched = built is not None and built[:2] == (file.size, file.modified_ns)
        if not is_untouched and (file.path in record.scenes or not file.path.endswith(SCENE)):
            with suppress(OSError):  # the Editor replaces files as it saves
                if built is None or built.sha256 != sha256(Path(file.location)):
                    yield file.path


def named(paths: list[str]) -> str:
    return ", ".join(paths[:_MOST_NAMED]) + (f", and {len(paths) - _MOST_NAMED} more" if paths[_MOST_NAMED:] else "")


def check_stale(project: Project, game: GameSettings) -> Iterator[Finding]:
    root = find_unity_root(project.root)
    build = meant_build(project.root, game.env_path) if game.env_path else None
    if not (root and build):
        return
    if record := load_if_sound(BuildRecord, build.parent / RECORD_NAME):
        changed = list(_changed(root, record))
    else:
        made_at = built_at(project.root, game.env_path)
        changed = saved_since(root, made_at) if made_at else []
    if changed:
        message = f"The build {game.env_path} is older than the project, so it may not be the game that you see."
        fix = "build_game makes a new one. Give its env_path."
        yield Finding("build_stale", "warning", message, f"Saved since it was built: {named(changed)}.", fix)
