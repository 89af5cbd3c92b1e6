"""Results on a real file system that fills up or turns read-only."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.workspace import codes, until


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
