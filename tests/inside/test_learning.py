"""The improved learner, and schedules by the clock, in the real trainer."""

import subprocess

import numpy as np
import pytest
import yaml

from mlagents_mcp.metrics.series import REWARD
from mlagents_mcp.models.from_onnx import layers_in
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.values import merge
from support.workspace import ENDLESS, free_port, until

SMALL = {
    "trainer_type": "ppo",
    "max_steps": 900,
    "summary_freq": 300,
    "time_horizon": 12,
    "hyperparameters": {"batch_size": 64, "buffer_size": 256},
}
MEAN = "action_model._continuous_distribution.mu.weight"
MEMORY = {"network_settings": {"memory": {"memory_size": 16, "sequence_length": 8}}}
BEHAVIORS = {
    "ppo": {"reward_signals": {"extrinsic": {}, "curiosity": {"strength": 0.1}}},
    "remembering": MEMORY,
    "poca": {"trainer_type": "poca", **MEMORY},
}


def curve(project, run_id, behavior, key):
    return Run.named(project.settings, run_id).curves(behavior).scalars[key].values


def train_every_kind(project, behaviors, *switches):
    config = {"behaviors": {name: merge(SMALL, changes) for name, changes in behaviors.items()}}
    (project.root / "all.yaml").write_text(yaml.safe_dump(config))
    build = project.build(*switches, "--agents=6", *(f"--behavior={name}" for name in behaviors))
    project.train("ours", config_path="all.yaml", env_path=build, learner="improved")
    assert project.status("ours")["learner"] == dict.fromkeys(behaviors, "improved")
    assert curve(project, "ours", "poca", "Losses/Baseline Loss") and curve(
        project, "ours", "ppo", "Losses/Policy Loss"
    )
    return build


def test_it_trains_every_kind_of_network_and_the_stock_trainer_goes_on_from_its_checkpoints(real):
    behaviors = BEHAVIORS | {"shared": {"hyperparameters": {"shared_critic": True}}}
    build = train_every_kind(real, behaviors, "--hybrid", "--groups", "--camera")
    assert curve(real, "ours", "ppo", "Losses/Curiosity Forward Loss")
    flags = ["all.yaml", "--run-id=stock", "--initialize-from=ours", f"--env={build}", f"--base-port={free_port()}"]
    stock = real.spawn(
        real.python, "-m", "mlagents.trainers.learn", *flags, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    said = str(stock.communicate(timeout=600)[0])
    assert stock.returncode == 0 and said.count("Initializing from") == 4
    assert "Failed to load" not in said and "these keys" not in said


def test_it_works_in_older_trainers(older):
    train_every_kind(older, BEHAVIORS, "--hybrid", "--groups")


@pytest.mark.parametrize("strength", [1e-4, 1e4])
def test_it_learns_whatever_the_scale_of_the_reward(real, strength):
    config = real.config(
        max_steps=14_000,
        summary_freq=2000,
        reward_signals={"extrinsic": {"strength": strength}},
        hyperparameters={"num_epoch": 8},
    )
    real.train("run", config_path=config, learner="improved")
    assert curve(real, "run", "Seeker", REWARD)[-1] > 0.7


def test_it_tries_other_policies_while_no_reward_differs(real):
    config = real.config(max_steps=5000, hyperparameters={"buffer_size": 256, "learning_rate": 1e-12}, time_horizon=17)
    real.train("run", config_path=config, env_path=real.build("--endless"), learner="improved")
    heads = [layers_in(path)[MEAN] for path in real.results.glob("run/Seeker/*.onnx")]
    assert np.ptp(heads, axis=0).max() > 0.1


def test_by_the_clock_schedules_and_lessons_end_with_the_time(real):
    lessons = [
        {
            "name": "easy",
            "value": 0,
            "completion_criteria": {"measure": "progress", "behavior": "Seeker", "threshold": 0.5},
        },
        {"name": "real", "value": 1},
    ]
    config = real.config(max_steps=ENDLESS, top={"environment_parameters": {"size": {"curriculum": lessons}}})
    real.launch("run", config_path=config, max_minutes=0.4, by_clock=True)
    assert real.finish("run")["end_reason"] == "time_limit"
    rates = curve(real, "run", "Seeker", "Policy/Learning Rate")
    assert rates[-1] < 0.5 * 0.003 < rates[0]
    passed = curve(real, "run", "Seeker", "Environment/Lesson Number/size")
    assert (passed[0], passed[-1]) == (0, 1)


def test_a_resume_under_self_play_goes_on_with_its_schedule(real):
    config = real.config(
        max_steps=6000, summary_freq=200, hyperparameters={"buffer_size": 256}, self_play={"window": 2}
    )
    real.train("run", config_path=config, env_path=real.build("--teams", 2))
    before = len(curve(real, "run", "Seeker", "Policy/Learning Rate"))
    real.server.ok(
        "resume_training", run_id="run", extra_steps=ENDLESS, max_minutes=0.3, by_clock=True, wait_timeout=600
    )
    assert until(lambda: real.status("run").get("eta_seconds")) <= 18
    assert real.finish("run")["end_reason"] == "time_limit"
    series = Run.named(real.settings, "run").curves("Seeker").scalars["Policy/Learning Rate"]
    middle = (before + len(series)) // 2
    assert series.values[middle] == pytest.approx(0.003 * (1 - series.steps[middle] / series.steps[-1]), abs=0.0009)


def test_sac_keeps_its_entropy_coefficient_across_a_resume(real):
    settings = {"trainer_type": "sac", "max_steps": 1500, "summary_freq": 100, "time_horizon": 4}
    settings["hyperparameters"] = {"batch_size": 32, "steps_per_update": 8, "learning_rate": 0.01, "init_entcoef": 1}
    (real.root / "sac.yaml").write_text(yaml.safe_dump({"behaviors": {"Seeker": settings}}))
    real.train("run", config_path="sac.yaml")
    before = curve(real, "run", "Seeker", "Policy/Continuous Entropy Coeff")
    real.server.ok("resume_training", run_id="run", extra_steps=500, wait_timeout=600)
    real.finish("run")
    after = curve(real, "run", "Seeker", "Policy/Continuous Entropy Coeff")[len(before) :]
    assert before[-1] < 0.5 and after and max(after) < 1.2 * before[-1]
