import os
from pathlib import Path

import pytest

from mlagents_mcp.metrics.series import REWARD
from mlagents_mcp.trainer.weights import read_weights
from support.events import write_events
from support.runs import START, write_run
from support.workspace import until


@pytest.mark.slow
def test_the_best_checkpoint_outlives_keep_checkpoints(project):
    # With a negative learning rate the fake trainer's reward only falls.
    settings = {"max_steps": 20000, "summary_freq": 1000, "checkpoint_interval": 5000, "keep_checkpoints": 3}
    config = project.config(**settings, hyperparameters={"learning_rate": -1e-4})
    project.hold("run", 14000)  # the real trainer takes minutes to get from one checkpoint to the next
    project.launch("run", config_path=config, ignore=["config_invalid"])
    until(lambda: list((project.results / "run/.mlagents-mcp/best").rglob("Seeker-5000.onnx")))
    project.release("run")
    assert project.finish("run")["completed"]
    exported = project.ask("export_model", run_id="run")
    assert not (project.results / "run/Seeker/Seeker-5000.onnx").exists()
    assert exported["best_step"] == read_weights(Path(exported["best_model"]).with_suffix(".pt")).step == 5000


def test_an_untrained_final_model_is_never_offered(project):
    write_run(project.results / "run", (), checkpoints=[0], max_steps=9000)
    exported = project.ask("export_model", run_id="run")
    assert (exported["final_model"], exported["best_model"], exported["init_path"]) == (None, None, None)
    assert "untrained" in exported["note"]


def test_best_goes_by_a_window_and_passes_over_what_is_half_written(project):
    rewards = [0, 0, 3, 0, 0, 0, 0, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 0]
    run = write_run(project.results / "run", rewards, checkpoints=[3000, 10000, 15000, 18000])
    assert project.ask("export_model", run_id="run")["best_step"] == 10000
    os.truncate(run / "Seeker/Seeker-10000.onnx", 200)
    assert project.ask("export_model", run_id="run")["best_step"] == 15000


def test_models_of_the_tensorflow_era_are_found(project):
    run = write_run(project.results / "run")
    for model in list(run.rglob("*.onnx")):
        model.rename(model.with_suffix(".nn"))
    assert project.ask("export_model", run_id="run")["final_model"] == str(run / "Seeker.nn")


@pytest.mark.parametrize(("checkpoint", "offered"), [(800, True), (2500, False)])
def test_a_resume_from_before_the_first_summary_is_no_restart(project, checkpoint, offered):
    run = write_run(project.results / "run", checkpoints=[checkpoint], exited=False)
    write_events(run / "Seeker", [(1000, {REWARD: 0})], start=START + 500)
    assert bool(project.ask("export_model", run_id="run")["latest_model"]) == offered
