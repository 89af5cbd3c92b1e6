"""A Unity project of 5,000 assets and 500 MB, and the time that it takes to read it once."""

import os
import random
import time
from pathlib import Path

from support import unity

KB, MB = 1 << 10, 1 << 20
BEHAVIORS = 12

# Suffix, count and mean size: 304 MB that Unity imports from other tools.
_IMPORTED = [(".png", 1000, 190 * KB), (".fbx", 350, 210 * KB), (".wav", 300, 160 * KB)]
_METHOD = """
    /// <summary>Moves towards the target, at no more than the top speed.</summary>
    public void Step{index}(Transform target, float speed)
    {{
        var offset = target.position - transform.position;
        if (offset.magnitude > 0.5f) {{ body.velocity = Vector3.ClampMagnitude(offset, speed); }}
        else {{ Debug.Log("Arrived at " + target.name); }}
    }}
"""
_RENDERER = """--- !u!23 &{id}
MeshRenderer:
  m_ObjectHideFlags: 0
  m_GameObject: {{fileID: {owner}}}
  m_Enabled: 1
  m_CastShadows: 1
  m_ReceiveShadows: 1
  m_DynamicOccludee: 1
  m_MotionVectors: 1
  m_LightProbeUsage: 1
  m_ReflectionProbeUsage: 1
  m_RenderingLayerMask: 1
  m_Materials:
  - {{fileID: 2100000, guid: {material}, type: 2}}
  m_StaticBatchInfo:
    firstSubMesh: 0
    subMeshCount: 0
  m_StaticBatchRoot: {{fileID: 0}}
  m_ProbeAnchor: {{fileID: 0}}
  m_LightProbeVolumeOverride: {{fileID: 0}}
  m_ScaleInLightmap: 1
  m_AutoUVMaxDistance: 0.5
  m_AutoUVMaxAngle: 89
  m_LightmapParameters: {{fileID: 0}}
  m_SortingLayerID: 0
  m_SortingOrder: 0
"""
_PLACEMENT = [f"m_Local{part}.{axis}" for part in ("Position", "Rotation", "EulerAnglesHint") for axis in "xyz"]


def make_project(root: Path) -> None:
    """Three fifths of the bytes are art and sound; scenes and prefabs are a quarter. Five scenes hold agents."""
    rng = random.Random(0)
    unity.write_manifest(root, "4.0.0")

    def path(kind: str, index: int, suffix: str) -> Path:
        return root / "Assets" / kind / f"Set{index // 25}" / f"{kind}{index}{suffix}"

    def text(kind: str, count: int, suffix: str, size: int, line: str) -> list[str]:
        body = f"--- !u!114 &11400000\n{kind}:\n" + line * (size // len(line))
        return [unity.write_documents(path(kind, index, suffix), body) for index in range(count)]

    for suffix, count, size in _IMPORTED:
        for index in range(count):
            unity.write_asset(path(suffix[1:], index, suffix), rng.randbytes(rng.randint(size // 2, size * 3 // 2)))
    for index in range(10):
        unity.write_asset(path("LightingData", index, ".asset"), rng.randbytes(2 * MB))
    materials = text("Material", 900, ".mat", 3 * KB, "    - _Color: {r: 1, g: 1, b: 1, a: 1}\n")
    text("Clip", 300, ".anim", 100 * KB, "      - time: 0.033333335\n        value: {x: 0.1, y: 0.25, z: 0}\n")
    text("Settings", 350, ".asset", 4 * KB, "  - weight: 0.5\n")
    text("Mesh", 25, ".asset", 1 * MB, f"    _typelessdata: {rng.randbytes(8 * KB).hex()}\n")
    scripts = []
    for index in range(900):
        methods = "".join(_METHOD.format(index=each) for each in range(rng.randint(2, 30)))
        source = f"using UnityEngine;\n\npublic class Script{index} : MonoBehaviour\n{{{methods}}}\n"
        scripts.append(unity.write_asset(path("Script", index, ".cs"), source))

    def objects(count: int, first_id: int, father: int) -> str:
        documents = []
        for id_ in range(first_id, first_id + 4 * count, 4):
            documents.append(unity.game_object(id_, f"Part {id_}", father if id_ + 1 != father else 0))
            documents.append(_RENDERER.format(id=id_ + 2, owner=id_, material=rng.choice(materials)))
            if rng.random() < 0.2:
                documents.append(unity.component(id_ + 3, id_, rng.choice(scripts), speed=3, target="{fileID: 0}"))
        return "".join(documents)

    def placed(prefab: str, transform: int) -> str:
        return unity.instance(rng.getrandbits(62), prefab, [(transform, name, rng.random()) for name in _PLACEMENT])

    props = [
        unity.write_documents(path("Prop", index, ".prefab"), objects(rng.randint(2, 60), 1000, 1001))
        for index in range(809)
    ]
    agents = []
    for index in range(BEHAVIORS):
        model = unity.write_model(path("Brain", index, ".onnx"), ((9,), (4 + index,)))
        body = unity.ray_sensor(200, unity.AGENT_OBJECT) + objects(30, 1000, unity.AGENT_TRANSFORM)
        prefab = path("Walker", index, ".prefab")
        agents.append(unity.write_agent_prefab(prefab, f"Walker{index}", 4 + index, model_guid=model, extra=body))
    for index in range(20):
        instances = [placed(rng.choice(props), 1001) for _ in range(600)]
        if index % 4 == 0:
            instances += [placed(agents[index % BEHAVIORS], unity.AGENT_TRANSFORM) for _ in range(24)]
        unity.write_documents(path("Level", index, ".unity"), objects(2000, 1000, 1001), *instances)

    # A project's files are mostly old, and those written in the last moments are never cached.
    an_hour_ago = time.time() - 3600
    for file in root.rglob("*.*"):
        os.utime(file, (an_hour_ago, an_hour_ago))


def read_once_seconds(root: Path) -> float:
    started = time.perf_counter()
    for folder, _, names in os.walk(root):
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                file.read()
    return time.perf_counter() - started
