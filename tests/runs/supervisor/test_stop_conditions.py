import json

import pytest

from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.series import LESSON_PREFIX, REWARD
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.supervisor.stop_conditions import condition_met
from support.runs import write_run
from support.workspace import ENDLESS, FOR_EVER, codes


def test_a_stop_condition_on_a_metric_that_never_comes_is_pointed_out(project):
    (finding,) = project.train("run", stop_when={"metric": "Cumulative Reward", "at_least": 0})["findings"]
    assert finding["code"] == "config_suspect" and "Did you mean 'Environment/Cumulative Reward'" in finding["fix"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"max_minutes": 0.03}, "time_limit"), ({"stop_when": {"plateau_steps": 3000}}, "stop_when")],
)
def test_a_limit_ends_the_run_with_its_model_saved(project, limit, reason):
    # From a command that exits at once: on Windows the SDK's client would take the run with it.
    job = project.job("run", overrides=FOR_EVER, **limit)
    assert project.command("call", "force_training", json.dumps(job)).returncode == 0
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("completed", reason)
    assert project.ask("export_model", run_id="run")["final_step"] >= ended["final_step"]


@pytest.mark.parametrize(
    ("rewards", "lessons", "met"),
    [
        ([0, 0, 0, 0, 0, 4], [0] * 6, False),
        ([1, 1, 1, 1], [1] * 4, False),
        ([0, 1, 1, 1, 1, 1], [1] * 6, True),
        ([1] * 6, [0] * 6, False),
        ([1] * 6, [0, 0, 0, 1, 1, 1], False),
    ],
)
def test_a_target_needs_a_whole_window_in_the_last_lesson(tmp_path, rewards, lessons, met):
    write_run(tmp_path, rewards, extra={f"{LESSON_PREFIX}size": lessons})
    assert bool(condition_met(StopWhen(at_least=0.9), read_curves(tmp_path / "Seeker"), 0, {"size": 2})) == met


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


def test_the_supervisor_stops_at_a_target_and_saves(real):
    real.launch("run", config_path=real.config(max_steps=30000), stop_when={"at_least": -0.3}, seed=1)
    ended = real.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("completed", "stop_when") and ended["final_step"] < 30000
    rewards = [point["value"] for point in real.ask("get_metrics", run_id="run", last_n=-1)["metrics"][REWARD]]
    assert max(sum(rewards[end - 5 : end]) / 5 for end in range(5, len(rewards) + 1)) >= -0.3
    assert real.ask("export_model", run_id="run")["final_model"]
