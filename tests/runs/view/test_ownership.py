"""Which processes belong to a run."""

import shutil
import sys
from dataclasses import replace

import pytest

from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.records import read_record
from support.workspace import Workspace


@pytest.mark.slow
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


@pytest.mark.slow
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
