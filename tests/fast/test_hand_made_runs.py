"""Result folders that people bring along."""

import math
import os
import time

import pytest

from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, LESSON_PREFIX, REWARD
from support.events import write_events
from support.runs import START, write_checkpoint, write_run
from support.samples import SAMPLES, needs_samples
from support.workspace import codes, snapshot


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


def test_an_untrained_final_model_is_never_offered(project):
    write_run(project.results / "run", (), checkpoints=[0], max_steps=9000)
    exported = project.ask("export_model", run_id="run")
    assert (exported["final_model"], exported["best_model"], exported["init_path"]) == (None, None, None)
    assert "untrained" in exported["note"]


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
    assert codes(status) == {"stale_files"} and exported["latest_model"].endswith("Seeker-3000.onnx")


def test_best_goes_by_a_window_and_passes_over_what_is_half_written(project):
    rewards = [0, 0, 3, 0, 0, 0, 0, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 0]
    run = write_run(project.results / "run", rewards, checkpoints=[3000, 10000, 15000, 18000])
    assert project.ask("export_model", run_id="run")["best_step"] == 10000
    os.truncate(run / "Seeker/Seeker-10000.onnx", 200)
    assert project.ask("export_model", run_id="run")["best_step"] == 15000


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


def test_models_of_the_tensorflow_era_are_found(project):
    run = write_run(project.results / "run")
    for model in list(run.rglob("*.onnx")):
        model.rename(model.with_suffix(".nn"))
    assert project.ask("export_model", run_id="run")["final_model"] == str(run / "Seeker.nn")


def test_a_resume_that_became_another_trainer_is_pointed_out(project):
    folder = project.results / "run/Seeker"
    write_events(folder, [(1000, {REWARD: 1})], settings="\ttrainer_type:\tsac")
    write_events(folder, [(2000, {REWARD: 0})], settings="\ttrainer_type:\tppo", start=START + 100)
    (finding,) = (one for one in project.status("run")["findings"] if one["code"] == "settings_changed")
    assert "trainer_type was sac and is now ppo" in finding["evidence"]


def test_a_comparison_ranks_at_a_common_step_and_names_what_differs(project):
    write_run(project.results / "long", [0.1] * 10 + [9] * 10, top={"env_settings": {"num_envs": 4}})
    write_run(project.results / "short", [0.5] * 9 + [0.0], settings={"time_horizon": 5}, max_steps=20000)
    compared = project.ask("compare_runs", run_ids=["long", "short"], metric_key=REWARD)
    assert [one["run_id"] for one in compared["ranking"]] == ["short", "long"]
    assert compared["settings_differences"] == {
        "num_envs": {"long": 4, "short": 1},
        "time_horizon": {"long": 64, "short": 5},
    }
    assert any("num_envs" in caveat for caveat in compared["caveats"])


def test_groups_of_seeds_get_intervals_and_self_play_a_caveat(project):
    groups = {"high": [1.0, 1.1, 0.9], "low": [0.0, 0.1, -0.1]}
    for name, scores in groups.items():
        for seed, score in enumerate(scores):
            write_run(project.results / f"{name}{seed}", [score] * 5, extra={ELO: [1200] * 5})
    named = {name: [f"{name}{seed}" for seed in range(3)] for name in groups}
    compared = project.ask("compare_runs", run_ids=[], metric_key=REWARD, groups=named)
    high = compared["groups"]["high"]
    assert high["interval"] == pytest.approx([1 - 0.2484, 1 + 0.2484], abs=1e-3)
    assert high["probability_better"]["low"] > 0.99 and any("self-play" in one for one in compared["caveats"])
    picture = project.server.raw("plot_metrics", run_ids=[], groups=named)
    assert [item.mime_type for item in picture.content if item.type == "image"] == ["image/png"]


@needs_samples
@pytest.mark.parametrize(
    ("run_id", "behavior", "key", "alarms", "remarks"),
    [
        ("poca-curriculum-0.30", "SoccerAgentAdvanced", ELO, set(), set()),
        ("poca-reused-id-0.30", "SoccerAgent", ELO, set(), {"stale_files"}),
        ("ppo-resumed-win-0.27", "Seeker", REWARD, set(), {"settings_changed"}),
        # Its reward really falls, from 4 to -45, and stays there.
        ("sac-lstm-win-0.27", "Seeker", REWARD, {"reward_collapse"}, set()),
    ],
)
def test_the_sample_runs_raise_no_false_alarm(project, run_id, behavior, key, alarms, remarks):
    project.env["MLAGENTS_RESULTS_DIR"] = str(SAMPLES / "runs")
    diagnosis = project.ask("diagnose_run", run_id=run_id)
    assert (diagnosis["status"], diagnosis["behavior_name"], diagnosis["judged_on"]) == ("stopped", behavior, key)
    assert (codes(diagnosis), codes(diagnosis, "info")) == (alarms, remarks)
    assert sum(diagnosis["time_split"]["shares"].values()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("checkpoint", "offered"), [(800, True), (2500, False)])
def test_a_resume_from_before_the_first_summary_is_no_restart(project, checkpoint, offered):
    run = write_run(project.results / "run", checkpoints=[checkpoint], exited=False)
    write_events(run / "Seeker", [(1000, {REWARD: 0})], start=START + 500)
    assert bool(project.ask("export_model", run_id="run")["latest_model"]) == offered
