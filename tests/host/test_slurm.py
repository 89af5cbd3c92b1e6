import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host import slurm
from mlagents_mcp.host.files import cache_dir


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Puts a shell script in the place of one of Slurm's commands, and gives a function that counts its calls."""
    if sys.platform == "win32":
        pytest.skip("Slurm does not run on Windows")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "QUEUE_INTERVAL_SECONDS", 600)

    def command(name, body):
        calls = tmp_path / f"{name}.calls"
        (tmp_path / name).write_text(f"#!/bin/sh\necho >>{shlex.quote(str(calls))}\n{body}\n")
        (tmp_path / name).chmod(0o755)
        return lambda: len(calls.read_text())

    return command


def test_without_slurm_submitting_says_so_and_the_queue_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Failure) as failure:
        slurm.submit(tmp_path / "job.sh", [], tmp_path)
    assert failure.value.code == "slurm_missing"
    assert slurm.queue().jobs is None
    assert not slurm.was_preempted("1")


def test_the_job_id_is_found_among_a_banner_and_a_cluster_name(command, tmp_path):
    command("sbatch", "echo 'Maintenance in 3 days'; echo '4711;north'")
    assert slurm.submit(tmp_path / "job.sh", [], tmp_path) == "4711"


def test_success_without_a_job_id_is_a_rejection(command, tmp_path):
    command("sbatch", "echo 'Your allocation has expired'")
    with pytest.raises(Failure, match="allocation has expired") as failure:
        slurm.submit(tmp_path / "job.sh", [], tmp_path)
    assert failure.value.code == "slurm_rejected"


@pytest.mark.parametrize("inside_a_job", [True, False])
def test_sbatch_gets_the_defaults_of_the_user_but_nothing_of_our_own_job(command, tmp_path, monkeypatch, inside_a_job):
    command("sbatch", "env >variables; echo 1")
    for name in ["SLURM_CONF", "SBATCH_ACCOUNT", "SBATCH_WAIT", "SLURM_NTASKS", "CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"]:
        monkeypatch.setenv(name, "given")
    if not inside_a_job:
        monkeypatch.delenv("SLURM_JOB_ID")
    slurm.submit(tmp_path / "job.sh", [], tmp_path)
    lines = (tmp_path / "variables").read_text().splitlines()
    passed = {line.removesuffix("=given") for line in lines if line.endswith("=given")}
    assert passed == {"SLURM_CONF", "SBATCH_ACCOUNT"} | (set() if inside_a_job else {"CUDA_VISIBLE_DEVICES"})


def test_a_reason_keeps_its_spaces_and_bars(command):
    command("squeue", "echo 'CLUSTER: north'; echo '7|PENDING||Nodes are DOWN | DRAINED'; echo '8|RUNNING|n[1-2]|None'")
    assert slurm.queue().jobs == {
        "7": slurm.Job("7", "PENDING", "Nodes are DOWN | DRAINED", ""),
        "8": slurm.Job("8", "RUNNING", "", "n[1-2]"),
    }


@pytest.mark.parametrize(
    ("body", "jobs"),
    [("echo '8|RUNNING|n1|None'", {"8": slurm.Job("8", "RUNNING", "", "n1")}), ("true", {}), ("exit 1", None)],
)
def test_threads_share_one_answer_even_an_empty_or_a_failed_one(command, body, jobs):
    calls = command("squeue", body)
    before = time.time()
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: slurm.queue(), range(8)))
    assert answers == [slurm.Queue(answers[0].asked_at, jobs)] * 8
    assert before <= answers[0].asked_at <= time.time()
    assert calls() == 1


def test_processes_share_one_answer(command):
    calls = command("squeue", "sleep 0.5")
    code = "from mlagents_mcp.host import slurm; slurm.QUEUE_INTERVAL_SECONDS = 600; print(slurm.queue())"
    with ThreadPoolExecutor(3) as threads:
        answers = set(threads.map(subprocess.check_output, [[sys.executable, "-c", code]] * 3))
    assert (len(answers), calls()) == (1, 1)


@pytest.mark.parametrize("seconds", [1000, -60])
def test_an_old_answer_or_one_from_the_future_is_not_used(command, monkeypatch, seconds):
    calls = command("squeue", "true")
    asked_at = slurm.queue().asked_at
    monkeypatch.setattr(time, "time", lambda: asked_at + seconds)
    slurm.queue()
    assert calls() == 2


def test_each_cluster_has_its_own_answer(command, monkeypatch):
    command("squeue", 'echo "1|RUNNING|$SLURM_CONF|None"')
    for cluster in ["north", "south"]:
        monkeypatch.setenv("SLURM_CONF", cluster)
        assert slurm.queue().jobs["1"].node == cluster


def test_a_damaged_or_unusable_cache_still_gives_an_answer(command, monkeypatch):
    command("squeue", "true")
    slurm.queue()
    [file] = cache_dir().glob("slurm/*.json")
    file.write_text('{"asked_at": 1')
    assert slurm.queue().jobs == {}
    monkeypatch.setenv("MLAGENTS_CACHE_DIR", str(file))
    assert slurm.queue().jobs == {}


def test_an_squeue_that_hangs_leaves_the_queue_unknown(command, monkeypatch):
    command("squeue", "exec sleep 300")
    monkeypatch.setattr(slurm, "_QUEUE_SECONDS", 0.2)
    assert slurm.queue().jobs is None
