"""Whether the right model gets into games that are scored in different ways, through the real protocol."""

import os
import time

import onnx
import pytest

from support.builds import player_command
from support.policies import FARMER, FINISHER, TO_TARGET, linear_policy, walker, write_run_of
from support.unity import write_agent_prefab, write_asset
from support.workspace import codes, until

GOOD = walker(5)
IDLE = walker(0)


def put_in_game(project, model, behavior="Seeker", **agent):
    path = project.root / "Assets/Brain.onnx"
    write_agent_prefab(project.root / "Assets/Agent.prefab", behavior, model_guid=write_asset(path, model), **agent)
    return path


def offer(project, model, build, behavior="Seeker", **arguments):
    write_run_of(project, "new", model, build, behavior)
    return project.server("deploy_model", run_id="new", only_if_better=True, **{"episodes": 60} | arguments)


@pytest.mark.parametrize(
    ("switches", "behavior", "judged_on", "counted"),
    [
        (["--game", "harvest"], "Gatherer", "win rate", "whole match"),
        (["--game", "rescue"], "Rescuer", "team reward", "group reward once"),
        (["--groups", "--effort", 0.001], "Seeker", "team reward", "own rewards"),
    ],
    ids=["a match on points", "members that die", "a tiny group reward"],
)
def test_a_model_that_does_nothing_does_not_replace_a_good_one(real, switches, behavior, judged_on, counted):
    brain = put_in_game(real, GOOD, behavior)
    reply = offer(real, IDLE, real.build(*switches), behavior)
    assert reply["code"] == "not_better" and "worse" in reply["error"] and brain.read_bytes() == GOOD
    assert reply["comparison"]["judged_on"] == judged_on and counted in reply["comparison"]["counted"]
    assert behavior != "Rescuer" or reply["comparison"]["current_score"] > 1.5  # 0.9 of that is the group's


def test_a_game_that_never_says_who_won_is_not_guessed_at(real):
    brain = put_in_game(real, GOOD)
    assert offer(real, IDLE, real.build("--teams", 2, "--unscored"))["code"] == "no_winner"
    assert brain.read_bytes() == GOOD


@pytest.mark.core
def test_a_model_that_farms_reward_stays_out_and_the_goal_brings_a_winner_back(real):
    build = real.build("--game", "track")
    brain = put_in_game(real, FINISHER, "Runner", vector_size=2, continuous=1)
    reply = offer(real, FARMER, build, "Runner")
    compared = reply["comparison"]
    assert reply["code"] == "not_better" and "goal_diverges" in codes(reply) and brain.read_bytes() == FINISHER
    assert compared["score"] > 2 * compared["current_score"]
    assert (compared["custom_stats"]["Race/Win"]["mean"], compared["custom_stats"]["Race/Win"]["current_mean"]) == (
        0,
        1,
    )

    brain.write_bytes(FARMER)
    write_run_of(real, "winner", FINISHER, build, "Runner")
    back = real.server.ok("deploy_model", run_id="winner", only_if_better=True, episodes=60, goal="Race/Win")
    assert back["judged_on"] == "Race/Win" and brain.read_bytes() == FINISHER

    shortest = {"metric": "Environment/Episode Length", "direction": "min"}
    ranked = real.server.ok("rank_models", models=["new", "winner"], episodes=40, goal=shortest)
    assert [(row["model"], row["custom_stats"]["Race/Win"]["mean"]) for row in ranked["ranking"]] == [
        ("winner", 1),
        ("new", 0),
    ]


def test_the_luck_of_a_launch_or_a_round_does_not_hide_which_model_is_worse(real):
    brain = put_in_game(real, GOOD)
    build = real.build("--agents", 32, "--rounds", 20, "--round-luck", 0.3, "--launch-luck", 50)
    reply = offer(real, walker(0.5), build)
    assert reply["code"] == "not_better" and reply["comparison"]["difference_interval"][1] < 0
    assert brain.read_bytes() == GOOD


def test_an_older_run_is_played_in_the_build_that_the_game_has_now(real):
    old_build = real.build(name="Old")
    os.utime(real.root / old_build, (time.time() - 86400,) * 2)
    mirrored = linear_policy(5 * TO_TARGET[::-1])
    write_run_of(real, "current", mirrored, real.build("--mirrored", name="Now"), start=time.time() - 100)
    brain = put_in_game(real, mirrored)
    reply = offer(real, GOOD, old_build)
    assert reply["code"] == "not_better" and reply["comparison"]["current_score"] > 0.8
    assert brain.read_bytes() == mirrored


@pytest.mark.parametrize("deterministic", [0, 1])
def test_models_play_as_the_agent_will_run_them(real, deterministic):
    put_in_game(real, walker(5, noise=30), m_DeterministicInference=deterministic)
    assert offer(real, walker(0.7), real.build(), dry_run=True)["comparison"]["better"] != deterministic


def test_a_behavior_that_appears_late_is_configured_and_gets_its_model(real):
    build = real.build("--behavior", "Seeker", "--behavior", "Boss", "--late", 600, "--agents", 1)
    write_run_of(real, "run", GOOD, build)
    write_run_of(real, "run", GOOD, build, "Boss")
    played = real.server.ok("evaluate_model", run_id="run", behavior_name="Boss", episodes=2)
    assert played["mean_reward"] > 0.7
    config = real.server.ok("create_config", save_as="made.yaml", env_path=build)["config"]
    assert "Boss" in config["behaviors"] or config["default_settings"]


def test_weights_in_a_second_file_are_deployed_too(real):
    brain = put_in_game(real, IDLE)
    run = write_run_of(real, "split", GOOD, real.build())
    for path in list(run.rglob("*.onnx")):
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=0)
    real.server.ok("deploy_model", run_id="split")
    tensors = onnx.load(brain, load_external_data=False).graph.initializer
    assert onnx.numpy_helper.to_array(tensors[0]).tolist() == (5 * TO_TARGET).tolist()
    assert not any(tensor.external_data for tensor in tensors)


def test_checkpoints_that_hardly_differ_are_one_entrant(real):
    build = real.build()
    for run_id, gain in (("last", 5), ("final", 5.00001)):
        write_run_of(real, run_id, walker(gain), build)
    assert "only one distinct model" in real.server.ok("rank_models", models=["last", "final"], episodes=10)["note"]


@pytest.mark.xdist_group("editor")
def test_an_evaluation_of_the_deployed_model_in_the_editor_is_joined(real):
    put_in_game(real, GOOD)
    gate = real.root / "slow"
    gate.touch()
    asked = {"model": "deployed", "env_path": "", "episodes": 400}
    until(lambda: "Press Play" in real.server.ok("evaluate_model", **asked, wait_timeout=0.5)["note"])
    editor = real.spawn(*player_command(real.python, "--slow", 0.2, "--only-while", gate))
    until(lambda: "episodes" in real.server.ok("evaluate_model", **asked, wait_timeout=0.5)["note"])
    gate.unlink()
    editor.wait(120)
    until(lambda: not real.processes("evaluation"))
    assert real.server.ok("evaluate_model", **asked, wait_timeout=0)["mean_reward"] > 0.8


def test_a_player_that_crashes_is_restarted_and_its_log_is_kept(real):
    build = real.build("--crash-after", 300, "--only-first", 2, real.root / "players")
    brain = put_in_game(real, IDLE)
    reply = offer(real, GOOD, build)
    assert reply["comparison"]["episodes"] == 60 and brain.read_bytes() == GOOD
    (crash,) = (finding for finding in reply["findings"] if finding["code"] == "player_crashed")
    kept = [log for log in (real.settings.store / "logs").iterdir() if log.name in crash["evidence"]]
    assert "Spawned the arena" in kept[0].read_text()


def test_a_file_is_deployed_only_if_it_is_better(real):
    brain = put_in_game(real, IDLE)
    (real.root / "Good.onnx").write_bytes(GOOD)
    real.server.ok("deploy_model", run_id="Good.onnx", only_if_better=True, episodes=30, env_path=real.build())
    assert brain.read_bytes() == GOOD and "trained_by" not in real.ask("inspect_agents")["agents"][0]
