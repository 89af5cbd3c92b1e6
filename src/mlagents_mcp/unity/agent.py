"""Works out how Unity would set up an agent, from its saved settings and its scripts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mlagents_mcp.unity.documents import BrokenAsset, Fields, number
from mlagents_mcp.unity.saved_agents import SavedAgent
from mlagents_mcp.unity.scripts import PIXEL_READERS, Script, Scripts
from mlagents_mcp.unity.sensors import SENSORS, Observation, in_input_order, is_uncompressed, stacked
from mlagents_mcp.unity.wiring import Wiring, read_wiring

MAX_BRANCHES = 4096

BehaviorType = Literal["default", "heuristic", "inference"]
Uncertainty = Literal[
    "name",  # Code sets the behavior name.
    "model",  # Code chooses the model.
    "type",  # Code sets the behavior type.
    "decisions",  # Code asks for decisions, or sets their period.
    "actions",  # Code replaces the saved actions.
    "more_actions",  # An actuator adds to the saved actions.
    "order",  # The order of the observations is not certain.
    "unread_agent",  # The agent's source was not found. Its serialized sizes are still trusted.
    "unread_sensor",  # A component whose source was not found might add observations.
    "unread_actuator",  # A component whose source was not found might add actions.
]

_BEHAVIOR_TYPES: dict[int, BehaviorType] = {1: "heuristic", 2: "inference"}
_ACTION_PROPERTIES = ("ActionSpec", "NumContinuousActions", "BranchSizes", "VectorActionSize", "BrainParameters")
_VECTOR_PROPERTIES = ("VectorObservationSize", "NumStackedVectorObservations", "BrainParameters")
_CAMERAS = "(Camera|RenderTexture)SensorComponent"


@dataclass
class Agent:
    """An agent in a scene or prefab, standing for `count` copies with the same settings."""

    asset: str
    object_name: str
    count: int
    behavior_name: str
    behavior_type: BehaviorType
    team_id: int
    observations: list[Observation]
    continuous_actions: int
    discrete_branches: tuple[int, ...]
    decision_period: int | None
    has_decision_requester: bool
    uses_camera: bool  # through a sensor, or a script that reads what is drawn
    model: str | None
    unknowns: list[str]
    left_to_code: frozenset[Uncertainty] = frozenset()
    """The same facts as `unknowns`, for code to test. A sensor that is sized in code has no shape instead."""
    active: bool = True
    deterministic_inference: bool = False
    model_guid: str | None = None
    """The GUID of the assigned model, even when the project has no model with that GUID."""
    missing_model: str | None = None
    """The path that such a model had, if its .meta file is still there."""
    model_setter: str | None = None
    """A script that gives the agent a model in ordinary play."""
    name_setter: str | None = None


@dataclass
class _Unknowns:
    """Collects what the saved files cannot tell, both as sentences and as typed values."""

    sentences: list[str] = field(default_factory=list)
    aspects: set[Uncertainty] = field(default_factory=set)

    def add(self, sentence: str, *aspects: Uncertainty) -> None:
        self.aspects.update(aspects)
        if sentence not in self.sentences:
            self.sentences.append(sentence)


def describe_agent(
    asset: str,
    saved: SavedAgent,
    scripts: Scripts,
    managers: list[Script],
    models: dict[str, str],
    texture_size: Callable[[str], Fields],
) -> Agent:
    parameters, wiring, unknowns = saved["parameters"], read_wiring(saved, scripts), _Unknowns()
    wiring.scripts += managers
    observations, certain = in_input_order(_observations(saved, wiring, texture_size, unknowns))
    if not certain or wiring.setter("SensorName"):
        unknowns.add("The order of its sensors cannot be told from their saved names.", "order")
    _note_code_overrides(wiring, unknowns)
    if not saved["active"]:
        unknowns.add("It is saved inactive, and acts only if code activates it.")
    model_guid = parameters.get("model.guid") or None
    if model_guid and model_guid not in models:
        unknowns.add(f"Its model (GUID {model_guid}) is not among the project's assets.")
    continuous, branches = _actions(parameters)
    periods = [number(requester["fields"], "decisionperiod", 5) for requester in wiring.requesters]
    has_camera = any(observation.kind in ("camera", "render_texture") for observation in observations)
    return Agent(
        asset=asset,
        object_name=saved["object_name"],
        count=saved["count"],
        behavior_name=parameters["behaviorname"],
        behavior_type=_BEHAVIOR_TYPES.get(number(parameters, "behaviortype"), "default"),
        team_id=number(parameters, "teamid"),
        observations=observations,
        continuous_actions=continuous,
        discrete_branches=branches,
        decision_period=periods[0] if periods and not wiring.setter("DecisionPeriod") else None,
        has_decision_requester=bool(periods or wiring.adder("^DecisionRequester$")),
        uses_camera=has_camera or wiring.setter(*PIXEL_READERS) is not None,
        model=models.get(model_guid or ""),
        unknowns=unknowns.sentences,
        left_to_code=frozenset(unknowns.aspects),
        active=saved["active"],
        deterministic_inference=bool(number(parameters, "deterministicinference")),
        model_guid=model_guid,
        name_setter=wiring.setter("BehaviorName"),
        model_setter=next((one.name for one in wiring.scripts if _assigns_model(one)), None),
    )


def _assigns_model(script: Script) -> bool:
    # Unity's examples all carry ModelOverrider, which acts only on a command-line flag.
    assigns = "SetModel" in script.members or {"Model", "BehaviorParameters"} <= script.members
    return assigns and script.name != "ModelOverrider"


def _array(fields: Fields, path: str) -> tuple[int, ...]:
    size = number(fields, f"{path}.array.size")
    if size > MAX_BRANCHES:
        raise BrokenAsset(f"has an agent with more than the limit of {MAX_BRANCHES} action branches")
    values: list[int] = []
    for index in range(size):
        # Unity grows an array by repeating its last value.
        values.append(number(fields, f"{path}.array.data[{index}]", values[-1] if values else 0))
    return tuple(values)


def _actions(parameters: Fields) -> tuple[int, tuple[int, ...]]:
    """Returns the continuous size and the discrete branches, from today's fields or those before ActionSpec."""
    continuous = number(parameters, "brainparameters.actionspec.numcontinuousactions")
    branches = _array(parameters, "brainparameters.actionspec.branchsizes")
    if continuous or branches or number(parameters, "brainparameters.hasupgradedbrainparameterswithactionspec"):
        return continuous, branches
    former = _array(parameters, "brainparameters.vectoractionsize")
    return (sum(former[:1]), ()) if number(parameters, "brainparameters.vectoractionspacetype") else (0, former)


def _observations(
    saved: SavedAgent, wiring: Wiring, texture_size: Callable[[str], Fields], unknowns: _Unknowns
) -> list[Observation]:
    parameters = saved["parameters"]
    found = []

    def from_code(name: str, kind: str, why: str) -> None:
        found.append(Observation(name, kind, None))
        unknowns.add(why)

    children_setter = wiring.setter("UseChildSensors")
    for component in saved["components"]:
        sensor, fields = SENSORS.get(component["script"]), component["fields"]
        if not sensor or (component["on_child"] and parameters.get("usechildsensors") == "0" and not children_setter):
            continue
        name = fields.get("sensorname", "") + sensor.name_suffix
        if setter := wiring.setter(*sensor.sized_by) or (component["on_child"] and children_setter):
            from_code(name, sensor.kind, f"{setter} sets up the sensor {name} in code.")
        elif shape := sensor.shape(fields | texture_size(fields.get("rendertexture.guid", ""))):
            observation = Observation(name, sensor.kind, shape, is_uncompressed(fields))
            found.append(stacked(observation, number(fields, "observationstacks", 1)))
        else:
            from_code(name, sensor.kind, f"The sensor {name} gets its size when the game runs.")
    for script in wiring.sensors:
        kind = "camera" if {"CameraSensorComponent", "RenderTextureSensorComponent"} & {*script.lineage} else "custom"
        from_code(script.name, kind, f"The custom sensor {script.name} gets its size from code.")
    if adder := wiring.adder("SensorComponent"):
        from_code(adder, "camera" if wiring.adder(_CAMERAS) else "custom", f"{adder} adds sensors in code.")

    marked = wiring.agent_script is not None and "Observable" in wiring.agent_script.members
    examined = number(parameters, "observableattributehandling") or wiring.setter("ObservableAttributeHandling")
    if examined and (marked or wiring.agent_unread):
        from_code("ObservableAttribute", "observable", "Members marked [Observable] add observations.")
    if setter := wiring.setter(*_VECTOR_PROPERTIES):
        from_code("VectorSensor", "vector", f"{setter} sets the vector observation size in code.")
    elif (size := number(parameters, "brainparameters.vectorobservationsize")) > 0:
        stacks = number(parameters, "brainparameters.numstackedvectorobservations", 1)
        found.append(stacked(Observation(f"VectorSensor_size{size}", "vector", (size,)), stacks))
    return found


def _note_code_overrides(wiring: Wiring, unknowns: _Unknowns) -> None:
    """Records each setting that the agent's scripts may change while the game runs."""
    if script := wiring.setter(*_ACTION_PROPERTIES):
        unknowns.add(f"{script} sets the actions in code.", "actions")
    if script := wiring.adder("ActuatorComponent") or wiring.setter("UseChildActuators"):
        unknowns.add(f"{script} sets up actuators in code.", "more_actions")
    for actuator in wiring.actuators:
        unknowns.add(f"The actuator {actuator} adds actions.", "more_actions")
    if script := wiring.setter("SetModel"):
        unknowns.add(f"{script} can switch the model and the behavior name with SetModel.", "model", "name")
    if script := wiring.setter("Model"):
        unknowns.add(f"{script} sets the model in code.", "model")
    if script := wiring.setter("BehaviorType"):
        unknowns.add(f"{script} sets the behavior type in code.", "type")
    if script := wiring.setter("BehaviorName"):
        unknowns.add(f"{script} sets the behavior name in code.", "name")
    if script := wiring.setter("DecisionPeriod", "RequestDecision") or wiring.adder("^DecisionRequester$"):
        unknowns.add(f"{script} times the decisions in code.", "decisions")
    if wiring.agent_unread:
        unknowns.add("The source of its Agent script was not found, and may change these settings.", "unread_agent")
    elif wiring.unread:
        aspects: list[Uncertainty] = [
            "unread_sensor" if role == "sensor" else "unread_actuator" for role in wiring.unread
        ]
        unknowns.add("A component whose source was not found may add observations or actions.", *aspects)


def as_played(agents: Sequence[Agent]) -> Sequence[Agent]:
    """A scene often overrides its prefab's settings, and it is a scene that is played."""
    return [agent for agent in agents if agent.asset.endswith(".unity")] or agents
