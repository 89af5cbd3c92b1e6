import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.configs.calibration import Behavior, Measured
from mlagents_mcp.configs.template import config_text
from mlagents_mcp.trainer import demo_project
from support.samples import SAMPLES, needs_samples
from support.unity import behavior_parameters, game_object, write_agent_prefab
from support.workspace import codes, refused


@pytest.mark.parametrize("trainer_type", ["ppo", "sac", "poca"])
@pytest.mark.parametrize("max_steps", [1000, 50_000_000])
def test_any_name_and_length_give_a_clean_config_that_is_never_overwritten(project, trainer_type, max_steps):
    write_agent_prefab(project.root / "Assets/Agent.prefab", "No")
    made = project.ask("create_config", save_as="first", trainer_type=trainer_type, max_steps=max_steps)
    assert made["config"]["behaviors"]["No"]["trainer_type"] == trainer_type
    assert not codes(made, "error") and (max_steps == 1000 or not codes(made))
    assert refused(project, "create_config", save_as="first.yaml") == "file_exists"
    assert refused(project, "create_config", save_as="other", behavior_name="Yes") == "behavior_not_found"


@needs_samples
def test_unitys_own_examples_get_settings_that_suit_them(project):
    shutil.copytree(SAMPLES / "unity", project.root, dirs_exist_ok=True)
    made = project.ask("create_config", save_as="all.yaml")
    behaviors = made["config"]["behaviors"]
    assert not codes(made) and "self_play" not in behaviors["3DBall"]
    assert behaviors["Visual3DBall"]["network_settings"]["vis_encode_type"] == "simple"


def test_the_build_says_whether_it_has_groups_and_teams(real):
    build = real.build("--groups", "--teams", 2, "--discrete", "--camera")
    made = real.server.ok("create_config", save_as="team.yaml", env_path=build)["config"]["behaviors"]["Seeker"]
    assert (made["trainer_type"], made["network_settings"]["vis_encode_type"]) == ("poca", "simple") and made[
        "self_play"
    ]
    assert real.server.ok("check_setup", config_path="team.yaml")["ok"]


def test_the_probe_obeys_masks_and_so_meets_a_board_games_second_team(real):
    made = real.server.ok("create_config", save_as="nim.yaml", env_path=real.build("--game", "nim"))
    assert made["config"]["behaviors"]["Nim"]["self_play"]


@pytest.mark.parametrize(("behavior_type", "has_self_play"), [(0, True), (1, False)])
def test_a_scripted_opponent_does_not_turn_on_self_play(project, behavior_type, has_self_play):
    red = game_object(200, "Red") + behavior_parameters(201, 200, "Duel", TeamId=1, m_BehaviorType=behavior_type)
    write_agent_prefab(project.root / "Assets/Arena.prefab", "Duel", extra=red)
    made = project.ask("create_config", save_as="duel.yaml")
    assert ("self_play" in made["config"]["behaviors"]["Duel"]) == has_self_play


@pytest.mark.parametrize(("game", "steps", "learner"), [("Seeker", 60_000, "stock"), ("Race", 20_000, "improved")])
def test_it_learns_each_bundled_game(real, game, steps, learner):
    demo_project.create(real.root, Path(real.python))
    real.server.ok("create_config", save_as="made.yaml", env_path=f"builds/{game}", max_steps=steps)
    real.train("run", config_path="made.yaml", env_path=f"builds/{game}", learner=learner)
    first = real.ask("export_model", run_id="run", last_n=-1)["checkpoints"][0]["steps"]
    ranked = real.server.ok("rank_models", models=[{"run_id": "run", "checkpoint": first}, "run"], episodes=100)
    assert ranked["clear_winner"] and ranked["ranking"][0]["model"] == "run" and ranked["ranking"][0]["score"] > 0.5


def test_the_config_goes_by_what_random_play_shows(real):
    made = real.server.ok("create_config", save_as="maze.yaml", env_path=real.build("--game", "maze"), max_steps=20_000)
    measured = made["measured"]["Explorer"]
    assert (measured["agents"], measured["time_limit"], measured["reward_is_sparse"]) == (16, 100, True)
    real.server.ok("force_training", run_id="run", seed=1, wait_timeout=600, **made["launch"])
    assert real.finish("run")["completed"] and real.status("run")["learner"] == {"Explorer": "improved"}
    assert real.status("run")["reward_trend"][-1]["value"] > 0.5


def settings_for(steps=150_000, **changes):
    usual = Measured(16, 500, 50, 200, 200, 1.0, False, 3.0, False)
    behavior = Behavior("A", [(8,)], True, False, False, measured=replace(usual, **changes))
    return yaml.safe_load(config_text([behavior], None, steps))["behaviors"]["A"]


@given(st.floats(1e-6, 1e6), st.integers(1, 3000), st.integers(1000, 10**9))
def test_returns_get_a_usual_size_and_agents_in_step_bring_just_over_a_buffer(size, agents, steps):
    made = settings_for(steps, typical_return=size, agents=agents)
    assert 0.1 <= size * made["reward_signals"]["extrinsic"]["strength"] <= 10
    buffer, batch = (made["hyperparameters"][key] for key in ("buffer_size", "batch_size"))
    wave = agents * made["time_horizon"]
    assert buffer % batch == 0 and (buffer // wave + 1) * wave < 1.1 * buffer


def test_a_slow_game_gets_more_updates_and_a_long_run_larger_ones():
    usual = settings_for()["hyperparameters"]
    assert settings_for(steps_per_second=20_000)["hyperparameters"]["num_epoch"] < usual["num_epoch"]
    long = settings_for(15_000_000)["hyperparameters"]
    assert long["buffer_size"] > 4 * usual["buffer_size"] and long["learning_rate"] < usual["learning_rate"]
    gammas = [settings_for(**seen)["reward_signals"]["extrinsic"]["gamma"] for seen in ({}, {"reward_is_sparse": True})]
    assert gammas[0] < gammas[1]


def test_a_sac_model_beside_another_behavior_gives_a_config_that_the_trainer_takes(real):
    inherited = {"trainer_type": "sac", "network_settings": {"hidden_units": 16}}
    behaviors = [
        Behavior("A", [(8,)], True, False, False, inherited=inherited),
        Behavior("B", [(8,)], True, False, False),
    ]
    (real.root / "mixed.yaml").write_text(config_text(behaviors, None, 100_000))
    assert not codes(real.server.ok("check_setup", config_path="mixed.yaml"), "error")
