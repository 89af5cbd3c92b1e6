"""Results on a real file system that fills up or turns read-only."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlagents_mcp.trainer.weights import read_weights
from support.runs import write_run
from support.unity import write_agent_prefab, write_model
from support.workspace import FOR_EVER, codes, refused, snapshot, until


@pytest.fixture
def disk(project):
    """The project's results are on a disk of 16 MB."""
    folder = project.root.parent / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a file system")
    project.results = folder / "results"
    project.env |= {"MLAGENTS_RESULTS_DIR": str(project.results), "MLAGENTS_MIN_DISK_MB": "6"}
    yield folder
    project.power_cut()
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leave):
    with open(disk / "filler", "ab", buffering=0) as file:
        while shutil.disk_usage(disk).free > leave and file.write(bytes(4096)):
            pass


@pytest.mark.slow
def test_a_run_is_saved_before_the_disk_fills(project, disk):
    project.launch_endless("run")
    fill(disk, leave=5 * 2**20)
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("stopped", "disk_full") and "resources_low" in codes(ended)
    assert project.ask("export_model", run_id="run")["final_step"] >= ended["final_step"]


@pytest.mark.slow
def test_a_campaign_on_a_disk_that_is_full_to_the_last_byte_ends_with_a_report_and_a_notice(project, disk, inbox):
    inbox.answering.set()
    project.env |= inbox.env
    project.hold("run", 1500)
    project.server.ok("start_campaign", name="night", jobs=[project.job("run")])
    project.reach("run", 1500)
    with pytest.raises(OSError, match="No space"):
        fill(disk, leave=-1)
    (notice,) = until(lambda: inbox.got)
    ended = project.ask("get_campaign", name="night", wait_timeout=60)
    assert ended["status"] != "running" and ended["report"] in notice["message"]


@pytest.mark.slow
def test_a_disk_that_fills_at_once_costs_no_saved_checkpoint(project, disk):
    project.launch_endless("run")
    step = until(lambda: project.status("run")["checkpoints"])[-1]["steps"]
    with pytest.raises(OSError, match="No space"):
        fill(disk, leave=-1)
    assert project.finish("run")["status"] != "completed"
    until(lambda: not project.processes())
    (disk / "filler").unlink()
    assert project.server.ok("resume_training", run_id="run", extra_steps=500)["resumed_from"]["Seeker"] >= step
    assert project.finish("run")["completed"]


@pytest.mark.slow
def test_a_read_only_results_folder_is_read_and_never_half_changed(project, disk):
    project.train("run")
    until(lambda: not project.processes())
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert project.ask("diagnose_run", run_id="run")["status"] == "completed"
    assert Path(project.ask("plot_metrics", run_ids=["run"])["path"]).exists()
    for tool, arguments in (
        ("force_training", project.job("run")),
        ("resume_training", {"run_id": "run", "extra_steps": 5}),
        ("prune_runs", {"run_ids": ["run"], "dry_run": False}),
    ):
        assert project.ask(tool, **arguments)["code"] == "permission_denied"


def fill_up(disk):
    with pytest.raises(OSError, match="No space"):
        fill(disk, leave=-1)


@pytest.mark.parametrize("keep", ["final", "weights", "nothing"])
def test_a_prune_needs_no_free_space(project, disk, keep):
    project.hold("run", 4500)
    project.launch("run", overrides=FOR_EVER)
    project.reach("run", 4500)
    project.power_cut()
    shutil.rmtree(project.settings.store)
    fill_up(disk)
    pruned = project.ask("prune_runs", run_ids=["run"], keep=keep, dry_run=False)
    assert pruned["files"] and not any(map(os.path.exists, pruned["files"]))
    assert (4000 in {read_weights(path).step for path in disk.rglob("*.pt")}) == (keep != "nothing")


@pytest.fixture
def results_on(project, disk):
    """Only the results are on the small disk, and the archive is on another."""
    project.results, project.env["MLAGENTS_RESULTS_DIR"] = disk, str(disk)
    return disk


def test_a_restore_that_does_not_fit_changes_nothing(project, results_on):
    (write_run(results_on / "run") / "large.bin").write_bytes(bytes(2**20))
    old = snapshot(results_on / "run")
    archived = project.launch("run")["archived"]
    project.finish("run")
    until(lambda: not project.processes())
    fill_up(results_on)
    before = snapshot(project.root.parent)
    reply = project.ask("restore_archived", archive_id=archived)
    assert reply["code"] == "disk_full" and len(reply["error"]) < 200 and snapshot(project.root.parent) == before
    (results_on / "filler").unlink()
    project.ask("restore_archived", archive_id=archived)
    assert snapshot(results_on / "run") == old


def test_a_deploy_that_does_not_fit_changes_nothing(project, disk):
    project.env |= {"MLAGENTS_PROJECT_ROOT": str(disk), "MLAGENTS_RESULTS_DIR": str(project.root / "results")}
    write_run(project.root / "results/run")
    write_agent_prefab(disk / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(disk / "Assets/Brain.onnx"))
    fill_up(disk)
    assert refused(project, "deploy_model", run_id="run") == "disk_full"
