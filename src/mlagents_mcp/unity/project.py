"""Scans a Unity project's saved files for its agents and models."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import is_link, subfolders
from mlagents_mcp.unity import assets
from mlagents_mcp.unity.agent import Agent, describe_agent
from mlagents_mcp.unity.assets import File
from mlagents_mcp.unity.cache import Cache
from mlagents_mcp.unity.documents import BrokenAsset, Fields, referenced_guids
from mlagents_mcp.unity.managers import Managers
from mlagents_mcp.unity.meta import guid_in
from mlagents_mcp.unity.package import find_package
from mlagents_mcp.unity.parameters import ReadParameters, read_parameters
from mlagents_mcp.unity.prefabs import Prefabs
from mlagents_mcp.unity.saved_agents import SavedAgent
from mlagents_mcp.unity.scripts import Scripts, agent_builders
from mlagents_mcp.unity.sensors import Observation
from mlagents_mcp.unity.signature import Signature, read_signature

__all__ = ["Agent", "Model", "Observation", "Scan", "find_unity_root", "scan"]

# Unity bakes these in binary form whatever the project's settings, and they hold no agent or model.
_BAKED = re.compile(r"/(LightingData|NavMesh|OcclusionCullingData|(New )?Terrain)[^/]*\.asset$")
_LEVELS = 2


@dataclass
class Model:
    """A model file in the project, with its signature and the assets that refer to it."""

    path: str
    guid: str | None
    signature: Signature | None
    problem: str | None
    referenced_by: list[str]


@dataclass
class Scan:
    """The agents and models of a project, and a sentence for each asset that could not be read."""

    agents: list[Agent]
    models: list[Model]
    unreadable: list[str]
    builders: list[str] = field(default_factory=list)
    """The scripts that make further agents while the game runs."""
    references: dict[str, str] = field(default_factory=dict)
    """The GUIDs that each asset refers to, with spaces between them."""
    read: ReadParameters = field(default_factory=ReadParameters)


def find_unity_root(project_root: Path) -> Path | None:
    """Finds the folder that holds Assets: this one, the only one up to two levels below, or one up to two above."""
    level = [project_root]
    found: list[Path] = []
    for depth in range(_LEVELS + 1):
        children = {folder: list(map(Path, subfolders(folder))) for folder in level}
        # Compare the exact name, because Windows and macOS would also match a website's "assets" folder.
        roots = [folder for folder in level if any(child.name == "Assets" for child in children[folder])]
        if roots and depth == 0:
            return project_root
        found += roots
        level = [child for folder in level if folder not in roots for child in children[folder] if not is_link(child)]
    if len(found) > 1:
        found = [root for root in found if (root / "ProjectSettings").is_dir()]
    if len(found) == 1:
        return found[0]
    for parent in project_root.absolute().parents[:_LEVELS]:
        if str(parent / "Assets") in subfolders(parent):
            return parent
    return None


def scan(unity_root: Path) -> Scan:
    listing, cache = assets.list_assets(unity_root), Cache(unity_root)
    unreadable = listing.skipped

    def guid_of(file: File) -> str | None:
        return cache.get_or_none(_guid, listing.files.get(f"{file.path}.meta"))

    def by_guid(*suffixes: str) -> dict[str, File]:
        return {guid: file for file in reversed(listing.of_kind(*suffixes)) if (guid := guid_of(file))}

    references = {}
    for file in listing.of_kind(*assets.SERIALIZED):
        try:
            references[file.path] = cache.get(_references, file)
        except BrokenAsset as error:
            if not _BAKED.search(file.path):
                unreadable.append(f"{file.path} {error}")
    models = [_model(file, guid_of(file), references, cache) for file in listing.of_kind(*assets.MODELS)]
    model_paths = {model.guid: model.path for model in reversed(models) if model.guid}
    metas = {
        cache.get_or_none(_guid, meta): meta for meta in listing.of_kind(*(f"{kind}.meta" for kind in assets.MODELS))
    }
    prefabs = Prefabs(by_guid(".prefab"), references)
    scripts = Scripts(listing.of_kind(assets.SCRIPT), by_guid(assets.SCRIPT), cache)
    textures = by_guid(assets.RENDER_TEXTURE)

    def texture_size(guid: str) -> Fields:
        return cache.get_or_none(_texture_size, textures.get(guid)) or {}

    saved_in: dict[File, list[SavedAgent]] = {}
    for file in filter(prefabs.may_hold_agents, listing.of_kind(*assets.HIERARCHIES)):
        nested = [each for prefab in prefabs.used_by(file) for each in (prefab, listing.files[f"{prefab.path}.meta"])]
        try:
            saved_in[file] = cache.get(prefabs.agents, file, nested)
        except BrokenAsset as error:
            unreadable.append(f"{file.path} {error}")
    on_agents = {one["script"] for found in saved_in.values() for saved in found for one in saved["components"]}
    managers, agents = Managers(scripts, references, on_agents), []
    for file, found in saved_in.items():
        around = managers.of(file.path, guid_of(file)) if found else []
        try:
            agents += _merge_identical(
                describe_agent(file.path, saved, scripts, around, model_paths, texture_size) for saved in found
            )
        except BrokenAsset as error:
            unreadable.append(f"{file.path} {error}")
    for agent in agents:
        if agent.model_guid and not agent.model and agent.model_guid in metas:
            agent.missing_model = metas[agent.model_guid].path.removesuffix(".meta")
    if (package := find_package(unity_root)) and models:
        models = [
            replace(model, signature=model.signature and model.signature.as_loaded_by(package.version))
            for model in models
        ]
    builders = agent_builders(listing.of_kind(assets.SCRIPT), cache)
    read = read_parameters(listing.of_kind(assets.SCRIPT), cache)
    cache.save()
    return Scan(agents, models, sorted(unreadable), builders, references, read)


def _merge_identical(agents: Iterable[Agent]) -> list[Agent]:
    """Merges agents that differ only in what no model sees, such as the length of a ray."""
    merged: dict[str, Agent] = {}
    for agent in agents:
        same = repr((replace(agent, object_name="", count=0, left_to_code=frozenset()), sorted(agent.left_to_code)))
        merged.setdefault(same, replace(agent, count=0)).count += agent.count
    return list(merged.values())


def _model(file: File, guid: str | None, references: dict[str, str], cache: Cache) -> Model:
    users = [path for path, guids in references.items() if guid in guids] if guid else []
    try:
        stored = cache.get(_signature, file)
    except BrokenAsset as error:
        return Model(file.path, guid, None, str(error), users)
    return Model(file.path, guid, Signature(**{key: _as_tuples(value) for key, value in stored.items()}), None, users)


def _as_tuples(value: Any) -> Any:
    """Restores the tuples that JSON turned into lists."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _guid(meta: File) -> str | None:
    return guid_in(meta.read())


def _references(file: File) -> str:
    return referenced_guids(file.read_serialized())


def _signature(file: File) -> dict[str, Any]:
    try:
        return asdict(read_signature(Path(file.location)))
    except Failure as failure:
        # Another program may only be holding the file open, so this failure must not be cached.
        if isinstance(failure.__cause__, OSError):
            raise failure.__cause__ from None
        raise BrokenAsset(f"{failure.message} {failure.fix}") from failure


def _texture_size(file: File) -> Fields:
    found = re.findall(r"\n  m_(Width|Height): (\d+)", file.read_serialized().decode(errors="replace"))
    return {name.lower(): value for name, value in found}
