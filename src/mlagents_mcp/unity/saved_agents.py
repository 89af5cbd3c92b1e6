"""Finds each Behavior Parameters component in a hierarchy, with the saved components around it."""

import json
import re
from collections.abc import Iterator
from typing import TypedDict

from mlagents_mcp.unity.documents import BrokenAsset, Fields, read_fields, read_scalar
from mlagents_mcp.unity.hierarchy import (
    BEHAVIOR_PARAMETERS,
    COMPONENT,
    GAME_OBJECT,
    UNREADABLE_PREFAB,
    Hierarchy,
    Key,
    Node,
)
from mlagents_mcp.unity.sensors import SENSORS

MAX_AGENTS = 10_000

_NAME = re.compile(rb"\n  m_Name:(.*(?:\n {4}.*)*)")
_AGENT_FIELDS = re.compile(rb"\n  (?:agentParameters|[Mm]axStep):")
_DECISION_PERIOD = re.compile(rb"\n  DecisionPeriod: (\d+)")


class SavedComponent(TypedDict):
    """A script component on an agent or on one of its children."""

    script: str
    """The script's GUID. It is empty for a nested prefab that cannot be read."""
    on_child: bool
    has_agent_fields: bool
    fields: Fields


class SavedAgent(TypedDict):
    """An agent exactly as it was saved, before its scripts are taken into account."""

    object_name: str
    count: int
    active: bool
    parameters: Fields
    components: list[SavedComponent]
    scripts_above: list[str]


def saved_agents(hierarchy: Hierarchy) -> list[SavedAgent]:
    """Returns the hierarchy's agents. Those that differ only in name are merged and counted."""
    behaviors = [node for node in hierarchy.nodes.values() if node.script == BEHAVIOR_PARAMETERS]
    if len(behaviors) > MAX_AGENTS:
        raise BrokenAsset(f"holds more than the limit of {MAX_AGENTS:,} agents")
    reader = _Reader(hierarchy)
    merged: dict[str, SavedAgent] = {}
    for agent in map(reader.agent, behaviors):
        merged.setdefault(json.dumps({**agent, "object_name": ""}), agent)["count"] += 1
    return list(merged.values())


def _is_active(node: Node) -> bool:
    if node.kind != GAME_OBJECT:
        return True
    return node.overridden().get("isactive", "0" if b"\n  m_IsActive: 0" in node.document else "1") != "0"


def _name(node: Node) -> str:
    saved = _NAME.search(node.document)
    return node.overridden().get("name") or (read_scalar(saved[1].strip()) if saved else "")


class _Reader:
    def __init__(self, hierarchy: Hierarchy) -> None:
        self._hierarchy = hierarchy
        self._parsed: dict[bytes, Fields] = {}
        self._scripts_on: dict[Key, list[str]] = {}
        self._children: dict[Key | None, list[Key]] = {}
        for key, node in hierarchy.nodes.items():
            self._children.setdefault(node.parent, []).append(key)
            if node.script and node.parent:
                self._scripts_on.setdefault(node.parent, []).append(node.script)

    def agent(self, behavior: Node) -> SavedAgent:
        nodes, parameters = self._hierarchy.nodes, self._fields(behavior)
        ancestors = list(self._hierarchy.ancestors(behavior.parent))
        if not ancestors or "behaviorname" not in parameters:
            raise BrokenAsset("is cut short or damaged")
        return SavedAgent(
            object_name=_name(nodes[ancestors[0]]),
            count=0,
            active=all(_is_active(nodes[key]) for key in ancestors),
            parameters=parameters,
            components=list(self._components(ancestors[0])),
            scripts_above=sorted({script for key in ancestors[1:] for script in self._scripts_on.get(key, ())}),
        )

    def _components(self, agent: Key) -> Iterator[SavedComponent]:
        """Works like GetComponentsInChildren: it finds disabled components, but none on inactive objects."""
        waiting = [agent]
        for owner in waiting:
            for key in self._children.get(owner, ()):
                node = self._hierarchy.nodes[key]
                if node.kind == UNREADABLE_PREFAB or node.script not in ("", BEHAVIOR_PARAMETERS):
                    yield SavedComponent(
                        script=node.script,
                        on_child=owner != agent,
                        has_agent_fields=bool(_AGENT_FIELDS.search(node.document)),
                        fields=self._fields(node) if node.script in SENSORS else _decision_period(node),
                    )
                elif node.kind != COMPONENT and key != agent and _is_active(node):
                    waiting.append(key)

    def _fields(self, node: Node) -> Fields:
        if node.document not in self._parsed:
            self._parsed[node.document] = read_fields(node.document)
        fields = self._parsed[node.document] | node.overridden()
        # File ids are dropped, because they differ between copies that are otherwise the same.
        return {path: value for path, value in fields.items() if not path.endswith(".fileid")}


def _decision_period(node: Node) -> Fields:
    """Reads just DecisionPeriod, since components other than sensors are too many and too large to parse."""
    saved = _DECISION_PERIOD.search(node.document)
    return {"decisionperiod": node.overridden().get("decisionperiod", saved[1].decode())} if saved else {}
