from mlagents_mcp.host import processes
from mlagents_mcp.host.executables import in_environment
from support.workspace import ENDLESS, free_port, until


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


def test_a_stop_before_any_player_connects_saves_nothing_and_says_so(real):
    waited = real.server("force_training", **real.job("run", env_path=real.build("--never-connect")), wait_timeout=1)
    assert (waited["timed_out"], waited["status"]) == (True, "running") and "ready" not in waited
    until(real.players)
    stopped = real.server.ok("stop_training", run_id="run")
    assert (stopped["status"], stopped["model_saved"], stopped["final_step"]) == ("stopped", False, 0)
    assert not real.processes("trainer")
    assert real.server("resume_training", run_id="run")["code"] == "no_checkpoint"


def test_a_run_started_by_hand_appears_and_stops_while_a_strangers_is_left_alone(real, trainer_prefix):
    server, learn = real.server, in_environment(trainer_prefix, "mlagents-learn")
    config, build = f"config/{real.config(max_steps=ENDLESS)}", real.build()
    assert server.ok("list_runs")["total"] == 0
    stranger = real.spawn(
        learn, config, "--run-id=mine", f"--env={build}", f"--base-port={free_port()}", "--results-dir=elsewhere"
    )
    mine = real.spawn(learn, config, "--run-id", "mine", "--env", build, f"--base-port={free_port()}")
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
