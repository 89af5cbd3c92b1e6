"""Races, strangers and accidents. tests/real/test_kills.py has the kills at random moments."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mlagents_mcp.host import processes
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import read_record
from support.client import reply_of
from support.runs import write_run
from support.workspace import ENDLESS, Workspace, codes, snapshot, until

FOR_EVER = {"behaviors.Seeker.max_steps": ENDLESS}
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let go of a folder that is in use")


def race(project, tool, each):
    servers = [project.serve() for _ in each]
    calls = [server.begin(tool, **arguments) for server, arguments in zip(servers, each, strict=True)]
    return sorted(reply_of(tool, call.result(300)).get("code", "") for call in calls)


def test_one_of_several_servers_gets_a_run_id_and_all_may_stop_it(project):
    before = snapshot(write_run(project.results / "run"))
    job = project.job("run", overrides=FOR_EVER)
    assert race(project, "force_training", [job] * 3) == ["", "run_is_live", "run_is_live"]
    (entry,) = project.ask("restore_archived")["entries"]
    assert snapshot(project.settings.store / "archive" / entry["archive_id"] / "content") == before
    assert set(race(project, "stop_training", [{"run_id": "run"}] * 3)) <= {"", "not_running"}
    assert project.log("run").count("Learning was interrupted") == 1
    assert race(project, "resume_training", [{"run_id": "run"}] * 3).count("") == 1
    assert project.status("run")["attempts"] == 2


def test_one_of_several_servers_gets_a_port(project):
    port = 20000 + os.getpid() % 10000
    jobs = [project.job(name, overrides=FOR_EVER, base_port=port) for name in "abc"]
    assert race(project, "force_training", jobs) == ["", "port_in_use", "port_in_use"]
    assert project.ask("list_runs")["total"] == 1


def test_one_of_several_servers_starts_a_campaign_and_one_continues_it(project):
    campaign = {"name": "night", "jobs": [project.job("run", overrides=FOR_EVER)]}
    assert race(project, "start_campaign", [campaign] * 3).count("") == 1
    until(lambda: project.status("run")["phase"] == "training")
    processes.kill(project.processes("driver"))
    assert race(project, "start_campaign", [{"name": "night"}] * 3) == [""] * 3
    drivers = project.processes("driver")
    assert len([one for one in drivers if one.parent() not in drivers]) == 1
    assert project.status("run")["attempts"] == 1


def test_a_pid_that_has_gone_to_a_stranger_is_not_the_run(project):
    project.launch_endless("run")
    project.power_cut()
    stranger = project.spawn(sys.executable, "-c", "import time; time.sleep(600)", "--mlagents-port", "5005")
    record = read_record(project.results / "run")
    attempt = record.attempts[-1]
    attempt.process, attempt.supervisor = (
        replace(one, pid=stranger.pid) for one in (attempt.process, attempt.supervisor)
    )
    record.save(RunFiles(project.results / "run").record)
    assert (project.status("run")["end_reason"], project.status("run")["pid"]) == ("lost", None)
    assert project.ask("stop_training", run_id="run")["code"] == "not_running"
    cleaned = project.ask("cleanup_processes")
    assert cleaned["total_found"] == 0 and stranger.poll() is None


def test_cleanup_ends_only_what_this_projects_ended_runs_left(project, tmp_path):
    with Workspace(tmp_path / "neighbour") as neighbour:
        for workspace in (project, neighbour):
            workspace.launch_endless("dead")
            processes.kill([*workspace.processes("supervisor"), workspace.attempt("dead").process.find()])
        left = {process.pid for process in project.processes()}
        project.launch_endless("live")
        planned = project.ask("cleanup_processes", dry_run=True)
        assert ({one["pid"] for one in planned["would_kill"]}, planned["killed"]) == (left, [])
        cleaned = project.ask("cleanup_processes")
        assert {one["pid"] for one in cleaned["killed"]} == left
        assert "unity-build" in {one["type"] for one in cleaned["killed"]}
        assert neighbour.players() and project.status("live")["status"] == "running"


def test_a_copy_of_a_project_does_not_own_the_originals_processes(project, tmp_path):
    project.launch_endless("run", overrides={"behaviors.Seeker": {"checkpoint_interval": 5000, "keep_checkpoints": 99}})
    with Workspace(tmp_path / "copy") as copy:
        family = project.processes()
        for process in family:  # or a file could vanish while it is copied
            process.suspend()
        shutil.copytree(project.root, copy.root, dirs_exist_ok=True)
        for process in family:
            process.resume()
        assert copy.status("run")["end_reason"] == "lost" and copy.ask("cleanup_processes")["total_found"] == 0
        copy.server.ok("resume_training", run_id="run", extra_steps=500)
        assert copy.finish("run")["completed"]
    assert project.status("run")["status"] == "running"


@posix
@pytest.mark.parametrize("mishap", ["deleted", "renamed"])
def test_a_live_run_whose_folder_is_taken_away_ends_and_leaves_no_process(project, mishap):
    project.launch_endless("run")
    (project.results / "run").rename(project.results / "moved" if mishap == "renamed" else project.root / "bin")
    until(lambda: not project.processes())
    assert "running" not in {run["status"] for run in project.ask("list_runs")["runs"]}
    assert project.train("run")


def test_a_run_overwritten_by_hand_is_judged_afresh(project):
    project.train("run")
    ended_at = project.attempt("run").outcome.ended_at
    for events in (project.results / "run").glob("*/events.*"):
        events.unlink()
    write_run(project.results / "run", [7], max_steps=5000, start=ended_at + 5)
    status = project.status("run")
    assert (status["status"], status["inferred"], status["latest_reward"]) == ("stopped", True, 7)
    assert "stale_files" in codes(status) and project.ask("export_model", run_id="run")["final_step"] == 1000


def test_a_damaged_record_hides_no_other_run(project):
    write_run(project.results / "whole")
    files = RunFiles(write_run(project.results / "damaged"))
    files.own.mkdir()
    files.record.write_text('{"format": 1, "attem')
    assert project.ask("list_runs")["total"] == 2 and project.status("damaged")["code"] == "record_damaged"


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


def test_a_run_is_saved_before_the_disk_fills(project, disk):
    project.launch_endless("run")
    fill(disk, leave=5 * 2**20)
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"]) == ("stopped", "disk_full") and "resources_low" in codes(ended)
    assert project.ask("export_model", run_id="run")["final_step"] >= ended["final_step"]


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
