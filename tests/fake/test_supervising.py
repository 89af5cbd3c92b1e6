"""What the supervisor does with no client present."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from mlagents_mcp.host import machine, processes
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.series import LESSON_PREFIX, REWARD
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.supervisor.stop_conditions import goal_met
from mlagents_mcp.trainer.weights import read_weights
from support.runs import write_run
from support.workspace import ENDLESS, FAKE_TRAINER, codes, until

FOR_EVER = {"behaviors.Seeker.max_steps": ENDLESS}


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
    assert bool(goal_met(StopWhen(at_least=0.9), read_curves(tmp_path / "Seeker"), 0, {"size": 2})) == met


def test_a_run_that_keeps_crashing_uses_up_its_resumes(project):
    config = project.config(checkpoint_interval=300)
    project.launch("run", config_path=config, overrides=FOR_EVER, max_resumes=1, wait=False)
    for attempt in (1, 2):
        until(lambda n=attempt: project.attempt("run").number == n and project.attempt("run").ready)
        until(lambda: project.ask("export_model", run_id="run").get("latest_model"))
        processes.kill([project.attempt("run").process.find()])
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"], project.status("run")["attempts"]) == ("failed", "error", 2)
    assert not project.processes("trainer")


def test_the_best_checkpoint_outlives_keep_checkpoints(project):
    # With a negative learning rate the fake trainer's reward only falls.
    settings = {"max_steps": 50000, "summary_freq": 1000, "checkpoint_interval": 5000, "keep_checkpoints": 7}
    config = project.config(**settings, hyperparameters={"learning_rate": -1e-4})
    project.train("run", config_path=config, ignore=["config_invalid"])
    exported = project.ask("export_model", run_id="run")
    assert not (project.results / "run/Seeker/Seeker-5000.onnx").exists()
    assert exported["best_step"] == read_weights(Path(exported["best_model"]).with_suffix(".pt")).step == 5000


def test_a_launch_is_refused_when_the_disk_is_nearly_full(project):
    server = project.serve(MLAGENTS_MIN_DISK_MB=2 * machine.disk_free(project.root) / 2**20)
    reply = server("force_training", **project.job("run"))
    assert reply["code"] == "resources_low" and "prune_runs" in reply["fix"] and not project.results.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_supervisor_that_is_told_to_end_saves_first(project):
    project.launch_endless("run")
    project.attempt("run").supervisor.find().terminate()
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("stopped", "interrupted") and not codes(ended, "error")
    assert project.ask("export_model", run_id="run")["final_model"]


def test_points_that_a_resume_went_back_over_are_replaced_and_that_is_said(project):
    project.launch_endless("run", overrides={"behaviors.Seeker.checkpoint_interval": 30000})
    until(lambda: 1000 <= project.status("run")["current_step"] % 30000 <= 8000)
    project.power_cut()
    step = project.server.ok("resume_training", run_id="run", extra_steps=1000)["resumed_from"]["Seeker"]
    assert project.finish("run")["final_step"] == step + 1000
    metrics = project.ask("get_metrics", run_id="run", last_n=-1)
    assert [point["step"] for point in metrics["metrics"][REWARD]] == list(range(500, step + 1001, 500))
    assert "replace" in metrics["caveats"][0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_trainer_that_ignores_the_interrupt_is_killed_however_often_it_saves(project):
    deaf = shlex.join(["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, str(FAKE_TRAINER)])
    project.launch_endless("run", project.serve(MLAGENTS_LEARN=deaf))
    stopped = project.server.ok("stop_training", run_id="run", timeout=1)
    assert (stopped["status"], stopped["model_saved"]) == ("stopped", False) and stopped["final_step"] > 0
