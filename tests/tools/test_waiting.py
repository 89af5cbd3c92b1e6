from concurrent.futures import CancelledError

import pytest

from support.client import reply_of
from support.workspace import until


@pytest.mark.slow
def test_many_waits_hold_up_nothing_and_all_return_at_the_end(project):
    server, progress = project.server, []
    project.launch_endless("run")
    # More than the 40 threads that an async library shares by default.
    waits = [server.begin("wait_for_completion", run_id="run", poll_interval=3600) for _ in range(45)]
    waits.append(server.begin("wait_for_completion", progress, run_id="run"))
    until(lambda: len(progress) > 1)
    assert server.ok("list_runs")["total"] == 1 and not any(wait.done() for wait in waits)
    server.ok("stop_training", run_id="run")
    assert {reply_of("wait_for_completion", wait.result(120))["status"] for wait in waits} == {"stopped"}
    assert progress[0].startswith("run: training, step ") and "health ok" in progress[0]


@pytest.mark.slow
def test_cancelling_a_wait_ends_its_thread_and_leaves_the_run_going(project):
    server, progress = project.server, []
    project.launch_endless("run")
    wait = server.begin("wait_for_completion", progress, run_id="run")
    until(lambda: progress)
    wait.cancel()
    with pytest.raises(CancelledError):
        wait.result()
    step = server.ok("get_run_status", run_id="run")["current_step"]
    seen = len(progress)
    until(lambda: project.status("run")["current_step"] > step + 10_000)
    assert len(progress) == seen


@pytest.mark.slow
def test_a_timeout_before_the_first_summary_has_no_status(project):
    project.launch_endless("run", overrides={"behaviors.Seeker.summary_freq": 10**8})
    reply = project.server("wait_for_first_metrics", run_id="run", timeout=1)
    assert (reply["timed_out"], reply["run_id"], reply["health"]) == (True, "run", "unknown") and "status" not in reply
    waiting = project.server.ok("check_reward", run_id="run", target_reward=-1)
    assert (waiting["reached"], waiting["current_reward"]) == (False, 0.0)
