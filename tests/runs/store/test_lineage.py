"""Which checkpoints are a run's own, after the real trainer was forced or rewound by hand."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from mlagents_mcp.host import processes
from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.host.files import files_under
from mlagents_mcp.metrics.series import REWARD
from mlagents_mcp.trainer.weights import read_weights
from support.checkpoints import weights_bytes
from support.events import printed, write_events
from support.runs import PEAKED, START, write_checkpoint, write_run
from support.workspace import codes, free_port, until


def by_hand(project, prefix, *flags, **settings):
    config = project.config("hand.yaml", keep_checkpoints=99, **settings)
    flags = ("--run-id=first", f"--env={project.build()}", f"--base-port={free_port()}", "--seed=2", *flags)
    return project.spawn(in_environment(prefix, "mlagents-learn"), f"config/{config}", *flags)


def same_in_any_copy(project):
    """Returns the steps of the run's models and its prune list, having seen that file times do not change them."""
    answers = []
    for times in (lambda n: 1e9, lambda n: 1e9 - n, lambda n: 1e9 + n):
        for number, path in enumerate(files_under(project.results / "first")):
            os.utime(path, (times(number), times(number)))
        exported = project.ask("export_model", run_id="first")
        steps = {key: exported.get(key) for key in ("final_step", "best_step")}
        steps["latest"] = read_weights(Path(exported["init_path"])).step
        answers.append((steps, {Path(path).name for path in project.ask("prune_runs", run_ids=["first"])["files"]}))
    assert answers[0] == answers[1] == answers[2]
    return answers[0]


def test_a_run_forced_by_hand_and_cut_off_is_the_run(trained, trainer_prefix):
    folder = trained.results / "first/Seeker"
    old = {path.name for path in folder.glob("Seeker-*")}
    trainer = by_hand(trained, trainer_prefix, "--force", max_steps=10**8, checkpoint_interval=700)
    until(lambda: len({path.name for path in folder.glob("Seeker-*.onnx")} - old) >= 2, 600)
    processes.kill(processes.process_tree(processes.identify(trainer.pid).find()))
    steps, pruned = same_in_any_copy(trained)
    assert steps["final_step"] is None and steps["best_step"] <= steps["latest"] < 16000 and not pruned & old
    assert trained.status("first")["status"] == "failed" and "stale_files" in codes(trained.status("first"), "info")


def test_the_branch_that_was_trained_last_after_a_rewind_is_the_run(trained, trainer_prefix):
    folder = trained.results / "first/Seeker"
    earliest = min(folder.glob("Seeker-*.pt"), key=lambda path: read_weights(path).step)
    start = read_weights(earliest).step
    shutil.copyfile(earliest, folder / "checkpoint.pt")
    assert by_hand(trained, trainer_prefix, "--resume", max_steps=start + 2500).wait(600) == 0
    steps, _ = same_in_any_copy(trained)
    assert start + 2500 <= steps["final_step"] == steps["latest"] < start + 3500
    parked = trained.ask("prune_runs", run_ids=["first"], keep="weights", dry_run=False)
    assert steps["latest"] in {read_weights(Path(path)).step for path in parked["parked"]["first"]["weights"]}
    kept = {read_weights(path).step for path in trained.settings.store.rglob("*.pt")}
    assert max(kept) >= 20000 and "stale_files" in codes(parked, "info")


@pytest.mark.slow
def test_a_resume_says_that_it_passed_over_a_rewound_checkpoint_and_keeps_it(project):
    run = write_run(project.results / "run", PEAKED, checkpoints=[3000, 14000])
    shutil.copyfile(run / "Seeker/Seeker-3000.pt", run / "Seeker/checkpoint.pt")
    reply = project.server.ok("resume_training", **project.job("run"), extra_steps=500)
    (finding,) = (one for one in reply["findings"] if "checkpoint.pt" in one["message"])
    assert reply["resumed_from"] == {"Seeker": 14000} and finding["severity"] == "warning"
    project.finish("run")
    project.ask("prune_runs", run_ids=["run"], dry_run=False)
    assert read_weights(project.root / finding["evidence"].split()[-1].rstrip(".")).step == 3000


@pytest.mark.slow
def test_a_resume_counts_although_the_clock_has_been_set_back(project):
    write_run(project.results / "run", start=4e9)
    project.hold("run", 5500)
    project.server.ok("resume_training", **project.job("run"), extra_steps=4000)
    project.reach("run", 5500)
    project.power_cut()
    assert project.status("run")["end_reason"] == "lost"
    project.ask("prune_runs", run_ids=["run"], dry_run=False)
    assert project.ask("export_model", run_id="run")["latest_model"].endswith("Seeker-5000.onnx")
    project.release("run")
    project.server.ok("resume_training", run_id="run")
    ended = project.finish("run")
    assert (ended["status"], ended["current_step"]) == ("completed", 7000)


@pytest.mark.slow
@pytest.mark.parametrize("exited", [True, False])
def test_the_best_checkpoint_of_a_run_made_by_hand_is_still_the_best_after_a_resume(project, exited):
    write_run(project.results / "run", [1, 1, 1, 1, 1, 5, 5, 5], checkpoints=[4000, 8000], exited=exited)
    project.server.ok("resume_training", **project.job("run"), extra_steps=6000)
    project.finish("run")
    assert project.ask("export_model", run_id="run")["best_step"] == 8000


@pytest.mark.slow
def test_a_rewind_after_our_resume_was_cut_off_is_not_taken_for_its_start(project):
    run = write_run(project.results / "run", [1, 1], checkpoints=[2100, 2200])
    config = project.config(checkpoint_interval=10**6)
    project.hold("run", 3000)
    project.server.ok("resume_training", **project.job("run", config_path=config), extra_steps=4000)
    project.reach("run", 3000)
    project.power_cut()
    shutil.copyfile(run / "Seeker/Seeker-2100.pt", run / "Seeker/checkpoint.pt")
    assert project.ask("export_model", run_id="run")["latest_model"].endswith("Seeker-2200.onnx")


def test_the_only_weights_of_a_short_run_whose_export_failed_are_its_own(project):
    settings = printed({"summary_freq": 1000, "checkpoint_interval": 500_000, "time_horizon": 64})
    write_events(project.results / "run/Seeker", [(1000, {REWARD: 0}), (2000, {REWARD: 1})], settings=settings)
    write_checkpoint(project.results / "run", "Seeker", 2558).unlink()
    assert read_weights(Path(project.ask("export_model", run_id="run")["init_path"])).step == 2558


def killed_after_a_fall(project, falls_at, checkpoints):
    """A run by hand that kept three checkpoints, and was killed near step 6,000."""
    settings = printed({"summary_freq": 500, "checkpoint_interval": 1000, "keep_checkpoints": 3})
    rewards = [(step, {REWARD: 9 if step < falls_at else 1}) for step in range(500, 6001, 500)]
    write_events(project.results / "run/Seeker", rewards, settings=settings)
    for step in checkpoints:
        write_checkpoint(project.results / "run", "Seeker", step)


def test_a_checkpoint_older_than_a_killed_launch_can_have_kept_is_never_its_best(project):
    killed_after_a_fall(project, falls_at=2000, checkpoints=(1000, 4000, 5000, 6000))
    assert project.ask("export_model", run_id="run")["best_step"] == 6000


def forced_and_killed(project, earlier):
    """A run that peaked at 2,980 and was killed after its save at 5,980, over one that had saved at `earlier`."""
    run = write_run(project.results / "run", [0] * 20, checkpoints=[*earlier, 20000])
    for events in run.glob("Seeker/events.*"):
        events.unlink()
    settings = printed({"summary_freq": 250, "checkpoint_interval": 1000, "keep_checkpoints": 5})
    rewards = [(step, {REWARD: 9 if 2500 <= step <= 3500 else 1}) for step in range(250, 6001, 250)]
    write_events(run / "Seeker", rewards, start=START + 5000, settings=settings)
    for step in range(1980, 6000, 1000):
        write_checkpoint(run, "Seeker", step)
    return run / "Seeker"


@pytest.mark.parametrize("unwritten", [[], ["Seeker-5980.onnx"], ["Seeker-5980.onnx", "checkpoint.pt"]])
def test_a_forced_run_has_its_best_checkpoint_at_whatever_moment_of_a_save_it_is_killed(project, unwritten):
    folder = forced_and_killed(project, earlier=[])
    for name in unwritten:
        (folder / name).write_bytes(b"")
    exported = project.ask("export_model", run_id="run")
    assert (exported["best_step"], exported["final_step"]) == (2980, None)
    assert project.ask("prune_runs", run_ids=["run"])["files"] == []  # its own may have been deleted by hand


def test_a_forced_run_that_was_killed_as_it_exited_takes_no_earlier_checkpoint_for_its_own(project):
    folder = forced_and_killed(project, earlier=[])
    # The save at the exit pushed out its own 1,980, and an earlier run that was killed has left one beside that.
    write_checkpoint(folder.parent, "Seeker", 6050)
    for path in folder.glob("Seeker-1980.*"):
        path.rename(path.with_stem("Seeker-1990"))
    assert "checkpoints at 1990, 5980 may be" in project.ask("export_model", run_id="run")["note"]
    assert project.ask("prune_runs", run_ids=["run"])["files"] == []


def test_checkpoints_that_share_an_interval_with_an_earlier_run_are_neither_best_nor_pruned(project):
    folder = forced_and_killed(project, earlier=range(1990, 6000, 1000))
    (folder / "Seeker-5980.onnx").unlink()
    exported = project.ask("export_model", run_id="run")
    assert exported["best_model"] is None and "1980, 2980, 3980, 4980" in exported["note"]
    assert exported["latest_model"].endswith("Seeker-4980.onnx")
    assert project.ask("prune_runs", run_ids=["run"])["files"] == []


def test_a_prune_of_a_run_made_by_hand_lifts_no_doubt_about_the_checkpoints_that_it_leaves(project):
    killed_after_a_fall(project, falls_at=2500, checkpoints=(1750, 3910, 4830, 5980))
    assert project.ask("prune_runs", run_ids=["run"], dry_run=False)["files"]
    assert project.ask("export_model", run_id="run")["best_step"] == 5980


def test_a_prune_never_passes_off_our_copy_of_an_earlier_runs_best_as_the_runs_own(project):
    run = write_run(project.results / "run", [1, 2, 3, 4, 5, 6], checkpoints=[1000, 6000])
    copy = run / ".mlagents-mcp/best/Seeker/Seeker-1000.pt"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(weights_bytes(1000, label="earlier"))
    project.ask("prune_runs", run_ids=["run"], dry_run=False)
    assert str(copy) not in project.ask("prune_runs", run_ids=["run"], keep="weights")["files"]


def test_watching_a_run_by_hand_with_inference_leaves_it_completed(trained, trainer_prefix):
    before, final = trained.status("first"), trained.ask("export_model", run_id="first")["final_step"]
    trainer = by_hand(
        trained, trainer_prefix, "--resume", "--inference", max_steps=16000, summary_freq=200, checkpoint_interval=10**6
    )
    until(lambda: trained.status("first")["current_step"] > before["current_step"] + 400, 600)
    trainer.send_signal(signal.SIGINT)
    trainer.wait(120)
    assert trained.status("first")["status"] == before["status"] == "completed"
    assert trained.ask("export_model", run_id="first")["final_step"] == final
