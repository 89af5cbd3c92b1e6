"""Result folders that people bring along."""

import math
import time

import pytest

from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, LESSON_PREFIX
from support.events import write_events
from support.runs import START, write_checkpoint, write_run
from support.workspace import codes, snapshot


@pytest.mark.slow
def test_a_run_overwritten_by_hand_is_judged_afresh(project):
    project.train("run")
    ended_at = project.attempt("run").outcome.ended_at
    for events in (project.results / "run").glob("*/events.*"):
        events.unlink()
    write_run(project.results / "run", [7], max_steps=5000, start=ended_at + 5)
    status = project.status("run")
    assert (status["status"], status["inferred"], status["latest_reward"]) == ("stopped", True, 7)
    assert "stale_files" in codes(status, "info") and project.ask("export_model", run_id="run")["final_step"] == 1000


@pytest.mark.parametrize(
    ("made", "status", "reason"),
    [
        ({}, "completed", "max_steps"),
        ({"max_steps": 9000}, "stopped", "interrupted"),
        ({"exited": False}, "failed", "lost"),
        ({"rewards": (), "checkpoints": [0], "max_steps": 9000}, "failed", "error"),
    ],
)
def test_the_status_is_inferred_from_evidence_and_reading_writes_nothing(project, made, status, reason):
    before = snapshot(write_run(project.results / "run", **made))
    reply = project.status("run")
    assert (reply["status"], reply["end_reason"], reply["inferred"]) == (status, reason, True)
    for tool in ("diagnose_run", "export_model", "get_metrics", "get_training_logs", "check_completion"):
        assert "error" not in project.ask(tool, run_id="run")
    assert snapshot(project.results / "run") == before


def test_a_trainer_on_another_machine_counts_as_live_while_it_writes(project):
    write_run(project.results / "run", exited=False, start=time.time() - 35)
    assert project.status("run")["status"] == "running"
    assert project.ask("stop_training", run_id="run")["code"] == "not_ours"


def test_what_an_earlier_force_left_is_never_the_default_or_the_choice(project):
    run = write_run(project.results / "run", checkpoints=[1000, 3000])
    kept = (run / "Seeker/checkpoint.pt").read_bytes()
    write_events(run / "Abandoned", [], start=START - 9000)
    write_checkpoint(run, "Abandoned", 500, START - 8000)
    write_checkpoint(run, "Seeker", 900_000, START - 8000)
    (run / "Seeker/checkpoint.pt").write_bytes(kept)
    status, exported = project.status("run"), project.ask("export_model", run_id="run")
    assert (status["behavior_name"], status["behaviors"]) == ("Seeker", ["Seeker", "Abandoned"])
    assert (
        codes(status, "info") == {"stale_files"}
        and status["health"] == "ok"
        and exported["latest_model"].endswith("Seeker-3000.onnx")
    )


def test_status_covers_every_behavior_and_custom_statistics_can_be_found(project):
    run = write_run(project.results / "run", behavior="Red Team")
    extra = {
        ELO: [1200, 1210, 1220],
        GROUP_REWARD: [1, 2, 3],
        f"{LESSON_PREFIX}size": [0, 1, 1],
        "Game/Goals": [1, 2, math.nan],
    }
    write_run(run, [0, 0, 0], behavior="Blue", start=START + 5, extra=extra)
    status = project.status("run")
    assert status["behavior_name"] == "Blue" and status["by_behavior"]["Red Team"]["reward"] == 0.3
    blue = status["by_behavior"]["Blue"]
    assert (blue["elo"], blue["group_reward"], blue["lessons"]) == (1220, 3, {"size": 1})
    metrics = project.ask("get_metrics", run_id="run", metric_keys=["Game/Goals", "Game/Goal"])
    assert [point["value"] for point in metrics["metrics"]["Game/Goals"]] == [1, 2, None]
    assert "Game/Goals" in metrics["available_keys"] and "Did you mean 'Game/Goals'" in metrics["note"]
