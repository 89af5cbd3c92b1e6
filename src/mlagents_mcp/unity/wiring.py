"""Finds the scripts on and around an agent that can override its saved settings."""

import re
from dataclasses import dataclass, field
from typing import Literal

from mlagents_mcp.unity.saved_agents import SavedAgent, SavedComponent
from mlagents_mcp.unity.scripts import Script, Scripts
from mlagents_mcp.unity.sensors import SENSORS

DECISION_REQUESTER = "3a5c9d521e5ef4759a8246a07d52221e"

_AGENT = "88b6042bc9a5d4aa58d931eae49442e5"
_RECORDER = "f2902496c0120472b90269f94a0aec7e"
_AREA_REPLICATOR = "7fc26c3bda6fe4937b2264ffe43190b7"
_ACTUATORS = {"08e4b0da54cb4d56bfcbae22dd49ab8d": "Match3Actuator", "33005b124d7f841a191249baf2bacb2a": "InputActuator"}
_BUILT_IN = {DECISION_REQUESTER, _AGENT, _RECORDER, _AREA_REPLICATOR, *SENSORS, *_ACTUATORS}

Role = Literal["sensor", "actuator"]


@dataclass
class Wiring:
    """The scripts and components on and around one agent, sorted by what they do."""

    scripts: list[Script] = field(default_factory=list)
    agent_script: Script | None = None
    agent_unread: bool = False
    """The agent's own source, or a base class of it, was not found."""
    sensors: list[Script] = field(default_factory=list)
    actuators: list[str] = field(default_factory=list)
    requesters: list[SavedComponent] = field(default_factory=list)
    unread: set[Role] = field(default_factory=set)
    """The roles that components whose source was not found might have."""

    def setter(self, *members: str) -> str | None:
        """Returns the name of a script that assigns or calls one of these members."""
        return next((script.name for script in self.scripts if not script.members.isdisjoint(members)), None)

    def adder(self, component: str) -> str | None:
        """Returns the name of a script that adds a component whose class name matches the pattern."""
        return next((each.name for each in self.scripts if any(re.search(component, name) for name in each.adds)), None)


def read_wiring(saved: SavedAgent, scripts: Scripts) -> Wiring:
    wiring = Wiring(scripts=[script for guid in saved["scripts_above"] if (script := scripts.find(guid))])
    has_agent = False
    for component in saved["components"]:
        guid, own = component["script"], not component["on_child"]
        may_sense = own or saved["parameters"].get("usechildsensors") != "0"
        may_act = own or saved["parameters"].get("usechildactuators") != "0"
        script = None if guid in _BUILT_IN else scripts.find(guid)
        lineage = script.lineage if script else ()
        if script:
            wiring.scripts.append(script)

        if own and (guid == _AGENT or "Agent" in lineage[1:] or (component["has_agent_fields"] and not _known(script))):
            has_agent = True
            wiring.agent_script = script
            wiring.agent_unread = guid != _AGENT and not _known(script)
        elif guid == DECISION_REQUESTER or "DecisionRequester" in lineage[1:]:
            wiring.requesters += [component] if own else []
        elif guid in _ACTUATORS or any("ActuatorComponent" in base for base in lineage[1:]):
            wiring.actuators += [script.name if script else _ACTUATORS[guid]] if may_act else []
        elif script and any("SensorComponent" in base for base in lineage[1:]):
            wiring.sensors += [script] if may_sense else []
        elif guid not in _BUILT_IN and not _known(script):
            if may_sense:
                wiring.unread.add("sensor")
            if may_act:
                wiring.unread.add("actuator")
    wiring.agent_unread |= not has_agent
    return wiring


def _known(script: Script | None) -> bool:
    return script is not None and script.complete
