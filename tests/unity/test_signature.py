import subprocess
import sys

import onnx
import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.unity.meta import new_model_meta, read_guid
from mlagents_mcp.unity.signature import Signature, differences, read_signature
from support.samples import SAMPLES, needs_samples
from support.unity import onnx_bytes, write_model

CONSTANTS = {"version_number": [3], "memory_size": [0], "continuous_action_output_shape": [2]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "Brain.onnx"


def refusal(path):
    with pytest.raises(Failure) as caught:
        read_signature(path)
    assert caught.value.code == "model_unreadable"
    return caught.value.message


def test_reads_observations_actions_and_memory(path):
    write_model(path, ((3, 20, 30), (5, 7), (8,)), continuous=1, discrete=(3, 2), memory=64)
    assert read_signature(path) == Signature(((3, 20, 30), (5, 7), (8,)), 1, (3, 2), 64, 3, ())


def test_the_tenth_input_follows_the_ninth(path):
    path.write_bytes(onnx_bytes({f"obs_{n}": (n + 1,) for n in sorted(range(12), key=str)}, CONSTANTS))
    assert read_signature(path).observations == tuple((n + 1,) for n in range(12))


def test_reads_a_model_converted_from_tensorflow(path):
    inputs = {"visual_observation_0:0": (20, 30, 3), "vector_observation:0": (6,), "action_masks:0": (5,)}
    constants = {"version_number:0": [2], "memory_size:0": [0], "is_continuous_control:0": [0]}
    path.write_bytes(onnx_bytes(inputs, constants | {"action_output_shape:0": [5]}, producer="tf2onnx"))
    assert read_signature(path) == Signature(((6,), (3, 20, 30)), 0, (5,), 0, 2, ())


@pytest.mark.parametrize(
    ("constants", "named"),
    [
        ({"memory_size": [128]}, "recurrent_in"),
        ({"version_number": [4]}, "version 4"),
        ({"version_number": []}, "version_number"),
        ({"discrete_action_output_shape": [3]}, "action_masks"),
    ],
)
def test_names_why_unity_would_refuse_a_model(path, constants, named):
    path.write_bytes(onnx_bytes({"obs_0": (4,)}, CONSTANTS | constants))
    (problem,) = read_signature(path).problems
    assert named in problem


def test_a_model_cut_anywhere_is_unreadable(path):
    write_model(path)
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        assert "cut short" in refusal(path)


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.onnx", b"PK\x03\x04 a checkpoint", "not an ONNX"),
        ("a.onnx", onnx_bytes({"image": (3, 8, 8)}, {}, ["label"]), "not a model from ML-Agents"),
        ("a.onnx", onnx_bytes({}, CONSTANTS | {"memory_size": [float("nan")]}), "not a model from ML-Agents"),
        ("a.nn", b"\x10", ".nn"),
        ("a.onnx", None, "cannot be opened"),
    ],
    ids=["lfs", "zip", "classifier", "nan", "nn", "missing"],
)
def test_says_what_a_foreign_file_is(tmp_path, name, content, named):
    if content:
        (tmp_path / name).write_bytes(content)
    assert named in refusal(tmp_path / name)


def test_a_model_whose_external_weights_are_missing_is_refused(path):
    model = onnx.load_model_from_string(onnx_bytes({"obs_0": (4,)}, CONSTANTS))
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value="absent.bin")
    path.write_bytes(model.SerializeToString())
    assert "absent.bin" in refusal(path)


def test_differences_name_both_sides_and_ignore_memory():
    model = Signature(((8,),), 2, (3,))
    assert differences(model, Signature(((8,),), 2, (3,), memory_size=128)) == []
    assert differences(model, Signature(((4,), (4,)), 1, (2, 1))) == [
        "Observations differ: 8 against 4 + 4.",
        "Continuous actions differ: 2 against 1.",
        "Discrete branches differ: [3] against [2, 1].",
    ]


def test_a_retrained_model_can_replace_a_version_2_model():
    old = Signature(((12,), (3, 8, 8)), 0, (5,), version=2)
    assert differences(old, Signature(((3, 8, 8), (8,), (4,)), 0, (3, 2))) == []
    assert len(differences(old, Signature(((3, 8, 8), (8,)), 0, (3, 3)))) == 2


def test_a_new_meta_holds_its_own_fresh_guid(tmp_path, path):
    guid, meta = new_model_meta(tmp_path)
    assert read_guid(path) is None
    (tmp_path / "Brain.onnx.meta").write_bytes(b"\xef\xbb\xbf" + meta.replace(b"\n", b"\r\n"))
    assert read_guid(path) == guid != new_model_meta(tmp_path)[0]


def test_a_meta_in_conflict_has_no_guid(tmp_path, path):
    (tmp_path / "Brain.onnx.meta").write_text(f"<<<<<<< a\nguid: {'a' * 32}\n=======\nguid: {'b' * 32}\n>>>>>>> b\n")
    assert read_guid(path) is None


def test_importing_loads_neither_onnx_nor_numpy():
    modules = ", ".join(f"mlagents_mcp.unity.{name}" for name in ("project", "fit", "package", "demonstration"))
    code = f"import sys, {modules}; print(sorted({{'onnx', 'numpy'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@needs_samples
def test_a_real_model_that_claims_memory_without_an_input_has_a_problem():
    signature = read_signature(SAMPLES / "runs/ppo-resumed-win-0.27/Seeker.onnx")
    assert (signature.observations, signature.continuous_actions, signature.memory_size) == (((21,),), 2, 128)
    assert "recurrent_in" in signature.problems[0]
