"""The copy of a project that is built. Unity writes into whatever it opens, so nothing in it is a link."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host.files import copy_atomically, files_under, retry_while_locked, write_atomically
from mlagents_mcp.unity import settings
from mlagents_mcp.unity.package import local_path
from mlagents_mcp.unity.project import scan

_MANIFEST = "Packages/manifest.json"
_FOLDERS = ("Assets", "Packages", "ProjectSettings")
_LOCAL_PACKAGES = "LocalPackages"
_LEFT_OUT = ("Assets/ML-Agents/Timers", "Assets/_Recovery")  # the Editor writes these by itself


@dataclass(frozen=True)
class Sources:
    """What the mirror is to hold, by its paths there."""

    files: dict[str, Path]
    rewritten: dict[str, bytes]


def _files_in(folder: Path, name: str, skipped: Collection[Path]) -> Iterator[tuple[str, Path]]:
    """Follows links, as Unity does. Leaves out hidden files, which Unity ignores, and a trainer's environment."""
    real = folder.resolve()
    if real in skipped or (folder / "pyvenv.cfg").exists():
        return
    with os.scandir(folder) as entries:
        listed = [entry for entry in entries if entry.name[0] != "."]
    for entry in listed:
        if entry.is_dir():
            yield from _files_in(Path(entry.path), f"{name}/{entry.name}", {*skipped, real})
        elif entry.is_file():
            yield f"{name}/{entry.name}", Path(entry.path)


def _local_packages(unity_root: Path, skipped: Collection[Path]) -> Sources:
    """Copies the packages that lie outside the project too, since Unity may write .meta files into them."""
    packages = (unity_root / "Packages").resolve()
    try:
        manifest = json.loads((unity_root / _MANIFEST).read_bytes())
        paths = {name: local_path(packages, source) for name, source in manifest.get("dependencies", {}).items()}
    except FileNotFoundError:
        return Sources({}, {})
    except (ValueError, AttributeError) as problem:
        raise Failure("build_failed", f"{_MANIFEST} cannot be read: {problem}.", "Mend it, and build again.") from None
    files: dict[str, Path] = {}
    for number, (name, path) in enumerate(paths.items()):
        if path is None:
            continue
        if not os.path.exists(path := Path(os.path.abspath(path))):
            message = f"{_MANIFEST} takes {name} from {path}, which does not exist."
            raise Failure("build_failed", message, "Correct that path, or add the package again in Unity.")
        if path.is_relative_to(packages):
            place = f"Packages/{path.relative_to(packages).as_posix()}"
        else:
            place = f"{_LOCAL_PACKAGES}/{name if name.replace('.', '').replace('-', '').isalnum() else number}"
            place += "" if path.is_dir() else ".tgz"
            files |= dict(_files_in(path, place, skipped)) if path.is_dir() else {place: path}
        manifest["dependencies"][name] = f"file:../{place}"
    return Sources(files, {_MANIFEST: json.dumps(manifest, indent=2).encode()})


def sources_of(unity_root: Path, results: Path, scenes: Sequence[str]) -> Sources:
    """The results folder may lie under Assets. Only those of its models are copied that an asset refers to."""
    skipped = {path.resolve() for path in (unity_root, results, *(unity_root / name for name in _LEFT_OUT))}
    local = _local_packages(unity_root, skipped)
    files = dict(local.files)
    for name in _FOLDERS:
        files |= dict(_files_in(unity_root / name, name, skipped)) if (unity_root / name).is_dir() else {}
    for model in scan(unity_root).models:
        used = (model.path, f"{model.path}.meta") if model.referenced_by else ()
        files |= {name: unity_root / name for name in used}
    rewritten = {**local.rewritten, settings.BUILD_SETTINGS: settings.build_settings_with(unity_root, scenes)}
    if settings.PLAYER_SETTINGS in files:
        rewritten[settings.PLAYER_SETTINGS] = settings.player_settings_for_training(unity_root)
    return Sources({name: path for name, path in sorted(files.items()) if name not in rewritten}, rewritten)


def stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns


def outdated(sources: Sources, mirror: Path) -> dict[str, Path]:
    """Returns the files whose copy is missing or differs, even if it was Unity that changed the copy."""
    return {
        name: path
        for name, path in sources.files.items()
        if not (mirror / name).is_file() or stamp(mirror / name) != stamp(path)
    }


def _remove_others(sources: Sources, mirror: Path) -> None:
    """A .meta file that Unity has made for something of the user's stays, or each build would import that again."""
    wanted = {*sources.files, *sources.rewritten}
    folders = {parent.as_posix() for name in wanted for parent in Path(name).parents}
    for top in filter(Path.is_dir, (mirror / name for name in (*_FOLDERS, _LOCAL_PACKAGES))):
        for path in files_under(top):
            name = path.relative_to(mirror).as_posix()
            owner = name.removesuffix(".meta")
            if not (name in wanted or owner in wanted or (owner != name and owner in folders)):
                retry_while_locked(path.unlink)
        for folder, _, _ in os.walk(top, topdown=False):
            if not os.listdir(folder):
                os.rmdir(folder)


def update(sources: Sources, mirror: Path, progress: Progress) -> None:
    _remove_others(sources, mirror)
    files = outdated(sources, mirror)
    for number, (name, path) in enumerate(files.items()):
        progress.report(f"Copying the project: {number:,} of {len(files):,} files")
        copy_atomically(path, mirror / name, durable=False)
    for name, data in sources.rewritten.items():
        (mirror / name).parent.mkdir(parents=True, exist_ok=True)
        if not (mirror / name).is_file() or (mirror / name).read_bytes() != data:
            write_atomically(mirror / name, data, durable=False)
