"""Finds the scripts that set an agent up from elsewhere, as a spawner or a game manager does."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from mlagents_mcp.unity.scripts import Script, Scripts

# These names belong to ML-Agents alone, so a script that uses one is at work on some agent.
_SETUP = frozenset(
    (
        *("SetModel", "BehaviorType", "BehaviorName", "BrainParameters", "ActionSpec", "NumContinuousActions"),
        *("BranchSizes", "VectorActionSize", "VectorObservationSize", "NumStackedVectorObservations"),
    )
)
_PART = re.compile("(Sensor|Actuator)Component")


class Managers:
    """Finds them by reference: a manager is saved in the agent's own asset, or in one that refers to its prefab."""

    def __init__(self, scripts: Scripts, references: Mapping[str, str], on_agents: Collection[str]) -> None:
        """`on_agents` has the GUIDs of the scripts on agents, each of which is taken to set up only its own."""
        self._scripts, self._references, self._on_agents = scripts, references, on_agents
        self._saved_in: dict[str, list[Script]] = {}

    def of(self, asset: str, guid: str | None) -> list[Script]:
        loaded_by_name = "/Resources/" in asset
        near = (
            path
            for path, guids in self._references.items()
            if path == asset or loaded_by_name or (guid and guid in guids)
        )
        return [script for path in near for script in self._in(path)]

    def _in(self, path: str) -> list[Script]:
        if path not in self._saved_in:
            guids = (one for one in self._references[path].split() if one not in self._on_agents)
            scripts = (one for one in map(self._scripts.find, guids) if one and "Agent" not in one.lineage)
            self._saved_in[path] = [
                one for one in map(_setup_only, scripts) if one.adds or one.members - {"BehaviorParameters"}
            ]
        return self._saved_in[path]


def _setup_only(script: Script) -> Script:
    # Many classes have a Model, so that one counts only in a script that knows of Behavior Parameters.
    wanted = _SETUP | {"Model", "BehaviorParameters"} if "BehaviorParameters" in script.members else _SETUP
    return replace(script, members=script.members & wanted, adds=frozenset(filter(_PART.search, script.adds)))
