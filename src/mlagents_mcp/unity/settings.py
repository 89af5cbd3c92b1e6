"""Reads a project's settings, and writes those that a build for training needs."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from mlagents_mcp.unity.meta import read_guid

PLAYER_SETTINGS = "ProjectSettings/ProjectSettings.asset"
BUILD_SETTINGS = "ProjectSettings/EditorBuildSettings.asset"

# Several copies have to run side by side, in windows that are not in front, and to leave a log.
_FOR_TRAINING = {
    b"runInBackground": 1,
    b"visibleInBackground": 1,
    b"forceSingleInstance": 0,
    b"fullscreenMode": 3,
    b"displayResolutionDialog": 0,
    b"usePlayerLog": 1,
}
_BACKEND = re.compile(rb"(\n  scriptingBackend:\r?(?:\n    .*)*?\n    Standalone: )\d+")
_SCENES = re.compile(rb"^  m_Scenes:.*\n(?:  [- ] .*\n)*", re.MULTILINE)
_NO_SCENES = (
    b"%YAML 1.1\n%TAG !u! tag:unity3d.com,2011:\n--- !u!1045 &1\nEditorBuildSettings:\n  m_ObjectHideFlags: 0\n"
    b"  serializedVersion: 2\n  m_Scenes: []\n  m_configObjects: {}\n"
)


def _read(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""


def runs_in_background(unity_root: Path) -> bool | None:
    found = re.search(rb"^  runInBackground: (\d)", _read(unity_root / PLAYER_SETTINGS), re.MULTILINE)
    return found[1] != b"0" if found else None


def player_settings_for_training(unity_root: Path) -> bytes:
    """Also chooses Mono, since IL2CPP needs a module of its own and takes far longer to build."""
    data = _read(unity_root / PLAYER_SETTINGS)
    for key, value in _FOR_TRAINING.items():
        data = re.sub(rb"(?m)^(  %b: )\d+" % key, rb"\g<1>%d" % value, data)
    return _BACKEND.sub(rb"\g<1>0", data)


def listed_scenes(unity_root: Path) -> list[str]:
    """Returns the ticked scenes of the project's scene list that still exist."""
    if found := _SCENES.search(_read(unity_root / BUILD_SETTINGS)):
        with suppress(yaml.YAMLError, KeyError, TypeError):
            entries = yaml.load(found[0], yaml.BaseLoader)["m_Scenes"]
            ticked = (entry["path"] for entry in entries if entry["enabled"] == "1")
            return [path for path in ticked if (unity_root / path).is_file()]
    return []


def build_settings_with(unity_root: Path, scenes: Sequence[str]) -> bytes:
    lines = ["  m_Scenes:"]
    for scene in scenes:
        guid = read_guid(unity_root / scene) or "0" * 32
        lines += ["  - enabled: 1", f"    path: {json.dumps(scene, ensure_ascii=False)}", f"    guid: {guid}"]
    data = _read(unity_root / BUILD_SETTINGS)
    return _SCENES.sub(lambda _: "\n".join([*lines, ""]).encode(), data if _SCENES.search(data) else _NO_SCENES)
