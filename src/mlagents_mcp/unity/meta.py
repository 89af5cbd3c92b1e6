"""The `.meta` file beside each asset, whose GUID is what scenes and prefabs refer to."""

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
    """A fresh GUID and its `.meta`, which names no importer: Unity fills in the one that the project has."""
    guid = uuid.uuid4().hex
    return guid, f"fileFormatVersion: 2\nguid: {guid}\n".encode()
