"""The Windows build of the real trainer."""

import json
from pathlib import Path

import pytest

from mlagents_mcp.trainer.demo_project import CONFIG
from support.unity import write_agent_prefab, write_model
from support.unity_project import press_play
from support.windows import KillingClient, send_session_message
from support.workspace import ENDLESS, FOR_EVER, Workspace, snapshot, until

pytestmark = [pytest.mark.windows, pytest.mark.slow]

WM_QUERYENDSESSION, WM_ENDSESSION = 0x11, 0x16


def test_a_run_outlives_a_killing_client_and_stops_with_a_save(real):
    client = KillingClient(real)
    assert "end with the client" not in real.launch("run", client, overrides=FOR_EVER).get("note", "")
    client.kill()
    real.reach("run", real.status("run").get("current_step", 0) + 1000)
    stopped = real.ask("stop_training", run_id="run")
    assert (stopped["model_saved"], stopped["return_code"]) == (True, 0)
    assert real.attempt("run").outcome.saved == {"Seeker": stopped["final_step"]}
    until(lambda: not real.processes())


def test_the_editor_is_held_through_a_stop_of_play_and_let_go_at_the_end(real):
    real.server.ok("start_campaign", name="night", jobs=[real.job("run", env_path="", overrides=FOR_EVER)])
    editor = press_play(real, "--stop-when", stop := real.root / "stop")
    real.reach("run", 500)
    stop.touch()
    saved = until(lambda: real.attempt("run").outcome).saved["Seeker"]
    assert editor.wait(60) == 0 and saved >= 500
    editor = press_play(real)
    real.reach("run", saved + 500)
    real.server.ok("stop_campaign", name="night")
    assert editor.wait(60) == 0 and real.attempt("run").from_steps == {"Seeker": saved}


def shut_down(project):
    """A shutdown that is called off stops nothing, and one that goes ahead waits for the save."""
    project.launch("run", overrides=FOR_EVER)
    for goes_ahead in (False, True):
        assert send_session_message(project.processes("supervisor"), WM_QUERYENDSESSION, 0)
        project.reach("run", step := project.status("run").get("current_step", 0) + 1000)
        send_session_message(project.processes("supervisor"), WM_ENDSESSION, goes_ahead)
    outcome = project.attempt("run").outcome  # Windows may cut the power once it has its answer
    assert outcome.end_reason == "interrupted" and outcome.saved["Seeker"] >= step
    until(lambda: not project.processes())


def test_a_shutdown_waits_for_the_save_of_the_fake_trainer(project):
    shut_down(project)


def test_a_shutdown_waits_for_the_save_of_the_real_trainer(real):
    shut_down(real)


def test_a_campaign_outlives_a_killing_client(project):
    project.hold("a", 1000)
    client = KillingClient(project)
    client.ok("start_campaign", name="chain", jobs=[project.job("a"), project.job("b", init_from="a")])
    project.reach("a", 1000)
    client.kill()
    project.release("a")
    assert project.ask("get_campaign", name="chain", wait_timeout=600)["status"] == "completed"


def test_a_run_outlives_its_launcher_stops_with_a_save_resumes_and_ships(tmp_path, trainer_prefix, shared_folder):
    with Workspace(tmp_path / "Mein Spiel (é) & co", trainer_prefix, shared_folder / "cache") as real:
        config, build, brain = real.config(max_steps=ENDLESS), real.build(), real.root / "Assets/Brain.onnx"
        write_agent_prefab(real.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(brain))
        launch = real.command("train", config, "läuft", "--env-path", build, "--wait-timeout", 600, "--json")
        launched = json.loads(launch.stdout)
        assert launched["ready"] and build.endswith(".exe") and launched["trainer"].endswith("mlagents-learn.exe")
        assert real.server.ok("wait_for_first_metrics", run_id="läuft")["first_step"] == 500

        stopped = real.server.ok("stop_training", run_id="läuft")
        assert (stopped["model_saved"], stopped["return_code"]) == (True, 0) and not real.processes("trainer")
        assert real.log("läuft").count("Learning was interrupted") == 1

        resumed = real.server.ok("resume_training", run_id="läuft", extra_steps=500, wait_timeout=600)
        assert resumed["resumed_from"] == {"Seeker": stopped["final_step"]} and real.finish("läuft")["completed"]
        assert real.server.ok("evaluate_model", run_id="läuft", episodes=16)["episodes"] == 16
        real.server.ok("deploy_model", run_id="läuft")
        assert brain.read_bytes() == Path(real.ask("export_model", run_id="läuft")["final_model"]).read_bytes()
        until(lambda: not real.processes())


def test_a_run_outlives_the_sdks_client_unless_its_launch_says_otherwise(project):
    server = project.serve()
    warned = "end with the client" in project.launch_endless("run", server).get("note", "")
    step = project.status("run")["current_step"]
    server.kill()
    until(lambda: (status := project.status("run"))["status"] != "running" or status["current_step"] > step + 20_000)
    assert project.status("run")["status"] == ("failed" if warned else "running")


def test_the_trainer_goes_on_when_a_checkpoint_that_it_would_delete_is_open(real):
    real.launch_endless("run", overrides={"behaviors": {"Seeker": {"keep_checkpoints": 3}}})
    model = Path(real.ask("export_model", run_id="run")["latest_model"])
    with model.open("rb"):
        until(lambda: "a program has it open" in real.log("run") or real.status("run")["status"] != "running", 600)
    assert real.ask("stop_training", run_id="run")["model_saved"] and model.exists()


def test_a_resume_that_meets_an_open_file_names_it_and_loses_nothing(project):
    project.train("run")
    folder = project.results / "run"
    models = {digest for name, digest in snapshot(folder).items() if name.endswith((".pt", ".onnx"))}
    with (folder / "run_logs/training_status.json").open("rb"):
        reply = project.server("resume_training", run_id="run", extra_steps=500)
    assert reply["code"] == "permission_denied" and "training_status.json" in reply["error"] and "Close" in reply["fix"]
    assert models <= set(snapshot(folder).values())
    assert project.ask("export_model", run_id="run")["final_step"] == 2000
    assert project.server.ok("resume_training", run_id="run", extra_steps=500)["resumed_from"] == {"Seeker": 2000}


def test_a_campaign_from_a_terminal_needs_no_client(project):
    campaign = {"name": "chain", "jobs": [project.job("a"), project.job("b", init_from="a")]}
    assert project.command("call", "start_campaign", json.dumps(campaign)).returncode == 0
    assert project.ask("get_campaign", name="chain", wait_timeout=600)["status"] == "completed"


def test_the_demo_learns(real):
    config = real.root / "demo/config/seeker.yaml"
    config.parent.mkdir(parents=True)
    config.write_text(CONFIG + "env_settings: {seed: 1}\n", encoding="utf-8")  # the demo keeps a config that it finds
    done = real.command("demo", real.root / "demo")
    assert done.returncode == 0, done.stdout + done.stderr
    real.env["MLAGENTS_RESULTS_DIR"] = str(real.root / "demo" / "results")
    assert real.status("demo")["latest_reward"] > 0.5


def test_a_run_is_replaced_while_tensorboard_reads_it(real):
    real.train("run", overrides={"behaviors.Seeker.max_steps": 600})
    url = real.server.ok("tensorboard", action="start")["url"]
    assert real.launch("run")["archived"] and real.server.ok("tensorboard", action="status")["url"] == url
