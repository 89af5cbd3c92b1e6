import shlex
from pathlib import Path

import psutil

from mlagents_mcp.host import processes
from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.metrics.series import ELO
from support.workspace import ENDLESS, until


def test_a_run_outlives_its_server_and_another_stops_and_resumes_it(real):
    first = real.serve()
    launched = real.launch_endless("run", first)
    first.kill()

    second = real.serve()
    seen = second.ok("get_run_status", run_id="run")
    assert (seen["status"], seen["phase"], seen["pid"]) == ("running", "training", launched["pid"])
    until(lambda: second.ok("check_step", run_id="run", target_step=seen["current_step"] + 1000)["reached"])
    assert second.ok("get_run_status", run_id="run")["eta_seconds"] > 1000
    assert any(
        "Connected new brain" in line
        for line in second.ok("get_training_logs", run_id="run", last_n_lines=-1)["log_lines"]
    )

    stopped = second.ok("stop_training", run_id="run", timeout=0)
    assert (stopped["status"], stopped["return_code"], stopped["model_saved"]) == ("stopped", 0, True)
    assert real.log("run").count("Learning was interrupted") == 1 and not real.processes("trainer")
    resumed = real.serve().ok("resume_training", run_id="run", extra_steps=500, wait_timeout=600)
    assert resumed["resumed_from"] == {"Seeker": stopped["final_step"]} and resumed["seed"] == launched["seed"]
    assert real.finish("run", second)["end_reason"] == "max_steps"


def test_a_run_whose_processes_vanish_is_lost_and_resumes_with_its_lesson_and_elo(real):
    criteria = {"measure": "progress", "behavior": "Seeker", "threshold": 100 / ENDLESS}
    lessons = [{"name": "easy", "value": 1.0, "completion_criteria": criteria}, {"name": "hard", "value": 2.0}]
    config = real.config(
        self_play={"initial_elo": 1200.0}, top={"environment_parameters": {"size": {"curriculum": lessons}}}
    )
    real.launch_endless("run", config_path=config, env_path=real.build("--teams", 2, "--constant-reward"))
    real.power_cut()
    lost = real.server.ok("wait_for_completion", run_id="run")
    assert (lost["completed"], lost["status"], lost["end_reason"]) == (False, "failed", "lost")
    elo = [point["value"] for point in real.ask("get_metrics", run_id="run", metric_keys=[ELO])["metrics"][ELO]]

    overrides = {"behaviors.Seeker.self_play.initial_elo": 5000.0}
    real.server.ok("resume_training", run_id="run", extra_steps=1000, overrides=overrides, wait_timeout=600)
    assert real.finish("run")["completed"]
    again = real.log("run").partition("Resuming training")[2]
    assert "lesson 'hard'" in again and "lesson 'easy'" not in again
    status = real.status("run")["by_behavior"]["Seeker"]
    assert abs(status["elo"] - elo[-1]) < 100 and status["lessons"] == {"size": 1}


def test_without_its_supervisor_a_run_still_shows_and_still_stops_with_a_save(real):
    launched = real.launch_endless("run")
    processes.kill(real.processes("supervisor"))
    status = real.server.ok("get_run_status", run_id="run")
    assert (status["status"], status["pid"]) == ("running", launched["pid"]) and "supervisor has gone" in status[
        "detail"
    ]
    assert real.server.ok("cleanup_processes")["total_found"] == 0
    stopped = real.server.ok("stop_training", run_id="run")
    assert stopped["model_saved"] and stopped["end_reason"] == "requested" and not real.processes("trainer")


def test_a_frozen_player_is_removed_after_the_model_is_saved(real):
    real.launch_endless("run", env_path=real.build("--freeze-after", 1500))
    (player,) = real.players()
    stopped = real.server.ok("stop_training", run_id="run", timeout=1)
    assert stopped["model_saved"] and Path(stopped["models"][0]).exists() and not processes.is_running(player)
    assert (real.results / "run/run_logs/training_status.json").exists()


def test_a_stop_before_any_player_connects_saves_nothing_and_says_so(real):
    waited = real.server("force_training", **real.job("run", env_path=real.build("--never-connect")), wait_timeout=1)
    assert (waited["timed_out"], waited["status"]) == (True, "running") and "ready" not in waited
    until(real.players)
    stopped = real.server.ok("stop_training", run_id="run")
    assert (stopped["status"], stopped["model_saved"], stopped["final_step"]) == ("stopped", False, 0)
    assert not real.processes("trainer")
    assert real.server("resume_training", run_id="run")["code"] == "no_checkpoint"


def test_behind_a_wrapper_the_trainer_itself_gets_the_one_interrupt(real, trainer_prefix):
    learn = in_environment(trainer_prefix, "mlagents-learn")
    server = real.serve(MLAGENTS_LEARN=shlex.join(["sh", "-c", '"$@"; exit $?', "wrapper", str(learn)]))
    launched = real.launch_endless("run", server)
    assert str(learn) in launched["trainer"] and "python" in psutil.Process(launched["pid"]).cmdline()[0]
    assert any("wrapper" in line for line in server.ok("check_setup", env_path=real.build())["skipped"])
    stopped = server.ok("stop_training", run_id="run")
    assert (stopped["model_saved"], stopped["return_code"]) == (True, 0)


def test_a_run_started_by_hand_appears_and_stops_while_a_strangers_is_left_alone(real, trainer_prefix):
    server, learn = real.server, in_environment(trainer_prefix, "mlagents-learn")
    config, build = f"config/{real.config(max_steps=ENDLESS)}", real.build()
    assert server.ok("list_runs")["total"] == 0
    stranger = real.spawn(
        learn, config, "--run-id=mine", f"--env={build}", "--base-port=7450", "--results-dir=elsewhere"
    )
    mine = real.spawn(learn, config, "--run-id", "mine", "--env", build, "--base-port=7451")
    until(lambda: server("check_step", run_id="mine", target_step=500).get("reached"))
    (listed,) = server.ok("list_runs", status_filter="running")["runs"]
    assert (listed["pid"], listed["inferred"], listed["max_steps"]) == (mine.pid, True, ENDLESS)
    assert server("force_training", **real.job("mine"))["code"] == "run_is_live"

    cleaned = server.ok("cleanup_processes")
    assert cleaned["total_found"] == 0 and stranger.pid in [one["pid"] for one in cleaned["left_alone"]]
    stopped = server.ok("stop_training", run_id="mine")
    assert stopped["model_saved"] and stopped["status"] == "stopped" and stranger.poll() is None

    resumed = server.ok("resume_training", run_id="mine", extra_steps=300, wait_timeout=600)
    assert resumed["connected"] and real.finish("mine")["completed"]
