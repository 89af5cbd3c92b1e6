"""Which scene a project trains in, and which of its saved files make up that game."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.unity.assets import HIERARCHIES, SCRIPT, File, list_assets
from mlagents_mcp.unity.meta import read_guid
from mlagents_mcp.unity.project import scan
from mlagents_mcp.unity.settings import listed_scenes

SCENE = ".unity"

_MOST_NAMED = 12


def scenes_with_agents(unity_root: Path, behaviors: Collection[str] = ()) -> list[str]:
    """Returns the scenes that hold an agent which would train, or else those that refer to the prefab of one."""
    found = scan(unity_root)
    trained = [agent for agent in found.agents if agent.behavior_type == "default" or "type" in agent.left_to_code]
    assets = {agent.asset for agent in [agent for agent in trained if agent.behavior_name in behaviors] or trained}
    if holding := sorted(asset for asset in assets if asset.endswith(SCENE)):
        return holding
    guids = set(filter(None, (read_guid(unity_root / asset) for asset in assets)))
    return [path for path, used in found.references.items() if path.endswith(SCENE) and guids & set(used.split())]


def training_scene(unity_root: Path, asked: str | None, earlier: Sequence[str], behaviors: Collection[str] = ()) -> str:
    """`asked` is a path or a name. Of several that could be meant, it takes the first that was built `earlier`."""
    every = [file.path for file in list_assets(unity_root).of_kind(SCENE)]
    if asked:
        ending = "/" + asked.replace("\\", "/").removeprefix("./").casefold().removesuffix(SCENE) + SCENE
        scenes = [path for path in every if f"/{unity_root.as_posix()}/{path}".casefold().endswith(ending)]
    else:
        scenes = scenes_with_agents(unity_root, behaviors) or every
    if len(scenes) == 1:
        return scenes[0]
    if not asked and (last := next((scene for scene in earlier if scene in scenes), None)):
        return last
    if not every:
        raise Failure("scene_needed", "The project has no saved scene.", "Save the training scene in Unity.")
    shown = scenes or every
    named = ", ".join(shown[:_MOST_NAMED]) + (", and more" if shown[_MOST_NAMED:] else "")
    if scenes:
        message = f"{len(scenes)} scenes could be the one to train in: {named}."
    else:
        nearest = did_you_mean(asked or "", (PurePosixPath(path).stem for path in every))
        message = f"There is no scene {asked!r}. {nearest}The project has: {named}."
    raise Failure("scene_needed", message, "Name it once, with build_game(scene='NAME').", scenes=shown)


def game_files(unity_root: Path) -> list[File]:
    """Returns the saved scenes, prefabs and scripts, but for the scripts that only the Editor runs."""
    files = list_assets(unity_root).of_kind(*HIERARCHIES, SCRIPT)
    return [file for file in files if not (file.path.endswith(SCRIPT) and "/Editor/" in file.path)]


def saved_since(unity_root: Path, since: float) -> list[str]:
    """Returns those of the game's files that are newer. A scene counts if it is in the scene list or has agents."""
    # A date in the future comes from a zip file or another machine's clock, and says nothing.
    newer = [file.path for file in game_files(unity_root) if since < file.modified_ns / 1e9 < time.time() + 60]
    if not any(path.endswith(SCENE) for path in newer):
        return newer
    scenes = {*listed_scenes(unity_root), *scenes_with_agents(unity_root)}
    return [path for path in newer if path in scenes or not path.endswith(SCENE)]
