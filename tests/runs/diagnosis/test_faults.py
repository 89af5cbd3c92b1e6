"""Each fault that the trainer hides, produced for real and named."""

import pytest

from mlagents_mcp.host import processes
from support.client import reply_of
from support.workspace import ENDLESS, codes, until

IMPATIENT = {"env_settings": {"timeout_wait": 8}}


@pytest.mark.parametrize(
    ("switches", "code"),
    [
        (["--behavior", "Other"], "behavior_mismatch"),
        (["--api-version", "2.0.0"], "version_mismatch"),
        (["--never-connect"], "never_connected"),
        (["--no-decisions", "--ignore-shutdown"], "no_decisions"),
        (["--crash-at-start"], "player_crashed"),
    ],
)
def test_a_launch_that_dies_returns_its_cause(real, switches, code):
    overrides = IMPATIENT if code in ("never_connected", "no_decisions") else {"env_settings": {"timeout_wait": 15}}
    reply = real.server(
        "force_training", **real.job("run", env_path=real.build(*switches), overrides=overrides), wait_timeout=600
    )
    if code == "no_decisions" and reply.get("ready"):  # it may stay up long enough to count as ready
        reply = real.server("wait_for_first_metrics", run_id="run")
    assert (reply["status"], reply["code"]) == ("failed", code)
    assert code in codes(reply, "error") and reply["last_logs"] and not real.processes("trainer")


@pytest.mark.parametrize(
    ("switches", "code", "said"),
    [
        (["--goodbye-after", 700], "player_crashed", "quit by itself"),
        (["--nan-observation-after", 700], "nan_values", "NaN"),
    ],
)
def test_a_run_that_ends_early_has_failed_whatever_its_exit_code(real, switches, code, said):
    real.launch("run", env_path=real.build(*switches), overrides={"behaviors.Seeker.max_steps": ENDLESS})
    ended = real.finish("run")
    assert (ended["completed"], ended["status"], ended["health"]) == (False, "failed", "broken")
    assert ended["findings"][0]["code"] == code and said in ended["findings"][0]["message"]


def test_a_run_that_completes_can_still_be_wrong(real):
    real.train("run", env_path=real.build("--endless", "--exceptions"))
    diagnosis = real.server.ok("diagnose_run", run_id="run")
    assert codes(diagnosis) == {"no_episodes", "script_exception"} and diagnosis["current_step"] == 2000
    (thrown,) = (one["message"] for one in diagnosis["findings"] if one["code"] == "script_exception")
    assert "NullReferenceException" in thrown and "SeekerAgent.OnActionReceived" in thrown
    folded = real.server.ok("get_training_logs", run_id="run", source="player", contains="nullreference")["log_lines"]
    assert folded[0].endswith(" times]") and len(folded) == 4
    assert real.server("wait_for_first_metrics", run_id="run")["code"] == "no_metrics"


def test_a_killed_worker_is_a_stall_that_ends_a_wait(real):
    server = real.serve(MLAGENTS_STALL_MINUTES=0.1)
    real.launch_endless("run", server)
    until(lambda: real.status("run")["current_step"] >= 2500)
    (player,), progress = real.players(), []
    wait = server.begin("wait_for_completion", progress, run_id="run", timeout=300)
    until(lambda: any("health ok" in line for line in progress))
    player.suspend()
    assert reply_of("wait_for_completion", wait.result(600))["code"] == "stalled"
    assert "health broken (stalled)" in progress[-1]
    # Only now is the trainer sure to be waiting for its worker. At any other moment the kill would end it.
    processes.kill([player.parent()])
    waited = server("wait_for_completion", run_id="run", timeout=300)
    assert (waited["code"], waited["status"], waited["health"]) == ("stalled", "running", "broken")
    assert server.ok("stop_training", run_id="run")["model_saved"] and not real.processes("trainer")


def test_an_export_that_fails_in_a_thread_is_named_while_the_trainer_hangs(real):
    script = real.root / "learn.py"
    script.write_text(
        "import torch\nfrom mlagents.trainers.learn import main\n"
        "def export(*_, **__):\n    import onnxscript\n"
        "torch.onnx.export = export\nmain()\n"
    )
    server = real.serve(MLAGENTS_LEARN=f'"{real.python}" "{script}"')
    real.launch("run", server, config_path=real.config(threaded=True))
    waited = server("wait_for_completion", run_id="run", timeout=300)
    assert (waited["code"], waited["status"]) == ("export_broken", "running")
    assert not server.ok("stop_training", run_id="run")["model_saved"]
    assert real.ask("export_model", run_id="run")["init_path"]
