"""A whole Unity project, a Unity that builds it, and presses of Play."""

import json
import sys
from pathlib import Path

from mlagents_mcp.game.relay import Relay
from mlagents_mcp.host.launcher import write_launcher
from support.builds import player_command
from support.unity import (
    HEADER,
    game_object,
    instance,
    write_agent_prefab,
    write_asset,
    write_documents,
    write_manifest,
)
from support.workspace import until

VERSION = "2022.3.10f1"
SCENE = "Assets/Scenes/Training.unity"
PLAYER_SETTINGS = HEADER + (
    "--- !u!129 &1\nPlayerSettings:\n  runInBackground: 0\n  forceSingleInstance: 1\n  fullscreenMode: 1\n"
    "  scriptingBackend:\n    Android: 1\n    Standalone: 1\n  il2cppCompilerConfiguration:\n    Standalone: 1\n"
)
BUILD_SETTINGS = HEADER + (
    "--- !u!1045 &1\nEditorBuildSettings:\n  m_Scenes:\n  - enabled: 1\n    path: Assets/Scenes/Menu.unity\n"
    "    guid: 00000000000000000000000000000000\n  - enabled: 1\n    path: Assets/Scenes/Deleted.unity\n"
    "    guid: 00000000000000000000000000000000\n  m_configObjects: {}\n"
)


def write_project(root, *switches, model_guid=None):
    """As a game is left: a menu comes first, the training scene is not listed, and the settings are for shipping."""
    write_manifest(root, "3.0.0")
    prefab = write_agent_prefab(root / "Assets/Seeker.prefab", "Seeker", model_guid=model_guid)
    write_documents(root / SCENE, instance(1, prefab))
    write_documents(root / "Assets/Scenes/Menu.unity", game_object(1, "Canvas"))
    write_asset(root / "Assets/Arena.cs", f"// game: {' '.join(map(str, switches))}\npublic class Arena {{ }}\n")
    (root / "ProjectSettings").mkdir(exist_ok=True)
    (root / "ProjectSettings/ProjectVersion.txt").write_text(f"m_EditorVersion: {VERSION}\n")
    (root / "ProjectSettings/ProjectSettings.asset").write_text(PLAYER_SETTINGS)
    (root / "ProjectSettings/EditorBuildSettings.asset").write_text(BUILD_SETTINGS)
    return prefab


class Unity:
    """An installed Editor, which MLAGENTS_UNITY names."""

    def __init__(self, project):
        self.folder = project.root.parent / "Unity Hub"
        self.folder.mkdir()
        self.hold = self.folder / "hold"
        self._python = project.python
        self.set()
        script = Path(__file__).with_name("unity_program.py")
        program = write_launcher(self.folder / "Unity", Path(sys.executable), script, [str(self.folder / "has.json")])
        project.env["MLAGENTS_UNITY"] = str(program)

    def set(self, **changes):
        usual = {"python": str(self._python), "licence": True, "modules": ["win64", "linux64", "osxuniversal"]}
        (self.folder / "has.json").write_text(json.dumps(usual | changes))

    @property
    def starts(self):
        return len((self.folder / "starts").read_text()) if (self.folder / "starts").exists() else 0


def press_play(project, *switches):
    """Returns the Editor's process, which ends when it leaves Play mode."""
    project.server  # noqa: B018 -- which gives this process the project's cache
    before = until(lambda: (state := Relay(project.settings).state).address and state)
    editor = project.spawn(*player_command(project.python, *switches))
    until(lambda: Relay(project.settings).state.pressed_at != before.pressed_at)
    return editor
