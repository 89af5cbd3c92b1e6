import sys

import pytest

from support.workspace import until

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let go of a folder that is in use")


@pytest.mark.slow
@posix
@pytest.mark.parametrize("mishap", ["deleted", "renamed"])
def test_a_live_run_whose_folder_is_taken_away_ends_and_leaves_no_process(project, mishap):
    project.launch_endless("run")
    (project.results / "run").rename(project.results / "moved" if mishap == "renamed" else project.root / "bin")
    until(lambda: not project.processes())
    assert "running" not in {run["status"] for run in project.ask("list_runs")["runs"]}
    assert project.train("run")


@pytest.mark.core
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
