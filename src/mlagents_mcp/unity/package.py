"""Finds which version of com.unity.ml-agents a project uses."""

import json
import os
import re
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mlagents_mcp.trainer.releases import NEWEST, RELEASES, Release
from mlagents_mcp.trainer.results import read_json

NAME = "com.unity.ml-agents"

_ACADEMY = "Runtime/Academy.cs"
_API_VERSION = re.compile(r'k_ApiVersion\s*=\s*"([\d.]+)"')
_VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})\.\d+[-+.\w]*")
_GIT = re.compile(r"^(git[+@:]|ssh:|https?:)|\.git($|[?#])")
_RELEASES = {
    "release_1": "1.0.0",
    "release_12": "1.7.2",
    "release_14": "1.8.1",
    "release_18": "2.1.0-exp.1",
    "release_19": "2.2.1-exp.1",
    "release_20": "2.3.0-exp.3",
    "release_21": "3.0.0-exp.1",
    "release_22": "3.0.0",
    "release_23": "4.0.0",
}
_API_OF_VERSION_1 = {0: "1.0.0", 7: "1.3.0", 8: "1.4.0", 9: "1.5.0"}


@dataclass(frozen=True)
class Package:
    """A project's ML-Agents package: its version, its source and the trainer API that it speaks."""

    version: str | None
    source: str
    api_version: str | None = None
    channels_first: bool | None = None
    problem: str | None = None


def find_package(unity_root: Path) -> Package | None:
    """Returns None when the project does not use ML-Agents."""
    packages = unity_root / "Packages"
    # An embedded package wins over the manifest, and its folder may have any name.
    for description in sorted(packages.glob("*/package.json")):
        if _lookup(description, "name") == NAME:
            return _from_folder(description.parent, f"file:{description.parent.name}")
    try:
        listed = _string_at(json.loads((packages / "manifest.json").read_bytes()), "dependencies", NAME)
    except FileNotFoundError:
        listed = None
    except (OSError, ValueError) as error:
        return Package(None, "", problem=f"Packages/manifest.json cannot be read: {error}.")
    # When ML-Agents is a dependency of another package, only the lock file lists it.
    source = listed or _lookup(packages / "packages-lock.json", "dependencies", NAME, "version")
    if not source:
        return None
    if _GIT.search(source):
        return _from_git(unity_root, source)
    if path := local_path(packages, source):
        return _from_disk(path, source)
    for folder in _cached_packages(unity_root):
        if _lookup(folder / "package.json", "version") == source:
            return _from_folder(folder, source)
    return _from_version(source, source)


def paired_release(package: Package | None) -> Release:
    """Returns the newest trainer that lays out images as the package does."""
    return RELEASES["0.30.0"] if package and package.channels_first is False else NEWEST


def _string_at(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def _lookup(path: Path, *keys: str) -> str | None:
    return _string_at(read_json(path), *keys)


def _cached_packages(unity_root: Path) -> list[Path]:
    return sorted((unity_root / "Library" / "PackageCache").glob(f"{NAME}@*"))


def _from_version(version: str | None, source: str, academy: bytes = b"") -> Package:
    """Takes the API version from the source of Academy.cs if it is given, or else from the package version."""
    stated = _API_VERSION.search(academy.decode(errors="replace"))
    numbers = _VERSION.fullmatch(version or "")
    if not numbers:
        return Package(None, source, stated[1] if stated else None)
    major, minor = int(numbers[1]), int(numbers[2])
    # Before 1.0, the API version was the same as the package version.
    known = {0: f"0.{minor}.0", 1: _API_OF_VERSION_1.get(minor), **dict.fromkeys((2, 3, 4), "1.5.0")}.get(major)
    return Package(version, source, stated[1] if stated else known, channels_first=major >= 3)


def _from_folder(folder: Path, source: str) -> Package:
    version = _lookup(folder / "package.json", "version")
    if version is None:
        return Package(None, source, problem=f"The package folder {folder} has no readable package.json.")
    try:
        return _from_version(version, source, (folder / _ACADEMY).read_bytes())
    except OSError:
        return _from_version(version, source)


def _from_git(unity_root: Path, source: str) -> Package:
    downloads = _cached_packages(unity_root)
    commit = _lookup(unity_root / "Packages" / "packages-lock.json", "dependencies", NAME, "hash") or ""
    # Unity 6 names the folder by a fingerprint rather than by the commit, and keeps only one.
    current = [folder for folder in downloads if commit.startswith(folder.name.partition("@")[2])] or downloads
    if len(current) == 1 and not _VERSION.fullmatch(current[0].name.partition("@")[2]):
        return _from_folder(current[0], source)
    revision = source.partition("#")[2].partition("?")[0]
    release = _RELEASES.get(revision.removesuffix("_branch"))
    return _from_version(release or re.split("[/_]", revision)[-1].removeprefix("v"), source)


def local_path(packages: Path, source: str) -> Path | None:
    """Returns where a `file:` dependency of the manifest in `packages` leads, even if nothing is there."""
    if not source.startswith("file:") or _GIT.search(source):
        return None
    written = re.sub(r"^file:(/+(?=[A-Za-z]:)|//(?=/))?", "", source).replace("\\", "/")
    decoded = packages / unquote(written)
    return decoded if os.path.exists(decoded) and not os.path.exists(packages / written) else packages / written


def _from_disk(path: Path, source: str) -> Package:
    written = source.removeprefix("file:")
    try:
        if path.is_dir():
            return _from_folder(path, source)
        if path.is_file():
            return _from_archive(path, source)
    except (OSError, EOFError, ValueError, KeyError, tarfile.TarError, zlib.error) as error:
        return Package(None, source, problem=f"The package at {written} cannot be read: {error}.")
    return Package(None, source, problem=f"Packages/manifest.json takes {NAME} from {written}, which does not exist.")


def _from_archive(path: Path, source: str) -> Package:
    found = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = member.name.removeprefix("./").partition("/")[2]
            if name in ("package.json", _ACADEMY) and (file := archive.extractfile(member)):
                found[name] = file.read(1 << 20)
    return _from_version(_string_at(json.loads(found["package.json"]), "version"), source, found.get(_ACADEMY, b""))
