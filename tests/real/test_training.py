import json
import shutil
import socket
from pathlib import Path

import pytest
import yaml

from mlagents_mcp.trainer.weights import read_weights
from support.builds import player_command
from support.client import reply_of
from support.workspace import Workspace, codes, snapshot, until

AWKWARD = "é ü $(touch pwned) 'x'"


def test_a_policy_learns_and_the_run_reads_true(trained):
    status = trained.server.ok("get_run_status", run_id="first", last_n_rewards=-1)
    assert (status["status"], status["end_reason"], status["health"], status["return_code"]) == (
        "completed",
        "max_steps",
        "ok",
        0,
    )
    assert status["reward_trend"][0]["value"] < -0.5 < 0.5 < status["latest_reward"]
    assert status["by_behavior"]["Seeker"]["episodes"] > 10
    assert [one["steps"] for one in status["checkpoints"]] == sorted(one["steps"] for one in status["checkpoints"])
    first = trained.server.ok("wait_for_first_metrics", run_id="first")
    assert (first["first_step"], first["behaviors"]) == (1000, ["Seeker"])
    diagnosis = trained.server.ok("diagnose_run", run_id="first")
    assert diagnosis["verdict"].startswith("It has learned") and not codes(diagnosis)
    assert sum(diagnosis["time_split"]["shares"].values()) == pytest.approx(1, abs=0.01)


def test_weights_of_the_run_being_replaced_start_the_next_one_skilled(trained):
    server, before = trained.server, snapshot(trained.results / "first")
    exported = server.ok("export_model", run_id="first")
    assert read_weights(Path(exported["init_path"])).step == exported["final_step"] >= 20000
    config = trained.config("next.yaml", max_steps=1000)
    server.ok(
        "update_config", config_path=config, updates={"behaviors": {"Seeker": {"init_path": exported["init_path"]}}}
    )

    launched = trained.launch("first", config_path=config)
    assert server.ok("wait_for_first_metrics", run_id="first")["first_reward"] > 0.5
    assert trained.finish("first")["completed"]
    assert max(one["steps"] for one in server.ok("export_model", run_id="first", last_n=-1)["checkpoints"]) < 2000

    restored = server.ok("restore_archived", archive_id=launched["archived"])
    assert snapshot(trained.results / "first") == before
    assert [entry["archive_id"] for entry in server.ok("restore_archived")["entries"]] == [restored["archived"]]


def test_awkward_names_stay_text_and_every_launch_argument_reaches_the_game(tmp_path, trainer_prefix, shared_folder):
    with Workspace(tmp_path / f"project {AWKWARD}", trainer_prefix, shared_folder / "cache") as real:
        behavior, run_id, words = f"Seeker {AWKWARD}", f"-run {AWKWARD}", ["--note", AWKWARD, "--", "--force"]
        config = real.config(
            f"config {AWKWARD}.yaml", behavior, max_steps=600, top={"checkpoint_settings": {"resume": True}}
        )
        build = real.build("--behavior", behavior, name=f"Game {AWKWARD}")
        launched = real.launch(
            run_id, config_path=config, env_path=build, env_args=words, num_areas=2, time_scale=7, note="why"
        )
        assert (launched["ready"], launched["connected"], launched["status"]) == (True, True, "running")
        assert real.finish(run_id)["completed"]
        exported = real.server.ok("export_model", run_id=run_id)
        assert exported["final_model"] == str(real.results / run_id / f"{behavior}.onnx")
        said = dict(line.split(": ", 1) for line in real.log(run_id, source="player").splitlines() if ": " in line)
        assert json.loads(said["argv"])[-4:] == words
        assert (int(said["seed"]), int(said["num_areas"]), float(said["time_scale"])) == (launched["seed"], 2, 7)
        assert real.status(run_id)["note"] == "why"
        assert (
            not list(tmp_path.rglob("pwned"))
            and not until(lambda: [real.processes()] if not real.processes() else None)[0]
        )


@pytest.mark.xdist_group("editor")
def test_the_editor_is_asked_for_play_and_trains_when_it_is_pressed(real):
    launched = real.launch("editor", env_path=None, overrides={"behaviors.Seeker.max_steps": 10**8})
    assert (launched["waiting_for_unity"], launched["base_port"], launched["phase"]) == (True, 5004, "waiting_for_play")
    assert "Play" in launched["message"]
    assert "--timeout-wait=600" in real.attempt("editor").process.find().cmdline()
    second = real.server("force_training", **real.job("second", env_path=None))
    assert second["code"] == "port_in_use" and "'editor'" in second["error"] and not (real.results / "second").exists()

    editor = real.spawn(*player_command(real.python, "--goodbye-after", 1500))
    assert real.server.ok("wait_for_first_metrics", run_id="editor")["first_step"] == 500
    editor.wait(120)
    until(lambda: real.status("editor")["phase"] == "waiting_for_play")
    (finding,) = real.status("editor")["findings"]
    assert (finding["code"], finding["severity"]) == ("player_crashed", "warning") and "Play was stopped" in finding[
        "message"
    ]
    assert real.server.ok("stop_training", run_id="editor")["model_saved"]


def test_two_servers_launch_at_once_on_ports_that_are_really_free(real):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        taken = stranger.getsockname()[1]
        config = real.config(max_steps=1000, top={"env_settings": {"base_port": taken - 1}})
        calls = [
            real.serve().begin("force_training", **real.job(name, config_path=config, num_envs=2)) for name in "ab"
        ]
        ports = sorted(reply_of("force_training", call.result(600))["base_port"] for call in calls)
        assert ports[0] > taken and ports[1] >= ports[0] + 2
        assert real.finish("a")["completed"] and real.finish("b")["completed"]
    assert real.status("a")["seed"] != real.status("b")["seed"]


def test_a_moved_project_resumes_and_a_copy_leaves_the_original_alone(trained, trained_project):
    original = snapshot(trained_project / "results")
    refused = trained.server("resume_training", run_id="first")
    assert refused["code"] == "nothing_to_train" and "extra_steps" in refused["fix"]

    overrides = {"behaviors": {"Seeker": {"keep_checkpoints": 1, "checkpoint_interval": 500}}}
    trained.server.ok("update_config", config_path="seeker.yaml", updates={"behaviors.Seeker.time_horizon": 32})
    resumed = trained.server.ok(
        "resume_training", run_id="first", extra_steps=2500, overrides=overrides, wait_timeout=600
    )
    assert (
        resumed["config_path"] == str(trained.results / "first/configuration.yaml")
        and "was not used" in resumed["note"]
    )
    assert resumed["config_differences"] == {"behaviors.Seeker.time_horizon": {"before": 64, "now": 32}}
    first = trained.server.ok("wait_for_first_metrics", run_id="first")
    assert first["first_step"] == 21000 and first["first_reward"] > 0.5
    assert trained.finish("first")["completed"]
    assert trained.server.ok("export_model", run_id="first")["final_step"] >= resumed["resumed_from"]["Seeker"] + 2500
    assert snapshot(trained_project / "results") == original


def test_a_resume_whose_weights_do_not_fit_the_game_changes_nothing(trained):
    def trainer_files():
        found = snapshot(trained.results / "first").items()
        return {name: digest for name, digest in found if ".mlagents-mcp" not in name and "Player-" not in name}

    before = trainer_files()
    changed = trained.server(
        "resume_training",
        run_id="first",
        extra_steps=500,
        overrides={"behaviors.Seeker.network_settings.hidden_units": 8},
    )
    assert changed["code"] == "settings_changed"
    other_game = trained.build("--observations", 6, name="Other")
    failed = trained.server("resume_training", run_id="first", extra_steps=5000, env_path=other_game, wait_timeout=600)
    assert (failed["status"], failed["code"]) == ("failed", "shape_mismatch") and "settings_changed" in codes(failed)
    assert trainer_files() == before
    assert trained.server.ok("export_model", run_id="first")["final_step"] >= 20000


def test_a_resume_drops_init_path_and_mends_a_spoiled_checkpoint_file(trained):
    weights = trained.server.ok("export_model", run_id="first")["init_path"]
    trained.train(
        "child", config_path=trained.config("child.yaml", max_steps=600, init_path=weights), num_envs=2, time_scale=9
    )
    shutil.rmtree(trained.results / "first")
    spoiled = trained.results / "child/Seeker/checkpoint.pt"
    spoiled.write_bytes(spoiled.read_bytes()[:5000])
    resumed = trained.server.ok(
        "resume_training", run_id="child", config_path="child.yaml", extra_steps=500, wait_timeout=600
    )
    assert trained.finish("child")["completed"]
    assert f"Resuming training from step {resumed['resumed_from']['Seeker']}" in trained.log("child")
    saved = yaml.safe_load((trained.results / "child/configuration.yaml").read_text())
    assert saved["behaviors"]["Seeker"]["init_path"] is None
    assert (saved["env_settings"]["num_envs"], saved["engine_settings"]["time_scale"]) == (2, 9)


def test_a_resume_that_never_connects_leaves_the_users_files_where_they_are(trained):
    silent = trained.build("--never-connect", name="Silent")
    trained.server.ok("resume_training", run_id="first", extra_steps=500, env_path=silent, wait=False)
    (trained.results / "first/notes.md").write_text("mine")
    assert "changed nothing" in trained.server.ok("stop_training", run_id="first")["detail"]
    assert (trained.results / "first/notes.md").exists()


def test_initialize_from_reaches_a_behavior_that_only_default_settings_cover(trained):
    usual = yaml.safe_load((trained.root / "config/seeker.yaml").read_text())["behaviors"]["Seeker"]
    config = {"default_settings": usual | {"max_steps": 1000}, "checkpoint_settings": {"initialize_from": "first"}}
    (trained.root / "config/any.yaml").write_text(yaml.safe_dump(config))
    assert trained.train("child", config_path="any.yaml")["final_reward"] > 0.5
    trained.server.ok("resume_training", run_id="child", config_path="any.yaml", extra_steps=500, wait_timeout=600)
    assert trained.finish("child")["completed"]
