import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlagents_mcp.unity import hierarchy, saved_agents
from mlagents_mcp.unity.project import scan
from mlagents_mcp.unity.sensors import Observation
from support import unity
from support.unity import (
    AGENT_CAMERA,
    AGENT_OBJECT,
    AGENT_PARAMETERS,
    AGENT_REQUESTER,
    AGENT_TRANSFORM,
    component,
    game_object,
    instance,
    ray_sensor,
    stripped,
    write_agent_prefab,
    write_documents,
)

EYES = game_object(200, "Eyes", AGENT_TRANSFORM) + ray_sensor(202, 200)
BRANCHES = "m_BrainParameters.m_ActionSpec.BranchSizes.Array"
FAR = 1 << 40


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "Assets"


def agents_in(folder, name):
    found = scan(folder.parent)
    assert found.unreadable == []
    return [agent for agent in found.agents if agent.asset == f"Assets/{name}"]


def scene(folder, *documents):
    write_documents(folder / "Level.unity", *documents)
    return agents_in(folder, "Level.unity")


def bot(folder, **options):
    write_agent_prefab(folder / "Bot.prefab", "Bot", **options)
    (agent,) = agents_in(folder, "Bot.prefab")
    return agent


def shapes(agent):
    return [observation.shape for observation in agent.observations]


def test_reads_the_saved_settings(folder):
    agent = bot(folder, continuous=1, discrete=(5, 10), decision_period=7, stacks=3, TeamId=1, m_BehaviorType=2)
    assert (agent.object_name, agent.behavior_name, agent.behavior_type, agent.team_id) == (
        "Agent",
        "Bot",
        "inference",
        1,
    )
    assert agent.observations == [Observation("StackingSensor_size3_VectorSensor_size4", "vector", (12,))]
    assert (agent.continuous_actions, agent.discrete_branches, agent.decision_period) == (1, (5, 10), 7)


def test_each_sensor_has_its_shape_and_inputs_follow_the_names(folder):
    texture = write_documents(
        folder / "View.renderTexture", "--- !u!84 &1\nRenderTexture:\n  m_Width: 9\n  m_Height: 7\n"
    )
    sensors = {
        "2a501962d056745d1a30e99146ee39fe": {
            "m_SensorName": "b",
            "m_GridSize": "{x: 5, y: 1, z: 6}",
            "m_DetectableTags": "[a, b]",
        },
        "dd8012d5925524537b27131fef517017": {"m_SensorName": "_last", "m_ObservableSize": 3, "m_MaxNumObservables": 8},
        "38b7cc1f5819445aa85e9a9b054552dc": {"m_SensorName": "Goal", "m_ObservationSize": 2},
        "132e1194facb64429b007ea1edf562d0": {
            "m_SensorName": "d",
            "m_RenderTexture": unity.reference(texture),
            "m_Grayscale": 1,
        },
        "df0f8be9a37d6486498061e2cbc4cd94": {"sensorName": "Rigid"},
    }
    extra = "".join(
        component(300 + n, AGENT_OBJECT, guid, **fields) for n, (guid, fields) in enumerate(sensors.items())
    )
    agent = bot(folder, camera=(30, 20), extra=extra + ray_sensor(200, AGENT_OBJECT, "A", tags=3, rays=2, stacks=2))
    assert shapes(agent) == [(8, 3), (2, 5, 6), (3, 20, 30), (1, 7, 9), (2,), None, (50,), (4,)]
    assert agent.uses_camera


@pytest.mark.parametrize(("space", "actions"), [(0, (0, (5,))), (1, (5, ()))])
def test_reads_the_field_names_of_old_releases(folder, space, actions):
    brain = "\n    vectorObservationSize: 3\n    numStackedVectorObservations: 2\n    vectorActionSize: 05000000"
    fields = {"m_BrainParameters": f"{brain}\n    vectorActionSpaceType: {space}", "m_BehaviorName": "007"}
    old = component(3, 1, unity.BEHAVIOR_PARAMETERS, **fields, m_TeamID=2, m_useChildSensors=1)
    rays = component(4, 1, unity.RAY_SENSOR, sensorName="Rays", detectableTags="\n  - wall", raysPerDirection=2)
    (agent,) = scene(folder, game_object(1, "Old"), old, rays)
    assert (agent.behavior_name, agent.team_id, shapes(agent)) == ("007", 2, [(15,), (6,)])
    assert (agent.continuous_actions, agent.discrete_branches) == actions
    assert not agent.has_decision_requester


def test_child_sensors_count_unless_switched_off_or_inactive(folder):
    assert shapes(bot(folder, extra=EYES)) == [(9,), (4,)]
    assert shapes(bot(folder, extra=EYES, m_UseChildSensors=0)) == [(4,)]
    hidden = game_object(300, "Head", AGENT_TRANSFORM, active=False) + game_object(200, "Eyes", 301)
    assert shapes(bot(folder, extra=hidden + ray_sensor(202, 200))) == [(4,)]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"removed_components": [AGENT_CAMERA]}, [[(9,), (4,)]]),
        ({"removed_objects": [200]}, [[(3, 84, 84), (4,)]]),
        ({"overrides": [(200, "m_IsActive", 0)]}, [[(3, 84, 84), (4,)]]),
        ({"overrides": [(202, "m_DetectableTags.Array.size", 3), (202, "m_Enabled", 0)]}, [[(3, 84, 84), (15,), (4,)]]),
        ({"overrides": [(999, "m_Width", 1)]}, [[(3, 84, 84), (9,), (4,)]]),
        ({"removed_components": [AGENT_PARAMETERS]}, []),
    ],
)
def test_an_instance_can_change_or_remove_sensors(folder, changes, expected):
    prefab = write_agent_prefab(folder / "Bot.prefab", "Bot", camera=True, extra=EYES)
    assert [shapes(agent) for agent in scene(folder, instance(7, prefab, **changes))] == expected


def test_an_instance_can_gain_components_objects_and_prefabs(folder):
    prefab = write_agent_prefab(folder / "Bot.prefab", "Bot")
    eyes = write_documents(folder / "Eyes.prefab", game_object(1, "Eyes"), ray_sensor(3, 1, "C", tags=3))
    anchors = stripped(8, "GameObject", 7, prefab, AGENT_OBJECT) + stripped(9, "Transform", 7, prefab, AGENT_TRANSFORM)
    added = ray_sensor(10, 8, "A") + game_object(11, "Child", 9) + ray_sensor(13, 11, "B", tags=2)
    changed, plain = scene(
        folder, instance(7, prefab), anchors, added, instance(20, eyes, parent=9), instance(21, prefab)
    )
    assert (shapes(changed), shapes(plain)) == ([(9,), (12,), (15,), (4,)], [(4,)])


def test_a_sensor_on_the_bone_of_an_imported_mesh_counts(folder):
    mesh = instance(7, "f" * 32, parent=AGENT_TRANSFORM) + stripped(8, "GameObject", 7, "f" * 32, -123)
    agent = bot(folder, extra=mesh + ray_sensor(9, 8))
    assert (shapes(agent), agent.unknowns) == ([(9,), (4,)], [])


def test_an_unreadable_prefab_below_an_agent_may_hold_sensors(folder):
    binary = unity.write_asset(folder / "Eyes.prefab", b"\0")
    write_agent_prefab(folder / "Bot.prefab", "Bot", extra=instance(7, binary, parent=AGENT_TRANSFORM))
    assert "unread_sensor" in scan(folder.parent).agents[0].left_to_code


def test_an_override_can_swap_or_clear_the_model(folder):
    first, second = unity.write_model(folder / "First.onnx"), unity.write_model(folder / "Second.onnx")
    prefab = write_agent_prefab(folder / "Bot.prefab", "Bot", model_guid=first)
    overrides = [[], *([(AGENT_PARAMETERS, "m_Model", unity.reference(guid))] for guid in (second, None))]
    agents = scene(folder, *(instance(7 + n, prefab, each) for n, each in enumerate(overrides)))
    assert [agent.model for agent in agents] == ["Assets/First.onnx", "Assets/Second.onnx", None]


def test_identical_agents_are_folded_and_inactive_ones_kept_apart(folder):
    prefab = write_agent_prefab(folder / "Bot.prefab", "Bot", extra=EYES)
    copies = [
        instance(7 + n, prefab, [(AGENT_OBJECT, "m_Name", f"Bot {n}"), (202, "m_RayLength", n)]) for n in range(3)
    ]
    agents = scene(folder, *copies, game_object(1, "Pool", active=False), instance(20, prefab, parent=2))
    assert [(each.object_name, each.count, each.active) for each in agents] == [("Bot 0", 3, True), ("Agent", 1, False)]


def test_a_name_folded_over_lines_is_read_whole(folder):
    prefab = write_agent_prefab(folder / "Bot.prefab", "Bot")
    (agent,) = scene(folder, instance(7, prefab, [(AGENT_PARAMETERS, "m_BehaviorName", "'It''s a\n        bot'")]))
    assert agent.behavior_name == "It's a bot"


def test_prefabs_that_nest_each_other_are_named(folder):
    write_agent_prefab(folder / "A.prefab", "A", extra=instance(7, unity.guid_for(folder / "B.prefab")))
    write_documents(folder / "B.prefab", instance(7, unity.guid_for(folder / "A.prefab")))
    assert ["nests itself" in reason for reason in scan(folder.parent).unreadable] == [True, True]


def test_prefabs_that_multiply_past_the_limits_are_refused(folder, monkeypatch):
    monkeypatch.setattr(hierarchy, "MAX_OBJECTS", 1000)
    monkeypatch.setattr(saved_agents, "MAX_AGENTS", 50)
    prefab = write_agent_prefab(folder / "00.prefab", "Bot")
    for level in range(1, 12):
        prefab = write_documents(
            folder / f"{level:02}.prefab", *(instance(n << 4 * level, prefab) for n in range(1, 11))
        )
    found = scan(folder.parent)
    assert [agent.count for agent in found.agents] == [1, 10]
    assert "limit of 50 agents" in found.unreadable[0]
    assert ["limit of 1,000" in reason for reason in found.unreadable[1:]] == [True] * 9


VALUES = {
    "name": st.text(
        st.characters(codec="utf-8", categories="LNPS", max_codepoint=0xFFFF) | st.just(" "), min_size=1, max_size=12
    ),
    "size": st.integers(0, 300),
    "branches": st.lists(st.integers(1, 300), max_size=4).map(tuple),
    "period": st.integers(1, 20),
    "tags": st.integers(0, 5),
}


def overrides_for(changes):
    every = {
        "name": lambda value: [(AGENT_PARAMETERS, "m_BehaviorName", json.dumps(value))],
        "size": lambda value: [(AGENT_PARAMETERS, "m_BrainParameters.VectorObservationSize", value)],
        "branches": lambda value: [
            (AGENT_PARAMETERS, f"{BRANCHES}.size", len(value)),
            *((AGENT_PARAMETERS, f"{BRANCHES}.data[{index}]", size) for index, size in enumerate(value)),
        ],
        "period": lambda value: [(AGENT_REQUESTER, "DecisionPeriod", value)],
        "tags": lambda value: [(202, "m_DetectableTags.Array.size", value)],
    }
    return [override for key, value in changes.items() for override in every[key](value)]


@settings(max_examples=60)
@given(st.fixed_dictionaries(VALUES), st.lists(st.fixed_dictionaries({}, optional=VALUES), max_size=4), st.booleans())
def test_the_outermost_override_wins_through_any_chain_of_variants(values, variants, windows):
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "Assets")
        eyes = game_object(200, "Eyes", AGENT_TRANSFORM) + ray_sensor(202, 200, tags=values["tags"])
        options = {"discrete": values["branches"], "decision_period": values["period"], "extra": eyes}
        prefab = write_agent_prefab(folder / "0.prefab", values["name"], values["size"], **options)
        expected, mask = [values], 0
        for level, changes in enumerate(variants, 1):
            overrides = [(target ^ mask, path, value) for target, path, value in overrides_for(changes)]
            prefab = write_documents(folder / f"{level}.prefab", instance(FAR << level, prefab, overrides))
            mask ^= FAR << level
            expected.append(expected[-1] | changes)
        for file in folder.iterdir() if windows else ():
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        agents = scan(Path(root)).agents
    for agent, each in zip(agents, expected, strict=True):
        assert (agent.behavior_name, agent.discrete_branches) == (each["name"], each["branches"])
        assert (agent.decision_period, agent.unknowns) == (each["period"], [])
        assert shapes(agent) == [(3 * (each["tags"] + 2),), *([(each["size"],)] if each["size"] else [])]


def test_a_cut_or_mangled_file_never_hides_the_others(folder):
    model = unity.write_model(folder / "Bot.onnx")
    prefab = write_agent_prefab(folder / "Bot.prefab", "Bot", discrete=(3,), model_guid=model, camera=True, extra=EYES)
    changes = overrides_for({"name": "é", "size": 3, "branches": (2, 2), "period": 2, "tags": 2})
    anchor = stripped(8, "GameObject", 7, prefab, AGENT_OBJECT)
    scene(folder, instance(7, prefab, changes, removed_objects=[200]), anchor, ray_sensor(9, 8))
    write_agent_prefab(folder / "Sound/Intact.prefab", "Intact")
    originals = {file: file.read_bytes() for file in sorted(folder.glob("*.*"))}
    noises = st.binary(max_size=6) | st.sampled_from(
        [b"\n", b"-", b"[", b"'", b"*a", b"? ", b"9" * 30, b"--- !u!", b"101"]
    )

    @given(
        st.sampled_from(list(originals)), st.randoms(use_true_random=True), noises, st.sampled_from([0, 1, 3, 40, FAR])
    )
    def check(file, random, noise, dropped):
        data = originals[file]
        at = random.randrange(len(data))
        file.write_bytes(data[:at] + noise + data[at + dropped :])
        try:
            assert "Intact" in [agent.behavior_name for agent in scan(folder.parent).agents]
        finally:
            file.write_bytes(data)

    check()
