"""Writers for small Unity projects: models, scenes, prefabs, scripts, manifests and demonstrations."""

import hashlib
import json
import struct
from math import prod
from pathlib import Path

BEHAVIOR_PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"
DECISION_REQUESTER = "3a5c9d521e5ef4759a8246a07d52221e"
RAY_SENSOR = "6bb6b867a41448888c1cd4f99643ad71"
CAMERA_SENSOR = "282f342c2ab144bf38be65d4d0c4e07d"

HEADER = "%YAML 1.1\n%TAG !u! tag:unity3d.com,2011:\n"
PLAIN_AGENT = "using Unity.MLAgents;\n\npublic class CLASS : Agent\n{\n    public override void Initialize() { }\n}\n"

# The ids in a prefab from `write_agent_prefab`, for overrides to aim at.
AGENT_OBJECT, AGENT_TRANSFORM, AGENT_PARAMETERS, AGENT_SCRIPT, AGENT_REQUESTER, AGENT_CAMERA = range(100, 106)


def guid_for(path):
    return hashlib.sha256(Path(path).as_posix().encode()).hexdigest()[:32]


def write_asset(path, content):
    """Writes the file and its .meta, and returns its GUID, which depends only on the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    Path(f"{path}.meta").write_bytes(f"fileFormatVersion: 2\nguid: {guid_for(path)}\n".encode())
    return guid_for(path)


def write_documents(path, *documents):
    return write_asset(path, HEADER + "".join(documents))


def onnx_bytes(inputs, constants, outputs=(), salt=0, producer="pytorch"):
    """A graph with these input shapes, and constants behind Identity nodes as the trainer exports them."""
    from onnx import TensorProto, helper

    def info(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    def tensor(name, values):
        return helper.make_tensor(name, TensorProto.FLOAT, [len(values)], values)

    nodes = [helper.make_node("Identity", [f"{name}.1"], [name]) for name in constants]
    nodes += [helper.make_node("Identity", ["weights"], [name]) for name in outputs]
    graph = helper.make_graph(
        nodes,
        "policy",
        [info(name, ["batch", *shape]) for name, shape in inputs.items()],
        [info(name, None) for name in (*constants, *outputs)],
        [tensor("weights", [salt] * 16), *(tensor(f"{name}.1", values) for name, values in constants.items())],
    )
    return helper.make_model(
        graph, producer_name=producer, opset_imports=[helper.make_opsetid("", 9)]
    ).SerializeToString()


def write_model(path, observations=((4,),), continuous=2, discrete=(), memory=0, salt=0):
    inputs = {f"obs_{index}": shape for index, shape in enumerate(observations)}
    constants, outputs = {"version_number": [3], "memory_size": [memory]}, []
    if continuous:
        constants["continuous_action_output_shape"] = [continuous]
        outputs += ["continuous_actions", "deterministic_continuous_actions"]
    if discrete:
        inputs["action_masks"] = (sum(discrete),)
        constants["discrete_action_output_shape"] = list(discrete)
        outputs += ["discrete_actions", "deterministic_discrete_actions"]
    if memory:
        inputs["recurrent_in"] = (1, memory)
        outputs.append("recurrent_out")
    return write_asset(path, onnx_bytes(inputs, constants, outputs, salt))


def reference(guid):
    return f"{{fileID: 5022602860645237092, guid: {guid}, type: 3}}" if guid else "{fileID: 0}"


def game_object(id_, name, father=0, active=True):
    """A GameObject and its Transform, whose id is one higher. `father` is a Transform's id."""
    return (
        f"--- !u!1 &{id_}\nGameObject:\n  m_ObjectHideFlags: 0\n  m_CorrespondingSourceObject: {{fileID: 0}}\n"
        "  m_PrefabInstance: {fileID: 0}\n  m_PrefabAsset: {fileID: 0}\n  serializedVersion: 6\n"
        f"  m_Component:\n  - component: {{fileID: {id_ + 1}}}\n  m_Layer: 0\n  m_Name: {name}\n"
        "  m_TagString: Untagged\n  m_Icon: {fileID: 0}\n  m_NavMeshLayer: 0\n  m_StaticEditorFlags: 0\n"
        f"  m_IsActive: {int(active)}\n"
        f"--- !u!4 &{id_ + 1}\nTransform:\n  m_ObjectHideFlags: 0\n  m_CorrespondingSourceObject: {{fileID: 0}}\n"
        f"  m_PrefabInstance: {{fileID: 0}}\n  m_PrefabAsset: {{fileID: 0}}\n  m_GameObject: {{fileID: {id_}}}\n"
        "  m_LocalRotation: {x: 0, y: 0, z: 0, w: 1}\n  m_LocalPosition: {x: 0, y: 0, z: 0}\n"
        f"  m_LocalScale: {{x: 1, y: 1, z: 1}}\n  m_Children: []\n  m_Father: {{fileID: {father}}}\n"
        "  m_LocalEulerAnglesHint: {x: 0, y: 0, z: 0}\n"
    )


def component(id_, owner, script, **fields):
    return (
        f"--- !u!114 &{id_}\nMonoBehaviour:\n  m_ObjectHideFlags: 0\n  m_GameObject: {{fileID: {owner}}}\n"
        f"  m_Enabled: 1\n  m_Script: {{fileID: 11500000, guid: {script}, type: 3}}\n  m_Name: \n"
        "  m_EditorClassIdentifier: \n" + "".join(f"  {name}: {value}\n" for name, value in fields.items())
    )


def behavior_parameters(id_, owner, name, vector_size=4, continuous=2, discrete=(), model_guid=None, stacks=1, **more):
    brain = (
        f"\n    VectorObservationSize: {vector_size}\n    NumStackedVectorObservations: {stacks}\n    m_ActionSpec:\n"
        f"      m_NumContinuousActions: {continuous}\n"
        f"      BranchSizes: {struct.pack(f'<{len(discrete)}i', *discrete).hex()}\n"
        "    hasUpgradedBrainParametersWithActionSpec: 1"
    )
    fields = {
        "m_BrainParameters": brain,
        "m_Model": reference(model_guid),
        "m_BehaviorType": 0,
        "m_BehaviorName": json.dumps(name),
        "TeamId": 0,
        "m_UseChildSensors": 1,
        "m_UseChildActuators": 1,
        "m_ObservableAttributeHandling": 0,
    }
    return component(id_, owner, BEHAVIOR_PARAMETERS, **fields | more)


def ray_sensor(id_, owner, name="Rays", tags=1, rays=1, stacks=1):
    listed = "".join(f"\n  - tag{index}" for index in range(tags)) or "[]"
    fields = {"m_SensorName": name, "m_DetectableTags": listed, "m_RaysPerDirection": rays}
    return component(id_, owner, RAY_SENSOR, **fields, m_ObservationStacks=stacks)


def instance(id_, prefab, overrides=(), parent=0, removed_components=(), removed_objects=()):
    """A PrefabInstance. Each override is (target id, property path, value); a value in braces is a reference."""

    def target(target_id):
        return f"{{fileID: {target_id}, guid: {prefab},\n        type: 3}}"

    def listed(ids):
        return "".join(f"\n    - {target(each)}" for each in ids) or " []"

    changes = ""
    for target_id, path, value in overrides:
        text, referred = ("", value) if str(value).startswith("{") else (value, "{fileID: 0}")
        changes += f"\n    - target: {target(target_id)}\n      propertyPath: {path}\n      value: {text}"
        changes += f"\n      objectReference: {referred}"
    return (
        f"--- !u!1001 &{id_}\nPrefabInstance:\n  m_Modification:\n    m_TransformParent: {{fileID: {parent}}}\n"
        f"    m_Modifications:{changes or ' []'}\n    m_RemovedComponents:{listed(removed_components)}\n"
        f"    m_RemovedGameObjects:{listed(removed_objects)}\n"
        f"  m_SourcePrefab: {{fileID: 100100000, guid: {prefab}, type: 3}}\n"
    )


def stripped(id_, kind, instance_id, prefab, original):
    """The stand-in through which a file attaches things to a "GameObject" or "Transform" of an instance."""
    return (
        f"--- !u!{1 if kind == 'GameObject' else 4} &{id_} stripped\n{kind}:\n"
        f"  m_CorrespondingSourceObject: {{fileID: {original}, guid: {prefab},\n    type: 3}}\n"
        f"  m_PrefabInstance: {{fileID: {instance_id}}}\n"
    )


def write_agent_prefab(
    path,
    behavior_name,
    vector_size=4,
    continuous=2,
    discrete=(),
    model_guid=None,
    decision_period=5,
    camera=None,
    script_source=PLAIN_AGENT,
    extra="",
    **parameters,
):
    """`camera` is (width, height), or True for 84x84. CLASS in the source becomes the script's name.

    A `decision_period` or `script_source` of None leaves that out. `extra` holds further documents.
    """
    script = path.with_name("".join(filter(str.isalnum, f"My{path.stem}Agent")) + ".cs")
    if script_source is not None:
        write_asset(script, script_source.replace("CLASS", script.stem))
    documents = [
        game_object(AGENT_OBJECT, "Agent"),
        behavior_parameters(
            AGENT_PARAMETERS, AGENT_OBJECT, behavior_name, vector_size, continuous, discrete, model_guid, **parameters
        ),
        component(AGENT_SCRIPT, AGENT_OBJECT, guid_for(script), agentParameters="\n    maxStep: 0", MaxStep=1000),
    ]
    if decision_period is not None:
        documents.append(component(AGENT_REQUESTER, AGENT_OBJECT, DECISION_REQUESTER, DecisionPeriod=decision_period))
    if camera:
        width, height = (84, 84) if camera is True else camera
        fields = {"m_SensorName": "CameraSensor", "m_Width": width, "m_Height": height, "m_Grayscale": 0}
        documents.append(component(AGENT_CAMERA, AGENT_OBJECT, CAMERA_SENSOR, **fields))
    return write_documents(path, *documents, extra)


def write_manifest(root, version):
    (root / "Assets").mkdir(parents=True, exist_ok=True)
    (root / "Packages").mkdir(exist_ok=True)
    (root / "Packages" / "manifest.json").write_text(json.dumps({"dependencies": {"com.unity.ml-agents": version}}))


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _sized(data):
    return _varint(len(data)) + data


def _field(number, value):
    return _varint(number << 3) + _varint(value) if isinstance(value, int) else _varint(number << 3 | 2) + _sized(value)


def write_corridor_demonstration(path, episodes=3):
    """A player who walks straight through the game `corridor`."""
    moves = [*[0] * 5, 1, 1, *[2] * 5, 1, 1] * 3
    data = _sized(_field(1, 1) + _field(3, 30 * episodes) + _field(4, episodes)).ljust(33, b"\0")
    data += _sized(_field(7, b"Wanderer?team=0") + _field(9, _field(2, 1) + _field(3, _varint(4))))
    for _ in range(episodes):
        x = y = 0
        for cell, move in enumerate(moves[:30]):
            seen = _field(13, _field(1, _varint(2)) + _field(4, _field(1, struct.pack("<2f", x / 6, y / 6))))
            # As Unity records it, a step holds the action that led to it, and the last one repeats the step before.
            taken = _field(7, _varint(moves[min(cell, 28) - 1] if cell else 0))
            data += _sized(_field(1, _field(8, int(cell == 29)) + seen) + _field(2, taken))
            x += (move == 0) - (move == 2)
            y += move == 1
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def write_demonstration(path, observations=((4,),), continuous=2, discrete=(), behavior_name="Demo", steps=8):
    """One episode of zeros. Encoded here by hand, so that it shares no schema with the reader."""
    branches = b"".join(map(_varint, discrete))
    actions = _field(1, continuous) + _field(2, len(discrete)) + _field(3, branches)
    seen = b"".join(
        _field(13, _field(1, b"".join(map(_varint, shape))) + _field(4, _field(1, bytes(4 * prod(shape)))))
        for shape in observations
    )
    taken = _field(6, bytes(4 * continuous)) + _field(7, bytes(len(discrete)))
    data = _sized(_field(1, 1) + _field(3, steps) + _field(4, 1)).ljust(33, b"\0")
    data += _sized(_field(7, f"{behavior_name}?team=0".encode()) + _field(9, actions))
    for step in range(steps):
        data += _sized(_field(1, _field(8, int(step == steps - 1)) + seen) + _field(2, taken))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
