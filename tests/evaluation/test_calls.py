"""Evaluating, ranking and deploying, with real models in the real protocol."""

import json
import shutil
from pathlib import Path

import pytest

from mlagents_mcp.host import processes
from mlagents_mcp.trainer import demo_project
from support.builds import player_command
from support.unity import write_agent_prefab, write_model
from support.workspace import codes, until


@pytest.fixture
def early(trained):
    """The first checkpoint of the run `first`, which has learned little."""
    step = trained.ask("export_model", run_id="first", last_n=-1)["checkpoints"][0]["steps"]
    return {"run_id": "first", "checkpoint": step}


@pytest.fixture
def brain(trained):
    path = trained.root / "Assets/Models/Brain.onnx"
    write_agent_prefab(trained.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(path))
    return path


def test_short_episodes_are_not_counted_more_often_than_they_happen(trained):
    build = trained.build("--mixed-episodes", name="Mixed")
    played = trained.server.ok("evaluate_model", run_id="first", env_path=build, episodes=64)
    assert played["mean_reward"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("switches", "code"),
    [
        (["--endless"], "no_episodes"),
        (["--crash-after", 400], "player_crashed"),
        (["--observations", 5], "shape_mismatch"),
        (["--behavior", "Other", "--discrete"], "behavior_mismatch"),
    ],
)
def test_a_game_that_cannot_be_played_says_why_and_leaves_no_player(trained, switches, code):
    timeout = 5 if code == "no_episodes" else 600
    reply = trained.server(
        "evaluate_model", run_id="first", env_path=trained.build(*switches, name="Odd"), timeout=timeout
    )
    assert reply["code"] == code and not trained.processes()


@pytest.mark.parametrize(
    ("switches", "settings"),
    [
        (["--hybrid", "--camera"], {"network_settings": {"memory": {"memory_size": 16, "sequence_length": 8}}}),
        ([], {"trainer_type": "sac", "network_settings": {"normalize": True}}),
    ],
)
def test_weights_and_their_model_agree_wherever_they_lie(real, switches, settings):
    build = real.build("--stats", *switches)
    (real.root / "own.yaml").write_text(json.dumps({"behaviors": {"Seeker": {"max_steps": 300, **settings}}}))
    real.train("run", config_path="own.yaml", env_path=build)
    shutil.move(real.results / "run/Seeker/checkpoint.pt", real.root / "some.pt")
    shutil.move(real.results / "run/Seeker.onnx", real.root / "some.onnx")
    shutil.rmtree(real.results)
    asked = {"env_path": build, "episodes": 20, "environment_parameters": {"size": 2.5, "gravity": 3}}
    weights, model = (real.server.ok("evaluate_model", model=name, **asked) for name in ("some.pt", "some.onnx"))
    assert (weights["model"], weights["mean_reward"]) == ("some.pt", model["mean_reward"])
    stats = model["custom_stats"]
    assert (stats["Size"], stats["Gravity"], stats["Forbidden"]) == (2.5, 3, 0)
    assert stats["Exchanges"] == pytest.approx(model["mean_episode_length"] / 16, rel=0.5)  # a sum for each episode


def test_an_evaluation_outlives_its_client_and_is_joined_but_never_reused_for_another(trained, early):
    model, gate = trained.root / "copy.onnx", trained.root / "slow"
    shutil.copy(trained.results / "first/Seeker.onnx", model)
    gate.touch()
    asked = {"model": "copy.onnx", "env_path": trained.build("--slow", 1, "--only-while", gate, name="Slow")}
    first = trained.serve()
    assert first.ok("evaluate_model", **asked, wait_timeout=0)["timed_out"]
    first.kill()
    worker = until(lambda: trained.processes("evaluation"))
    assert trained.server.ok("evaluate_model", **asked, wait_timeout=1)["timed_out"]
    assert set(worker) & set(trained.processes("evaluation"))
    gate.unlink()
    result = trained.server.ok("evaluate_model", **asked)
    assert result["mean_reward"] > 0.5 and not trained.processes()
    again = trained.server.ok("evaluate_model", **asked, wait_timeout=0)
    assert "stored result" in again.pop("note") and again == result
    streamed = trained.root / "builds/Slow_Data/StreamingAssets/levels/one.json"
    streamed.parent.mkdir(parents=True)
    streamed.write_text("{}")
    assert "note" not in trained.server.ok("evaluate_model", **asked)
    shutil.copy(trained.results / f"first/Seeker/Seeker-{early['checkpoint']}.onnx", model)
    assert trained.server.ok("evaluate_model", **asked)["mean_reward"] < result["mean_reward"]
    trained.build("--constant-reward", name="Slow")
    assert trained.server.ok("evaluate_model", **asked)["mean_reward"] == 1


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_a_frozen_player_ends_with_its_evaluation(trained, how):
    asked = {"run_id": "first", "env_path": trained.build("--freeze-after", 0, name="Frozen")}
    trained.server.ok("evaluate_model", **asked, wait_timeout=0)
    until(lambda: any("--mlagents-port" in processes.command_line(one) for one in trained.processes()))
    if how == "cancel":
        assert "timed_out" not in trained.server.ok("evaluate_model", **asked, cancel=True)
    else:
        processes.kill(trained.processes("evaluation"))
    until(lambda: not trained.processes())


@pytest.mark.xdist_group("editor")
def test_models_are_ranked_in_the_editor_with_one_press_of_play(trained, early):
    asked = {"models": [early, "first"], "env_path": "", "episodes": 60}
    until(lambda: "Press Play" in trained.server.ok("rank_models", **asked, wait_timeout=0.5)["note"])
    editor = trained.spawn(*player_command(trained.python))
    assert trained.server.ok("rank_models", **asked)["ranking"][0]["model"] == "first"
    editor.wait(60)


def test_watching_shows_the_game_at_normal_speed(trained):
    log = trained.root / "watched.log"
    build = trained.build("--own-log", log, name="Shown")
    trained.server.ok("evaluate_model", run_id="first", env_path=build, watch=True, episodes=2)
    assert "time_scale: 1\n" in log.read_text() and "-nographics" not in log.read_text()


def test_all_checkpoints_are_ranked_and_twins_share_a_score(trained, early):
    reply = trained.server.ok("rank_models", models=[{"run_id": "first", "checkpoint": "all"}, "first"])
    rows = reply["ranking"]
    assert reply["method"] == "reward" and rows[-1]["model"] == early and rows[0]["episodes"] == 200
    (final,) = (row for row in rows if row["model"] == "first")
    assert [row["score"] for row in rows if row["step"] == final["step"]] == [final["score"]] * 2
    assert trained.server.ok("rank_models", models=[early, "first"])["clear_winner"]
    printed = trained.command("rank", "first", f"{{run_id: first, checkpoint: {early['checkpoint']}}}")
    assert printed.returncode == 0 and "is shown to beat" in printed.stdout


def test_only_a_better_model_is_deployed_and_a_plain_deploy_warns(trained, early, brain):
    server, final = trained.server, (trained.results / "first/Seeker.onnx").read_bytes()
    server.ok("deploy_model", **early)
    assert server.ok("evaluate_model", model="deployed")["step"] == early["checkpoint"]
    assert server.ok("deploy_model", run_id="first", only_if_better=True, dry_run=True)["comparison"]["better"]
    assert brain.read_bytes() != final

    leaving = trained.serve()
    assert leaving.ok("deploy_model", run_id="first", only_if_better=True, wait_timeout=0)["timed_out"]
    leaving.kill()
    until(lambda: brain.read_bytes() == final)
    joined = server.ok("deploy_model", run_id="first", only_if_better=True)
    assert joined["archived"] and joined["comparison"]["score"] > joined["comparison"]["current_score"]

    refused = server("deploy_model", **early, only_if_better=True)
    assert (refused["code"], refused["comparison"]["better"], brain.read_bytes()) == ("not_better", False, final)
    assert "not_better" in codes(server.ok("deploy_model", **early, dry_run=True), "warning")
    assert server("deploy_model", run_id="first", only_if_better=True, episodes=50)["code"] == "not_better"

    server.ok("restore_archived", archive_id=joined["archived"])
    assert server.ok("deploy_model", run_id="first", only_if_better=True)["archived"] and brain.read_bytes() == final


def test_sides_are_swapped_so_that_a_head_start_decides_nothing(trained, early, brain):
    build = trained.build("--teams", 2, "--groups", "--head-start", 1, name="Uneven")
    even = trained.server.ok("evaluate_model", run_id="first", opponent="first", env_path=build, episodes=200)
    assert even["wins"] + even["losses"] + even["draws"] == 200 and even["win_rate"] == pytest.approx(0.5, abs=0.1)
    late = trained.server.ok(
        "evaluate_model",
        run_id="first",
        opponent="first",
        env_path=trained.build("--teams", 2, "--apart", name="Apart"),
        episodes=600,
    )
    assert late["win_rate"] == pytest.approx(0.5, abs=0.1) and "do not end together" in late["counted"]
    assert trained.server("evaluate_model", run_id="first", opponent="first")["code"] == "behavior_mismatch"
    trained.server.ok("deploy_model", run_id="first")
    fair = trained.build("--teams", 2, name="Fair")
    refused = trained.server("deploy_model", **early, only_if_better=True, env_path=fair)
    assert refused["code"] == "not_better" and refused["comparison"]["win_interval"][1] < 0.5


def test_in_an_asymmetric_game_each_run_plays_both_behaviors(trained, early):
    build = trained.build("--teams", 2, "--asymmetric", name="Lopsided")
    both = {
        "default_settings": trained.ask("get_config", config_path="seeker.yaml")["config"]["behaviors"]["Seeker"]
        | {"max_steps": 100}
    }
    trained.train("weak", env_path=build, config_path=trained.config("both.yaml", max_steps=100, top=both))
    shutil.copytree(trained.results / "first/Seeker", trained.results / "first/Rival")
    for path in (trained.results / "first/Rival").glob("Seeker-*"):
        path.rename(path.with_name(path.name.replace("Seeker", "Rival")))
    played = trained.server.ok("evaluate_model", run_id="first", opponent="weak", env_path=build)
    assert played["win_interval"][0] > 0.8 and "note" not in played
    lone = {"model": "results/first/Seeker.onnx", "behavior_name": "Seeker", "env_path": build}
    assert trained.server("evaluate_model", **lone, opponent=lone["model"])["code"] == "model_missing"


def test_a_tournament_in_the_bundled_race(real):
    demo_project.create(real.root, Path(real.python))
    real.train("race", config_path="race.yaml", env_path="builds/Race", overrides={"behaviors.Racer.max_steps": 12000})
    reply = real.server.ok("rank_models", models=[{"run_id": "race", "checkpoint": "all"}], episodes=100)
    steps = [row["step"] for row in reply["ranking"]]
    assert reply["method"] == "tournament" and steps[-1] == min(steps) and reply["ranking"][0]["interval"][0] > 0.5


def test_a_live_runs_evaluation_is_still_joined_after_the_run_has_gone_on(real):
    gate = real.root / "slow"
    gate.touch()
    real.launch_endless("run")
    asked = {"run_id": "run", "episodes": 16, "env_path": real.build("--slow", 1, "--only-while", gate, name="Slow")}
    assert real.server.ok("evaluate_model", **asked, wait_timeout=0)["timed_out"]
    so_far = real.ask("export_model", run_id="run", last_n=-1)["checkpoints"][-1]["steps"]
    real.reach("run", so_far + 1000)
    real.server.ok("stop_training", run_id="run")
    gate.unlink()
    assert real.server.ok("evaluate_model", **asked)["step"] <= so_far
    assert real.server.ok("evaluate_model", **asked)["step"] > so_far
