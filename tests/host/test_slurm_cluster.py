import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host import slurm

pytestmark = pytest.mark.slurm

WAITS_FOR_SIGTERM = """
import os, pathlib, signal
from mlagents_mcp.host import slurm
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
pathlib.Path("ready").touch()
signal.sigwait([signal.SIGTERM])
print(slurm.was_preempted(os.environ["SLURM_JOB_ID"]))
"""


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def printed(file):
    return eventually(lambda: file.exists() and file.read_text().endswith("\n") and file.read_text().strip())


def job(job_id):
    return (slurm.queue().jobs or {}).get(job_id)


@pytest.fixture(autouse=True)
def prompt_answers(monkeypatch):
    monkeypatch.setattr(slurm, "QUEUE_INTERVAL_SECONDS", 0.1)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my game é $HOME 'x'"
    folder.mkdir()
    return folder


@pytest.fixture
def submit(folder):
    submitted = []

    def submit(line, *options):
        script = folder / "job.sh"
        script.write_text(f"#!/bin/sh\n{line}\n")
        submitted.append(slurm.submit(script, ["--output=out", "--no-requeue", *options], folder))
        return submitted[-1]

    yield submit
    for job_id in submitted:
        slurm.cancel(job_id)
    eventually(lambda: not any(map(job, submitted)))


def python(code):
    return shlex.join(["exec", sys.executable, "-c", code])


def test_a_job_runs_in_its_folder_and_is_listed_until_it_is_cancelled(submit, folder):
    job_id = submit("pwd; exec sleep 300")
    assert printed(folder / "out") == str(folder)
    assert eventually(lambda: job(job_id)) == slurm.Job(job_id, "RUNNING", "", "node1")
    slurm.cancel(job_id)
    eventually(lambda: not job(job_id))


def test_a_job_that_is_still_saving_after_scancel_is_listed(submit, folder):
    job_id = submit("trap '' TERM; echo ready; until [ -e saved ]; do sleep 0.1; done")
    printed(folder / "out")
    slurm.cancel(job_id)
    assert job(job_id).state == "COMPLETING"
    (folder / "saved").touch()


def test_a_pending_job_shows_its_reason_whatever_the_user_has_told_squeue_and_scancel(submit, monkeypatch):
    for name, value in {"SQUEUE_STATES": "R", "SQUEUE_PARTITION": "urgent", "SCANCEL_PARTITION": "urgent"}.items():
        monkeypatch.setenv(name, value)
    job_id = submit("true", "--hold")
    assert job(job_id) == slurm.Job(job_id, "PENDING", "JobHeldUser", "")


@pytest.mark.parametrize("send", [slurm.submit, slurm.test_submit])
@pytest.mark.parametrize(
    ("option", "words"), [("--partition=nowhere", "invalid partition specified: nowhere"), ("--time=soon", "--time")]
)
def test_a_rejection_carries_the_words_of_slurm(folder, send, option, words):
    (folder / "job.sh").write_text("#!/bin/sh\n")
    with pytest.raises(Failure, match=words) as failure:
        send(folder / "job.sh", [option], folder)
    assert failure.value.code == "slurm_rejected"


def test_a_trial_submission_queues_nothing_and_refuses_a_job_that_would_wait_for_ever(folder):
    (folder / "job.sh").write_text("#!/bin/sh\n")
    slurm.test_submit(folder / "job.sh", ["--hold", "--job-name=trial"], folder)
    assert subprocess.check_output(["squeue", "--noheader", "--name=trial"]) == b""
    with pytest.raises(Failure, match="configuration is not available"):
        slurm.test_submit(folder / "job.sh", ["--cpus-per-task=100"], folder)


def test_a_job_submitted_by_a_job_inherits_none_of_its_settings(submit, folder):
    (folder / "next.sh").write_text('#!/bin/sh\necho "${SLURM_CPUS_PER_TASK-unset} ${SLURM_MEM_PER_NODE-unset}"\n')
    code = "from pathlib import Path; from mlagents_mcp.host import slurm\n"
    submit(python(code + "slurm.submit(Path('next.sh'), ['--output=next'], Path())"), "--cpus-per-task=2", "--mem=900")
    assert printed(folder / "next") == "unset unset"


def test_a_cancelled_job_knows_that_it_was_not_preempted(submit, folder):
    job_id = submit(python(WAITS_FOR_SIGTERM), "--error=errors")
    eventually((folder / "ready").exists)
    slurm.cancel(job_id)
    assert printed(folder / "out") == "False"


def test_a_preempted_job_knows_it(submit, folder, monkeypatch):
    monkeypatch.setenv("SLURM_TIME_FORMAT", "%A")
    submit(python(WAITS_FOR_SIGTERM), "--error=errors")
    eventually((folder / "ready").exists)
    submit("true", "--partition=urgent", "--cpus-per-task=8", "--output=/dev/null")
    assert printed(folder / "out") == "True"


def test_an_unreachable_controller_is_not_an_empty_queue(submit, folder):
    job_id = submit("true", "--hold")
    controller = int(os.environ["MLAGENTS_TEST_SLURMCTLD"])
    os.kill(controller, signal.SIGSTOP)
    try:
        assert slurm.queue().jobs is None
        with pytest.raises(Failure) as failure:
            slurm.test_submit(folder / "job.sh", [], folder)
        assert failure.value.code == "slurm_unreachable"
    finally:
        os.kill(controller, signal.SIGCONT)
    assert eventually(lambda: job(job_id)).state == "PENDING"
