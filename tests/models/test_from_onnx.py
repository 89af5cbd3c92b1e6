"""Weights from a model, for the trainer's own exports and for Unity's."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.models.from_onnx import layers_in, network_in, recover
from mlagents_mcp.models.same_outputs import difference
from mlagents_mcp.trainer.weights import read_weights
from support.policies import walker
from support.samples import SAMPLES, needs_samples
from support.unity import write_agent_prefab, write_asset
from support.workspace import codes

MEMORY = {"memory_size": 8, "sequence_length": 2}


def game(sensors, continuous=2, branches=(), trainer="ppo", **network):
    settings = {"trainer_type": trainer, "network_settings": {"hidden_units": 16, **network}}
    return {"sensors": sensors, "continuous": continuous, "branches": branches, "settings": settings}


def kinds(camera):
    sensors = {"Buffer": [3, 4], "Camera": camera, "Other": [2, 5], "Vector": [4]}
    return {
        "everything": game(sensors, 2, [3, 2], "poca", normalize=True, memory=MEMORY, num_layers=3),
        "sac": game({"Camera": camera}, 2, [2], "sac", vis_encode_type="resnet"),
        "goal": game({"Goal": [2], "Vector": [3]}, 0, [4], normalize=True),
    }


def exported(project, games):
    script = Path(__file__).parents[1] / "support/exporting.py"
    subprocess.run([project.python, script], input=json.dumps(games), text=True, cwd=project.root, check=True)
    return [project.root / f"{name}.onnx" for name in games]


def assert_recovered(project, model):
    weights = recover(project.settings, model, Progress())
    assert difference(model, weights.with_suffix(".onnx")) < 1e-4, model.name
    assert read_weights(weights).hidden_units == network_in(model).hidden_units > 0


def test_every_kind_of_network_is_recovered(real):
    encoders = {"nature_cnn": [1, 36, 36], "match3": [2, 5, 6], "fully_connected": [2, 3, 3]}
    images = {name: game({"Camera": shape}, vis_encode_type=name) for name, shape in encoders.items()}
    for model in exported(real, kinds([3, 20, 24]) | images):
        assert_recovered(real, model)


def test_an_older_trainer_recovers_its_own_models(older):
    for model in exported(older, kinds([20, 24, 3])):
        assert_recovered(older, model)


@needs_samples
def test_unitys_own_models_give_the_same_outputs(real):
    models = [*SAMPLES.glob("unity/**/*.onnx"), SAMPLES / "runs/ppo-resumed-win-0.27/Seeker.onnx"]
    assert len(models) == 10
    for model in models:
        assert_recovered(real, model)


@needs_samples
def test_the_comparison_sees_each_part_of_a_policy(tmp_path):
    for name, part in (("3DBall", "log_sigma"), ("Hallway", "94"), ("Sorter", "branches.2.weight")):
        (path,) = SAMPLES.glob(f"unity/**/{name}.onnx")
        model = onnx.load(path)
        tensor = next(tensor for tensor in model.graph.initializer if tensor.name.endswith(part))
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor) * np.float32(1.2), tensor.name))
        onnx.save(model, tmp_path / "changed.onnx")
        assert difference(path, path) == 0 and difference(path, tmp_path / "changed.onnx") > 1e-3


def test_a_model_of_another_program_is_refused(tmp_path):
    (path := tmp_path / "Scripted.onnx").write_bytes(walker(1))
    with pytest.raises(Failure, match="another program"):
        layers_in(path)


def test_a_model_with_another_activation_is_refused(trained):
    model = onnx.load(trained.results / "first/Seeker.onnx")
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"
    onnx.save(model, trained.root / "Tanh.onnx")
    refusal = trained.server("force_training", **trained.job("next", init_from="Tanh.onnx"))
    assert refusal["code"] == "init_invalid" and "other outputs" in refusal["error"]
    assert not (trained.results / "next").exists()


@pytest.mark.parametrize("learner", ["stock", "improved"])
def test_the_games_model_is_trained_on_after_its_critic_has_settled(trained, learner):
    brain = trained.root / "Assets/Brain.onnx"
    guid = write_asset(brain, (trained.results / "first/Seeker.onnx").read_bytes())
    write_agent_prefab(trained.root / "Assets/Seeker.prefab", "Seeker", model_guid=guid)
    shutil.rmtree(trained.results)
    lengths = {"max_steps": 6000, "checkpoint_interval": 500, "keep_checkpoints": 20}
    config = trained.config("on.yaml", hyperparameters={"buffer_size": 128, "batch_size": 64}, **lengths)
    trained.train("next", config_path=config, init_from="deployed", learner=learner)
    assert not codes(trained.ask("diagnose_run", run_id="next")) & {"shape_mismatch", "init_invalid"}
    first, *_, last = sorted(trained.results.glob("next/Seeker/*.onnx"), key=lambda path: int(path.stem[7:]))
    assert difference(brain, first) < 1e-6 and difference(brain, last) > 1e-3


@pytest.mark.parametrize("learner", ["stock", "improved"])
def test_a_resume_while_the_critic_settles_still_holds_the_policy(trained, learner):
    brain = shutil.copyfile(trained.results / "first/Seeker.onnx", trained.root / "Brain.onnx")
    shutil.rmtree(trained.results)
    lengths = {"max_steps": 13000, "checkpoint_interval": 300, "keep_checkpoints": 99}
    config = trained.config("on.yaml", hyperparameters={"buffer_size": 128, "batch_size": 64}, **lengths)
    trained.train("next", config_path=config, init_from="Brain.onnx", learner=learner)
    folder = trained.results / "next/Seeker"
    # What a crash after its first save would have left.
    earliest = min(folder.glob("*-*.pt"), key=lambda path: read_weights(path).step)
    crashed = trained.results / "crashed/Seeker"
    crashed.mkdir(parents=True)
    for name in (earliest.name, "checkpoint.pt"):
        shutil.copyfile(earliest, crashed / name)
    trained.server.ok(
        "resume_training", run_id="crashed", config_path=config, env_path=trained.build(), learner=learner
    )
    trained.finish("crashed")
    models = {int(path.stem[7:]): path for path in crashed.glob("*.onnx")}
    held = max(step for step in models if step < 1280)
    assert held > 900 and difference(brain, models[held]) < 1e-6 and difference(brain, models[max(models)]) > 1e-3


def test_a_warm_start_that_is_loaded_again_for_a_second_team_misses_nothing(trained):
    teams = trained.build("--teams", 2, name="Teams")
    config = trained.config("on.yaml", max_steps=22000)  # the second team's policy keeps its step count
    trained.train("next", init_from="first", config_path=config, env_path=teams, learner="improved")
    console = "".join(path.read_text() for path in trained.results.glob("next/.mlagents-mcp/attempt-1/console*"))
    assert console.count("Initializing from") == 2 and "Failed to load" not in console


def test_a_run_whose_weights_are_gone_is_adapted_from_its_model(trained):
    for weights in trained.results.rglob("*.pt"):
        weights.unlink()
    trained.train("next", init_from={"run_id": "first", "adapt": True}, env_args=["--signal"])
    assert trained.status("next")["adapted"]["exact"]
