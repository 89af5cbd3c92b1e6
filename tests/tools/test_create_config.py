import shutil
from pathlib import Path

import pytest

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


@pytest.mark.parametrize(("game", "steps"), [("Seeker", 60_000), ("Race", 20_000)])
def test_it_learns_each_bundled_game(real, game, steps):
    demo_project.create(real.root, Path(real.python))
    real.server.ok("create_config", save_as="made.yaml", env_path=f"builds/{game}", max_steps=steps)
    real.train("run", config_path="made.yaml", env_path=f"builds/{game}")
    first = real.ask("export_model", run_id="run", last_n=-1)["checkpoints"][0]["steps"]
    ranked = real.server.ok("rank_models", models=[{"run_id": "run", "checkpoint": first}, "run"], episodes=100)
    assert ranked["clear_winner"] and ranked["ranking"][0]["model"] == "run" and ranked["ranking"][0]["score"] > 0.5
