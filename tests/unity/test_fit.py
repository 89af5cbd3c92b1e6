import pytest

from mlagents_mcp.unity.fit import judge
from mlagents_mcp.unity.project import scan
from mlagents_mcp.unity.signature import Signature
from support import unity
from support.samples import SAMPLES, needs_samples
from support.unity import AGENT_OBJECT, component, ray_sensor, write_asset

SAVED = Signature(((4,),), 2, ())
WIDER = Signature(((6,),), 2, ())
ONE_MORE_INPUT = Signature(((7,), (4,)), 2, ())
MORE_ACTIONS = Signature(((4,),), 3, (2,))


@pytest.fixture
def agent(tmp_path):
    """Writes and reads an agent with 4 observations and 2 continuous actions, whose class has this body."""

    def read(body="", base="Agent", **options):
        options.setdefault("script_source", f"public class CLASS : {base}\n{{\n{body}\n}}\n")
        unity.write_agent_prefab(tmp_path / "Assets/Bot.prefab", "Bot", **options)
        (found,) = scan(tmp_path).agents
        return found

    return read


@pytest.fixture
def script(tmp_path):
    return lambda name, rest: write_asset(tmp_path / f"Assets/Code/{name}.cs", f"public partial class {name} {rest}")


def verdicts(agent):
    return [judge(agent, model).verdict for model in (SAVED, WIDER, ONE_MORE_INPUT, MORE_ACTIONS)]


def test_saved_sizes_are_trusted_when_the_source_leaves_them_alone(agent):
    plain = agent("""
        // p.BrainParameters.VectorObservationSize = 9;
        /* AddComponent<CameraSensorComponent>(); */
        void Start() { if (p.BrainParameters.VectorObservationSize == 4) Log("p.ActionSpec = none"); }""")
    assert verdicts(plain) == ["match", "mismatch", "mismatch", "mismatch"]
    assert plain.unknowns == []
    assert judge(plain, WIDER).reason == "The agent observes 4 and the model takes 6."


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("void Awake() { p.BrainParameters.VectorObservationSize = n; }", "unknown unknown unknown mismatch"),
        ("void Awake() { p.BrainParameters.ActionSpec = Make(3); }", "unknown mismatch mismatch unknown"),
        ("void Awake() { p.BrainParameters.ActionSpec.BranchSizes[0] += 1; }", "unknown mismatch mismatch unknown"),
        ("void Awake() { gameObject.AddComponent<BufferSensorComponent>(); }", "unknown mismatch unknown mismatch"),
        ('void Switch() { SetModel("Other", brain); }', "match mismatch mismatch mismatch"),
    ],
)
def test_what_code_sets_is_unknown_and_the_rest_stays_certain(agent, body, expected):
    wired = agent(body)
    assert verdicts(wired) == expected.split()
    assert "MyBotAgent" in wired.unknowns[0]


@pytest.mark.parametrize("place", ["base", "partial", "helper", "sibling", "parent"])
def test_wiring_is_found_outside_the_agents_own_file(agent, script, tmp_path, place):
    body = "{ void Awake() { brain.VectorObservationSize = 6; } }"
    guid = script("MyBotAgent" if place == "partial" else "Wirer", f": Agent {body}" if place == "base" else body)
    if place == "parent":
        agent()
        prefab = unity.guid_for(tmp_path / "Assets/Bot.prefab")
        area = [unity.game_object(1, "Area"), component(3, 1, guid), unity.instance(9, prefab, parent=2)]
        unity.write_documents(tmp_path / "Assets/Area.unity", *area)
        wired = scan(tmp_path).agents[0]
    else:
        wired = agent(
            "void Awake() { Wirer.Wire(this); }" if place == "helper" else "",
            base="Game.Wirer, IDamageable" if place == "base" else "Agent",
            extra=component(200, AGENT_OBJECT, guid) if place == "sibling" else "",
        )
    assert verdicts(wired) == ["unknown", "unknown", "unknown", "mismatch"]


@pytest.mark.parametrize("options", [{"script_source": None}, {"base": "AgentFromAPlugin"}])
def test_without_an_agents_source_its_serialized_sizes_are_trusted(agent, options):
    assert verdicts(agent(**options)) == ["match", "mismatch", "mismatch", "mismatch"]


def test_another_component_without_source_can_only_add(agent):
    found = agent(extra=component(200, AGENT_OBJECT, "f" * 32))
    assert verdicts(found) == ["match", "mismatch", "unknown", "unknown"]
    assert judge(found, Signature(((4,),), 1, ())).verdict == "mismatch"


@pytest.mark.parametrize(
    ("body", "handling", "verdict"),
    [
        ("[Observable(numStackedObservations: 2)] float speed;", 1, "unknown"),
        ("[Observable] float speed;", 0, "mismatch"),
        ("", 2, "mismatch"),
    ],
)
def test_observable_members_count_only_when_they_are_examined(agent, body, handling, verdict):
    assert judge(agent(body, m_ObservableAttributeHandling=handling), ONE_MORE_INPUT).verdict == verdict


@pytest.mark.parametrize(
    ("base", "expected", "uses_camera"),
    [
        ("SensorComponent", "unknown mismatch unknown mismatch", False),
        ("CameraSensorComponent", "unknown mismatch unknown mismatch", True),
        ("ActuatorComponent", "unknown mismatch mismatch unknown", False),
        ("MonoBehaviour", "match mismatch mismatch mismatch", False),
    ],
)
def test_custom_components_are_known_by_their_base_class(agent, script, base, expected, uses_camera):
    script("Middle", f": {base} {{ }}")
    found = agent(extra=component(200, AGENT_OBJECT, script("Custom", ": Middle { }")))
    assert (verdicts(found), found.uses_camera) == (expected.split(), uses_camera)


def test_code_that_sizes_one_sensor_leaves_the_others_certain(agent):
    found = agent("void Awake() { rays.RaysPerDirection = 9; }", extra=ray_sensor(200, AGENT_OBJECT))
    assert [each.shape for each in found.observations] == [None, (4,)]
    assert verdicts(found)[1:3] == ["mismatch", "unknown"]


def test_code_that_names_the_behavior_or_times_decisions_is_marked(agent):
    found = agent('void Awake() { p.BehaviorName = "B"; AddComponent<DecisionRequester>(); }', decision_period=None)
    assert (found.left_to_code, found.has_decision_requester, found.decision_period) == (
        {"name", "decisions"},
        True,
        None,
    )


@pytest.mark.parametrize(("second", "verdict"), [("B", "mismatch"), ("A", "unknown"), ("Ä", "unknown")])
def test_swapped_inputs_are_a_mismatch_when_the_order_is_certain(agent, second, verdict):
    found = agent(vector_size=0, extra=ray_sensor(200, AGENT_OBJECT, "A") + ray_sensor(201, AGENT_OBJECT, second, 2))
    assert judge(found, Signature(((12,), (9,)), 2, ())).verdict == verdict


@pytest.mark.parametrize(
    ("image", "verdict"), [((3, 20, 30), "match"), ((20, 30, 3), "unknown"), ((3, 30, 20), "mismatch")]
)
def test_an_image_with_its_channels_last_is_no_certain_mismatch(agent, image, verdict):
    assert judge(agent(camera=(30, 20)), Signature((image, (4,)), 2, ())).verdict == verdict


def test_a_version_2_model_is_compared_by_its_sums(agent):
    found = agent(continuous=0, discrete=(3, 2), camera=True, extra=ray_sensor(200, AGENT_OBJECT))
    assert judge(found, Signature(((13,), (3, 84, 84)), 0, (5,), version=2)).verdict == "match"
    for branches, verdict in {(3, 2): "match", (2, 3): "match", (3, 3): "mismatch"}.items():
        assert judge(found, Signature(((13,), (3, 84, 84)), 0, branches, version=2)).verdict == verdict
    assert judge(found, Signature(((14,), (3, 84, 84)), 0, (5,), version=2)).verdict == "mismatch"
    assert judge(found, Signature(((3, 84, 84), (9,), (4,)), 0, (2, 3))).verdict == "mismatch"


def test_a_model_that_unity_refuses_fits_no_agent(agent):
    fit = judge(agent(script_source=None), Signature(((4,),), 2, (), problems=("It has no recurrent_in.",)))
    assert fit.verdict == "mismatch"
    assert "recurrent_in" in fit.reason


def test_deterministic_inference_needs_deterministic_outputs(agent):
    old = Signature(((4,),), 2, (), deterministic=False)
    assert [judge(agent(m_DeterministicInference=on), old).verdict for on in (0, 1)] == ["match", "mismatch"]


@needs_samples
def test_unitys_own_examples_match_their_models_unless_code_decides():
    found = scan(SAMPLES / "unity")
    signatures = {model.path: model.signature for model in found.models}
    fits = {(agent.behavior_name, judge(agent, signatures[agent.model]).verdict) for agent in found.agents}
    matching = ("3DBall", "Visual3DBall", "GridFoodCollector", "Hallway", "PushBlock", "SmallWallJump")
    assert fits == {(name, "match") for name in matching} | {("3DBallHard", "unknown"), ("Sorter", "unknown")}
    assert [agent.count for agent in found.agents if agent.asset.endswith(".unity")] == [12]
    assert found.unreadable == []
