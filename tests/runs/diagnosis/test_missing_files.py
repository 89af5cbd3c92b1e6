"""Runs that lack models, or have Git LFS pointers, or never had a game."""

import json
import shutil
import time

import pytest

from support.runs import START, write_run
from support.workspace import codes, free_port, refused, snapshot

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 1000\n"


def write_timers(run, waited, *parts, ended=START + 500):
    children = {name: {"total": waited} for name in ("TrainerController._reset_env", *parts)}
    timers = {
        "metadata": {"end_time_seconds": str(int(ended))},
        "children": {"TrainerController.start_learning": {"children": children}},
    }
    (run / "run_logs").mkdir(parents=True, exist_ok=True)
    (run / "run_logs/timers.json").write_text(json.dumps(timers))


@pytest.mark.parametrize(
    ("exited", "removed", "reported"),
    [
        (True, ["**/*.onnx"], True),
        (True, ["**/*.onnx", "*/Seeker-*.pt"], True),
        (True, ["*.onnx", "*/*-3000.onnx"], True),
        (False, ["*/*-2000.onnx", "*/*-3000.onnx"], True),
        (False, ["*/*-3000.onnx"], False),  # killed in the middle of a save
        (True, ["*/*-2000.onnx"], False),  # interrupted in the middle of one, and then saved
        (True, ["*/*.onnx"], False),  # the final model is there
    ],
)
def test_weights_without_a_model_are_reported_unless_that_is_harmless(project, exited, removed, reported):
    run = write_run(project.results / "run", checkpoints=[1000, 2000, 3000], exited=exited)
    for path in [path for pattern in removed for path in run.glob(pattern)]:
        path.unlink()
    before = snapshot(run)
    for tool in ("get_run_status", "export_model"):
        found = codes(project.ask(tool, run_id="run"))
        assert ("export_broken" in found) == reported and "internal_error" not in found
    assert snapshot(run) == before


def test_a_trainer_that_exited_at_its_export_did_not_vanish(project):
    run = write_run(project.results / "run", checkpoints=[1000, 3000], exited=False)
    (run / "Seeker/Seeker-3000.onnx").unlink()
    write_timers(run, 1, "TrainerController.advance")
    status = project.status("run")
    assert status["end_reason"] == "error" and "export_broken" in codes(status)


def test_a_live_save_and_parked_weights_are_not_reported(project):
    live = write_run(project.results / "live", exited=False, start=time.time() - 35)
    (live / "Seeker/Seeker-3000.onnx").unlink()
    write_run(project.results / "old")
    project.ask("prune_runs", run_ids=["old"], keep="weights", dry_run=False)
    (parked,) = project.settings.store.glob("archive/*/content")
    shutil.copytree(parked, project.results / "parked")
    assert project.status("live")["status"] == "running"
    assert "export_broken" not in codes(project.status("live")) | codes(project.status("parked"))


@pytest.mark.parametrize("patterns", [["**/*.onnx"], ["**/*.onnx", "*/*.pt"], ["*/*.*", "*.onnx"]])
def test_git_lfs_pointers_are_named_and_never_pruned_as_spare(project, patterns):
    run = write_run(project.results / "run", checkpoints=[1000, 2000, 3000])
    for path in [path for pattern in patterns for path in run.glob(pattern)]:
        path.write_text(POINTER.format(snapshot(path.parent)[path.name]))
    status = project.status("run")
    assert status["status"] != "failed" and "export_broken" not in codes(status)
    assert any("git lfs pull" in one["fix"] for one in status["findings"])
    assert project.ask("export_model", run_id="run")["models"] == []
    assert refused(project, "deploy_model", run_id="run", destination="Assets/A.onnx") == "model_unreadable"
    for keep in ("final", "weights"):
        assert refused(project, "prune_runs", run_ids=["run"], keep=keep, dry_run=False) == "model_unreadable"


@pytest.mark.parametrize(
    ("waited", "parts", "code"),
    [
        (63, [], "never_connected"),
        (8, ["trainer_threads"], "never_connected"),
        (8, [], "trainer_crashed"),
        (63, ["TrainerController.advance"], "trainer_crashed"),
    ],
)
def test_timers_tell_whether_a_run_by_hand_ever_had_a_game(project, waited, parts, code):
    write_timers(project.results / "run", waited, *parts)
    assert codes(project.status("run")) == {code}


def test_the_timers_of_an_earlier_launch_are_not_believed(project):
    write_timers(write_run(project.results / "run", exited=False), 63, ended=START - 100)
    assert codes(project.status("run")) == {"trainer_crashed"}


def test_the_real_trainers_timers_show_that_nothing_connected(real):
    game = ("--env", real.build("--never-connect"), "--base-port", free_port(), "--timeout-wait", 2)
    real.spawn(real.python, "-m", "mlagents.trainers.learn", "--run-id", "hand", *game).wait(300)
    assert codes(real.status("hand")) == {"never_connected"}
