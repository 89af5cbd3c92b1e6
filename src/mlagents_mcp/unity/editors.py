"""Finds the Unity Editor that a project was last saved with."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.executables import SYSTEM
from mlagents_mcp.host.files import subfolders

_PROGRAMS = {"Windows": "Editor/Unity.exe", "macOS": "Unity.app/Contents/MacOS/Unity", "Linux": "Editor/Unity"}
_SETTING = "set MLAGENTS_UNITY to the path of its program"


def editor_version(unity_root: Path) -> str | None:
    with suppress(OSError):
        text = (unity_root / "ProjectSettings/ProjectVersion.txt").read_text("utf-8-sig", errors="replace")
        versions = set(re.findall(r"^m_EditorVersion: *(\S+)", text, re.MULTILINE))
        return versions.pop() if len(versions) == 1 else None  # a merge conflict has two
    return None


def is_editor(program: Path) -> bool:
    program = program.resolve()
    return (program.parent / "Data").is_dir() or program.parent.name == "MacOS"


def _program_at(place: Path) -> Path | None:
    """Takes the program itself, its macOS bundle, or the folder of its version."""
    candidates = (place, place / "Contents/MacOS/Unity", place / _PROGRAMS[SYSTEM])
    return next((path for path in candidates if os.path.isfile(path)), None)


def _hub_setting(name: str) -> Any:
    home = Path(os.path.expanduser("~"))
    folders = {
        "Windows": os.environ.get("APPDATA") or home / "AppData/Roaming",
        "macOS": home / "Library/Application Support",
        "Linux": os.environ.get("XDG_CONFIG_HOME") or home / ".config",
    }
    with suppress(OSError, ValueError):
        return json.loads(Path(folders[SYSTEM], "UnityHub", name).read_bytes())
    return None


def _places() -> Iterator[tuple[str, Path]]:
    """Yields each version that the Hub has installed, or that was added to it by hand."""
    usual = {
        "Windows": Path(os.environ.get("PROGRAMFILES") or "C:/Program Files"),
        "macOS": Path("/Applications"),
        "Linux": Path(os.path.expanduser("~")),
    }[SYSTEM] / "Unity/Hub/Editor"
    chosen = _hub_setting("secondaryInstallPath.json")
    for root in [usual, Path(chosen)] if chosen and isinstance(chosen, str) else [usual]:
        # A Mac that has both kinds of one version adds the processor to the second one's folder.
        yield from ((re.sub("-(x86_64|arm64)$", "", Path(folder).name), Path(folder)) for folder in subfolders(root))
    with suppress(KeyError, TypeError):
        for entry in _hub_setting("editors-v2.json")["data"]:
            locations = entry["location"] if isinstance(entry["location"], list) else [entry["location"]]
            yield from ((str(entry["version"]), Path(location)) for location in locations)


def find_editor(unity_root: Path, setting: Path | None) -> Path:
    """Another version would convert the project, and so might build another game than the user sees."""
    if setting:
        if program := _program_at(setting):
            return program
        raise Failure(
            "invalid_setting", f"MLAGENTS_UNITY is {setting}, which is no program.", "Correct it or unset it."
        )
    if not (version := editor_version(unity_root)):
        message = "ProjectSettings/ProjectVersion.txt does not say which Unity the project needs."
        raise Failure("unity_missing", message, f"Open the project in Unity once, or {_SETTING}.")
    installed = {name: program for name, place in _places() if (program := _program_at(place))}
    if version not in installed:
        others = f" These were found: {', '.join(sorted(installed))}." if installed else ""
        message = f"Unity {version}, which the project needs, was not found on this machine.{others}"
        raise Failure("unity_missing", message, f"Install it in the Unity Hub, or {_SETTING}.")
    return installed[version]
