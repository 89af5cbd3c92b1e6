"""Reads and makes `.meta` files, which hold the GUID by which scenes and prefabs refer to an asset."""

import re
import uuid
from pathlib import Path

_GUID = re.compile(rb"^guid: *['\"]?([0-9a-fA-F]{32})\b", re.MULTILINE)
_HEAD_BYTES = 1024


def guid_in(meta: bytes) -> str | None:
    # Each side of a merge conflict has its own GUID, and Unity accepts neither.
    found = set(_GUID.findall(meta, 0, _HEAD_BYTES))
    return found.pop().decode().lower() if len(found) == 1 else None


def read_guid(asset_path: Path) -> str | None:
    try:
        with open(f"{asset_path}.meta", "rb") as file:
            return guid_in(file.read(_HEAD_BYTES))
    except OSError:
        return None


def new_model_meta(unity_root: Path) -> tuple[str, bytes]:
    """Returns a new GUID and its `.meta` text. It names no importer, so Unity fills in the project's own."""
    guid = uuid.uuid4().hex
    return guid, f"fileFormatVersion: 2\nguid: {guid}\n".encode()
