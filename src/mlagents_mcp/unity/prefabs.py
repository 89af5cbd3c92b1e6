"""Finds the agents in scenes and prefabs, including those inside nested prefabs."""

from mlagents_mcp.unity.assets import File
from mlagents_mcp.unity.documents import BrokenAsset
from mlagents_mcp.unity.hierarchy import BEHAVIOR_PARAMETERS, UNREADABLE_PREFAB, Hierarchy, Node, read_hierarchy
from mlagents_mcp.unity.saved_agents import SavedAgent, saved_agents

MAX_NESTING = 64


class Prefabs:
    """A project's prefabs, each of which is expanded once, when it is first needed."""

    def __init__(self, by_guid: dict[str, File], references: dict[str, str]) -> None:
        """`references` holds the GUIDs that each readable asset refers to, by the asset's path."""
        self._by_guid = by_guid
        self._references = references
        self._expanded: dict[str, Hierarchy] = {}
        self._expanding: list[str] = []
        users: dict[str, list[str]] = {}
        for guid, file in by_guid.items():
            for used in references.get(file.path, "").split():
                users.setdefault(used, []).append(guid)
        self._with_agents = {BEHAVIOR_PARAMETERS}
        waiting = [BEHAVIOR_PARAMETERS]
        for guid in waiting:
            waiting += (found := set(users.get(guid, ())) - self._with_agents)
            self._with_agents |= found

    def may_hold_agents(self, file: File) -> bool:
        return not self._with_agents.isdisjoint(self._references.get(file.path, "").split())

    def used_by(self, file: File) -> list[File]:
        """Returns every prefab that the asset refers to, at any depth."""
        found: dict[str, File] = {}
        waiting = [file]
        for each in waiting:
            for guid in self._references.get(each.path, "").split():
                if guid in self._by_guid and guid not in found:
                    found[guid] = self._by_guid[guid]
                    waiting.append(found[guid])
        return list(found.values())

    def agents(self, file: File) -> list[SavedAgent]:
        return saved_agents(read_hierarchy(file.read_serialized(), self._prefab, self._with_agents.__contains__))

    def _prefab(self, guid: str) -> Hierarchy | None:
        file = self._by_guid.get(guid)
        if file is None:
            return None
        if file.path not in self._references:
            return Hierarchy({(0,): Node(UNREADABLE_PREFAB, None)})
        if guid in self._expanding:
            raise BrokenAsset(f"nests {file.path}, which nests itself")
        if len(self._expanding) >= MAX_NESTING:
            raise BrokenAsset(f"nests prefabs over the limit of {MAX_NESTING} deep")
        if guid not in self._expanded:
            self._expanding.append(guid)
            try:
                self._expanded[guid] = read_hierarchy(file.read_serialized(), self._prefab)
            finally:
                self._expanding.pop()
        return self._expanded[guid]
