"""Each fault that the trainer hides, produced for real and named."""

import time

import pytest

from mlagents_mcp.host import processes
from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, REWARD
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


def test_an_instant_win_is_stopped_with_no_client_present(real):
    server = real.serve()
    real.launch(
        "run",
        server,
        env_path=real.build("--instant-win"),
        overrides={"behaviors.Seeker.max_steps": ENDLESS},
        stop_when={"broken": True},
    )
    server.kill()
    ended = real.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("failed", "unhealthy") and "reward_pinned" in codes(ended)
    assert real.ask("export_model", run_id="run")["final_model"]


def test_a_killed_worker_is_a_stall_that_ends_a_wait(real):
    server = real.serve(MLAGENTS_STALL_MINUTES=0.1)
    real.launch_endless("run", server)
    until(lambda: real.status("run")["current_step"] >= 2500)
    (player,) = real.players()
    player.suspend()
    time.sleep(3)  # until the trainer waits for its worker: at any other moment the kill would end it
    processes.kill([player.parent()])
    progress = []
    waited = server("wait_for_completion", progress, run_id="run", timeout=300)
    assert (waited["code"], waited["status"], waited["health"]) == ("stalled", "running", "broken")
    assert any("health ok" in line for line in progress) and "health broken (stalled)" in progress[-1]
    assert server.ok("stop_training", run_id="run")["model_saved"] and not real.processes("trainer")


def test_a_run_resumes_by_itself_after_a_crash_and_after_a_stall(real):
    server, counter = real.serve(MLAGENTS_STALL_MINUTES=0.05), real.root / "players"
    build = real.build("--crash-after", 700, "--only-first", 2, counter)
    real.launch("run", server, env_path=build, max_resumes=2, overrides={"behaviors.Seeker.max_steps": 9000})
    until(lambda: (status := real.status("run"))["attempts"] == 2 and status["current_step"] >= 3000)
    processes.kill([real.players()[0].parent()])
    ended = real.finish("run", server)
    assert (ended["status"], ended["end_reason"], real.status("run")["attempts"]) == ("completed", "max_steps", 3)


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


def test_the_supervisor_stops_at_a_target_and_saves(real):
    real.launch("run", config_path=real.config(max_steps=30000), stop_when={"at_least": -0.3}, seed=1)
    ended = real.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("completed", "stop_when") and ended["final_step"] < 30000
    rewards = [point["value"] for point in real.ask("get_metrics", run_id="run", last_n=-1)["metrics"][REWARD]]
    assert max(sum(rewards[end - 5 : end]) / 5 for end in range(5, len(rewards) + 1)) >= -0.3
    assert real.ask("export_model", run_id="run")["final_model"]


SAC = {"trainer_type": "sac", "hyperparameters": {"batch_size": 32, "buffer_size": 5000, "steps_per_update": 40.0}}
CURRICULUM = [
    {"name": "a", "value": 1.0, "completion_criteria": {"measure": "progress", "behavior": "Seeker", "threshold": 0.5}},
    {"name": "b", "value": 2.0},
]


@pytest.mark.parametrize(
    ("switches", "settings", "key"),
    [
        pytest.param([], SAC, REWARD, id="sac"),
        pytest.param(["--groups", "--discrete"], {"trainer_type": "poca"}, GROUP_REWARD, id="poca"),
        pytest.param(
            ["--teams", 2, "--constant-reward"],
            {"self_play": {"save_steps": 500, "team_change": 1500}},
            ELO,
            id="self-play",
        ),
        pytest.param(
            ["--constant-reward"],
            {"network_settings": {"memory": {"memory_size": 8, "sequence_length": 8}}},
            REWARD,
            id="constant",
        ),
    ],
)
def test_a_healthy_run_raises_no_alarm_and_can_be_evaluated(real, switches, settings, key):
    top = {"environment_parameters": {"size": {"curriculum": CURRICULUM}}}
    real.config(max_steps=4000, summary_freq=250, top=top, **settings)
    if settings is SAC:
        only_ppo = [f"behaviors.Seeker.hyperparameters.{name}" for name in ("num_epoch", "beta", "epsilon", "lambd")]
        real.server.ok("update_config", config_path="seeker.yaml", updates={}, remove=only_ppo)
    real.launch("run", env_path=real.build(*switches))
    progress = []
    assert real.server("wait_for_completion", progress, run_id="run")["completed"]
    assert not [line for line in progress if "warning" in line or "broken" in line]
    diagnosis = real.server.ok("diagnose_run", run_id="run")
    assert (diagnosis["health"], diagnosis["judged_on"]) == ("ok", key)

    played = real.server.ok("evaluate_model", run_id="run", episodes=20, deterministic=True)
    assert played["episodes"] == 20 and played["lessons"] == {"size": 1}
    assert ("mean_group_reward" in played) == (key == GROUP_REWARD) and ("opponent" in played) == (key == ELO)
