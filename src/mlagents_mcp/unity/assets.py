"""Lists the files of a Unity project that can affect an agent."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mlagents_mcp.host.files import is_link
from mlagents_mcp.unity.documents import BrokenAsset, require_text
from mlagents_mcp.unity.package import NAME

MAX_ASSET_BYTES = 512 << 20

HIERARCHIES = (".prefab", ".unity")
SERIALIZED = (*HIERARCHIES, ".asset", ".preset", ".playable", ".controller")
MODELS = (".onnx", ".nn", ".sentis")
SCRIPT = ".cs"
RENDER_TEXTURE = ".rendertexture"

_RECOVERED_SCENES = "Assets/_Recovery"  # the Editor's copies of unsaved scenes, from after a crash
_HEAD_BYTES = 64
_SMALL_BYTES = 1 << 18
_WITH_GUID = (".prefab", SCRIPT, RENDER_TEXTURE, *MODELS)
_WANTED = (*SERIALIZED, *_WITH_GUID, *(f"{suffix}.meta" for suffix in _WITH_GUID))


class File(NamedTuple):
    """An asset file, with the size and times that it had when it was listed."""

    path: str
    """The path relative to the Unity project, with forward slashes."""
    location: str
    size: int
    modified_ns: int
    changed_ns: int

    def read(self) -> bytes:
        if self.size > MAX_ASSET_BYTES:
            raise BrokenAsset(f"is over the limit of {MAX_ASSET_BYTES >> 20} MB for an asset")
        with open(self.location, "rb", buffering=0) as file:
            return file.readall()

    def read_serialized(self) -> bytes:
        """Reads a text asset. A large binary one is rejected from its first bytes, without reading the rest."""
        if self.size > _SMALL_BYTES:
            with open(self.location, "rb", buffering=0) as file:
                require_text(file.read(_HEAD_BYTES))
        data = self.read()
        require_text(data[:_HEAD_BYTES])
        return data


@dataclass
class Listing:
    """The asset files that were found, and a sentence for each path that had to be skipped."""

    files: dict[str, File] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def of_kind(self, *suffixes: str) -> list[File]:
        return [file for path, file in self.files.items() if path.lower().endswith(suffixes)]


def list_assets(unity_root: Path) -> Listing:
    """Lists Assets and embedded packages, except ML-Agents itself, whose test models are not the user's."""
    listing = Listing()
    folders = []
    for name in ("Packages", "Assets"):
        if is_link(unity_root / name):
            listing.skipped.append(f"{name} is a link, which is not followed")
        elif (unity_root / name).is_dir():
            folders.append(name)
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(unity_root / folder) as entries:
                for entry in entries:
                    _visit(entry, f"{folder}/{entry.name}", listing, folders)
        except OSError as error:
            listing.skipped.append(f"{folder} cannot be listed: {error.strerror}")
    listing.files = dict(sorted(listing.files.items()))
    return listing


def _visit(entry: os.DirEntry[str], path: str, listing: Listing, folders: list[str]) -> None:
    name = entry.name.lower()
    if name[0] == "." or name[-1] == "~" or name == "cvs" or path == _RECOVERED_SCENES:
        return
    if entry.is_file(follow_symlinks=False):
        if name.endswith(_WANTED):
            try:
                found = entry.stat()
            except FileNotFoundError:  # The Editor replaces files as it saves.
                return
            listing.files[path] = File(path, entry.path, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    elif is_link(Path(entry.path)):
        if name.endswith(_WANTED) or os.path.isdir(entry.path):
            listing.skipped.append(f"{path} is a link, which is not followed")
    elif entry.is_dir() and not path.startswith(f"Packages/{NAME}"):
        folders.append(path)
