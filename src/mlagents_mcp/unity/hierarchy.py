"""Reads the objects of a scene or prefab, with nested prefabs expanded and their overrides applied."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mlagents_mcp.unity.documents import BrokenAsset, documents, field_path, read_scalar

MAX_OBJECTS = 500_000
BEHAVIOR_PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"

GAME_OBJECT, TRANSFORM, COMPONENT, UNREADABLE_PREFAB = range(4)

Key = tuple[int, ...]
"""The ids of the prefab instances that lead to an object, then its id in its own file."""

_KINDS = {b"1": GAME_OBJECT, b"4": TRANSFORM, b"224": TRANSFORM, b"114": COMPONENT}
_ID = rb"\{fileID: (-?\d{1,20})"
_HEADER = re.compile(rb"(1|4|224|114|1001) &(-?\d{1,20})( stripped)?")
_OWNER = re.compile(rb"m_GameObject: " + _ID)
_FATHER = re.compile(rb"m_Father: " + _ID)
_SCRIPT = re.compile(rb"m_Script: \{fileID: -?\d+,\s+guid: ([0-9a-f]{32})")
_SOURCE = re.compile(rb"m_SourcePrefab: \{fileID: \d+,\s+guid: ([0-9a-f]{32})")
_PARENT = re.compile(rb"m_TransformParent: " + _ID)
_ORIGINAL = re.compile(rb"m_CorrespondingSourceObject: " + _ID)
_INSTANCE = re.compile(rb"m_PrefabInstance: " + _ID)
_REMOVED = re.compile(rb"m_Removed(?:Components|GameObjects):((?:\s+- \{[^{}]*\})+)")
_OVERRIDE = re.compile(
    rb"- target: " + _ID + rb"[^{}]*\}\s+propertyPath: (.*)\n +value:(.*(?:\n(?: {7}.*)?)*?)\n"
    rb" +objectReference: \{fileID: -?\d+(?:,\s+guid: ([0-9a-f]{32}))?"
)


class Node(NamedTuple):
    """A GameObject, transform or component.

    The parent of a transform or component is its GameObject, and that of a GameObject is its parent's transform.
    """

    kind: int
    parent: Key | None
    document: bytes = b""
    script: str = ""
    overrides: tuple[tuple[bytes, bytes, bytes], ...] = ()

    def overridden(self) -> dict[str, str]:
        """Returns the values that prefab overrides give this object, by property path."""
        values = {}
        for path, value, guid in self.overrides:
            name = field_path(path.decode(errors="replace"))
            values[name], values[f"{name}.guid"] = read_scalar(value.strip()), guid.decode()
        return values


@dataclass
class Hierarchy:
    """All objects of a scene or prefab, including those of its nested prefabs."""

    nodes: dict[Key, Node] = field(default_factory=dict)
    keys: dict[int, Key] = field(default_factory=dict)
    """Each object's key, by the file id that overrides in other files use for it."""

    def ancestors(self, key: Key | None) -> Iterator[Key]:
        """Yields the object itself, and then each of its ancestors."""
        seen = set()
        while key in self.nodes and key is not None and key not in seen:
            seen.add(key)
            yield key
            key = self.nodes[key].parent


class _Instance(NamedTuple):
    id: int
    source: str
    parent: int
    document: bytes


def read_hierarchy(
    data: bytes, prefab: Callable[[str], Hierarchy | None], needed: Callable[[str], bool] = lambda guid: True
) -> Hierarchy:
    """Parses a scene or prefab.

    `prefab` looks up a nested prefab by GUID, and returns None for an imported mesh. A prefab that is not `needed` is
    expanded only if it is below an agent, or if other objects are attached to it.
    """
    own: dict[int, tuple[int, bytes, str]] = {}
    parents: dict[int, int] = {}
    instances: list[_Instance] = []
    stripped: dict[int, tuple[int, int]] = {}
    for document in documents(data):
        if not (header := _HEADER.match(document)):
            continue
        id_, kind = int(header[2]), _KINDS.get(header[1])
        if header[3]:
            stripped[id_] = (_id(_INSTANCE, document), _id(_ORIGINAL, document))
        elif kind is None:
            if source := _SOURCE.search(document):
                instances.append(_Instance(id_, source[1].decode(), _id(_PARENT, document), document))
        else:
            script = _SCRIPT.search(document) if kind == COMPONENT else None
            own[id_] = (kind, document, script[1].decode() if script else "")
            if kind != GAME_OBJECT:
                parents[id_] = _id(_OWNER, document)
            if kind == TRANSFORM:
                parents[parents[id_]] = _id(_FATHER, document)

    hierarchy = Hierarchy(keys={id_: (id_,) for id_ in own})
    used_as_parent = {*parents.values(), *(instance.parent for instance in instances)}
    hosts = {instance for id_, (instance, _) in stripped.items() if id_ in used_as_parent}
    first = {each.id: (each, prefab(each.source)) for each in instances if each.id in hosts or needed(each.source)}
    for id_, (instance_id, original) in stripped.items():
        if instance_id in first:
            source_hierarchy = first[instance_id][1]
            inner = source_hierarchy.keys.get(original) if source_hierarchy else None
            hierarchy.keys[id_] = (instance_id, *(inner or (original,)))
    for id_, (kind, document, guid) in own.items():
        hierarchy.nodes[id_,] = Node(kind, hierarchy.keys.get(parents.get(id_, 0)), document, guid)
    # An object that we cannot read, such as a bone of a mesh, must still link its children to its parent.
    for id_, (instance_id, _) in stripped.items():
        if instance_id in first:
            hierarchy.nodes[hierarchy.keys[id_]] = Node(TRANSFORM, hierarchy.keys.get(first[instance_id][0].parent))
    _expand_all(hierarchy, list(first.values()))

    agents = {node.parent for node in hierarchy.nodes.values() if node.script == BEHAVIOR_PARAMETERS}
    rest = [each for each in instances if each.id not in first]
    below_agents = [
        each for each in rest if not agents.isdisjoint(hierarchy.ancestors(hierarchy.keys.get(each.parent)))
    ]
    _expand_all(hierarchy, [(each, prefab(each.source)) for each in below_agents])
    return hierarchy


def _id(pattern: re.Pattern[bytes], document: bytes) -> int:
    found = pattern.search(document)
    return int(found[1]) if found else 0


def _expand_all(hierarchy: Hierarchy, instances: list[tuple[_Instance, Hierarchy | None]]) -> None:
    if sum(len(source.nodes) for _, source in instances if source) > MAX_OBJECTS:
        raise BrokenAsset(f"nests more than the limit of {MAX_OBJECTS:,} objects and components")
    for instance, source in instances:
        if source:
            _expand(hierarchy, instance, source)


def _expand(hierarchy: Hierarchy, instance: _Instance, source: Hierarchy) -> None:
    """Copies a prefab's objects into the hierarchy, applying the instance's overrides and removals."""
    overrides: dict[Key | None, list[tuple[bytes, bytes, bytes]]] = {}
    for target, path, value, guid in _OVERRIDE.findall(instance.document):
        overrides.setdefault(source.keys.get(int(target)), []).append((path, value, guid))
    listed = b"".join(_REMOVED.findall(instance.document))
    removed = {source.keys.get(int(id_)) for id_ in re.findall(_ID, listed)}

    root = hierarchy.keys.get(instance.parent)
    for key, node in source.nodes.items():
        if not removed or removed.isdisjoint(source.ancestors(key)):
            parent = (instance.id, *node.parent) if node.parent else root
            applied = (*node.overrides, *overrides[key]) if key in overrides else node.overrides
            hierarchy.nodes[(instance.id, *key)] = Node(node.kind, parent, node.document, node.script, applied)
    for id_, key in source.keys.items():
        # Unity computes the id of a nested object like this, and does not save it in any file.
        hierarchy.keys.setdefault((instance.id ^ id_) & 0x7FFF_FFFF_FFFF_FFFF, (instance.id, *key))
