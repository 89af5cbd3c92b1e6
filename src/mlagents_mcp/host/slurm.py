"""Talks to Slurm through sbatch, squeue and scancel. It avoids sacct, as a cluster may have no accounting database."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import cache_file, save_cache
from mlagents_mcp.host.windows.processes import run_hidden

QUEUE_INTERVAL_SECONDS = 5.0
# Slurm's commands give up on the controller by themselves, by default after about 10 s.
_COMMAND_SECONDS = 60.0
_QUEUE_SECONDS = 20.0
# A job has KillWait, by default 30 s, between SIGTERM and SIGKILL.
_PREEMPTION_SECONDS = 5.0

_CLUSTER_VARIABLES = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"}
_OPTION_PREFIXES = ("SLURM_", "SLURMD_", "SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX")
_GPU_VARIABLES = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}
_UNREACHABLE = re.compile(
    "unable to contact slurm controller|socket timed out|zero bytes were transmitted|in standby mode"
    "|communication connection failure|connection refused|could not establish a configuration source",
    re.IGNORECASE,
)

_queue_lock = threading.Lock()


@dataclass(frozen=True)
class Job:
    """An unfinished job, as squeue lists it."""

    job_id: str
    state: str
    reason: str
    node: str


@dataclass(frozen=True)
class Queue:
    """One answer from squeue.

    It may lack jobs submitted after `asked_at`, and `jobs` is None if Slurm did not answer.
    """

    asked_at: float
    jobs: Mapping[str, Job] | None


def submit(script: Path, options: Sequence[str], cwd: Path) -> str:
    """Submits the script, and returns the job's id."""
    answer = _slurm(["sbatch", "--parsable", *options, str(cwd.absolute() / script)], _COMMAND_SECONDS, cwd)
    # A site's wrapper may print lines of its own, and a federation adds ";cluster".
    ids: list[str] = re.findall(r"^(\d+)(?:;\S+)?$", answer, re.MULTILINE)
    if not ids:
        raise _rejected(f"sbatch gave no job id. {answer.strip()}")
    return ids[-1]


def test_submit(script: Path, options: Sequence[str], cwd: Path) -> None:
    """Fails if `submit` would fail, but submits nothing."""
    _slurm(["sbatch", "--test-only", *options, str(cwd.absolute() / script)], _COMMAND_SECONDS, cwd)


def cancel(job_id: str) -> None:
    """Cancels the job. It is not an error if the job has already ended."""
    _slurm(["scancel", "--quiet", "--", job_id], _COMMAND_SECONDS)


def was_preempted(job_id: str) -> bool:
    """Says whether the SIGTERM that a job just got was a preemption. Returns False if Slurm does not answer."""
    command = ["squeue", "--noheader", "--all", "--states=all", f"--jobs={job_id}", "--Format=PreemptTime"]
    try:
        return any(character.isdigit() for character in _slurm(command, _PREEMPTION_SECONDS))
    except Failure:
        return False


def queue() -> Queue:
    """Returns this user's unfinished jobs. All threads and processes on a host share one recent answer."""
    file = cache_file("slurm", f"{socket.gethostname()}\n{os.environ.get('SLURM_CONF', '')}")
    with _queue_lock, _locked(file.with_suffix(".lock")):
        if recent := _recent(file):
            return recent
        answer = Queue(time.time(), _ask_for_jobs())
        # The age counts from the answer. Otherwise everyone who waited for a slow answer would ask again.
        save_cache(file, {**asdict(answer), "answered_at": time.time()})
        return answer


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    with ExitStack() as held:
        # Some cluster file systems have no locks, which costs at worst an extra squeue.
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(held.enter_context(file.open("ab")), fcntl.LOCK_EX)
        yield


def _recent(file: Path) -> Queue | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(file.read_bytes())
        if 0 <= time.time() - saved["answered_at"] < QUEUE_INTERVAL_SECONDS:
            jobs = saved["jobs"] and {job_id: Job(**job) for job_id, job in saved["jobs"].items()}
            return Queue(saved["asked_at"], jobs)
    return None


def _ask_for_jobs() -> dict[str, Job] | None:
    try:
        listing = _slurm(["squeue", "--noheader", "--all", "--me", "--format=%i|%T|%N|%r"], _QUEUE_SECONDS)
    except Failure:
        return None
    rows = [line.strip().split("|", 3) for line in listing.splitlines() if line.count("|") >= 3]
    return {job_id: Job(job_id, state, "" if why == "None" else why, node) for job_id, state, node, why in rows}


def _slurm(command: Sequence[str], seconds: float, cwd: Path | None = None) -> str:
    try:
        done = run_hidden(command, seconds, cwd=cwd, env=_environment(), capture_output=True)
    except subprocess.TimeoutExpired:
        raise _unreachable(f"{command[0]} gave no answer in {seconds:.0f} seconds.") from None
    except OSError as error:
        raise Failure(
            "slurm_missing",
            f"{command[0]} could not be run: {error}",
            "Run this on the cluster's login node, with Slurm's commands on PATH, or use executor=\"local\".",
        ) from error
    stdout, stderr = (data.decode(errors="replace").replace("\r\n", "\n") for data in (done.stdout, done.stderr))
    if done.returncode == 0:
        return stdout
    message = (stderr.strip() or stdout.strip())[-1000:] or f"{command[0]} exited with {done.returncode}."
    raise _unreachable(message) if _UNREACHABLE.search(message) else _rejected(message)


def _environment() -> dict[str, str]:
    """Returns our environment without the variables of any job that we run in, which sbatch would pass on."""
    of_this_job = _GPU_VARIABLES if "SLURM_JOB_ID" in os.environ else set()
    return {
        name: value
        for name, value in os.environ.items()
        if name in _CLUSTER_VARIABLES or not (name.startswith(_OPTION_PREFIXES) or name in of_this_job)
    }


def _rejected(message: str) -> Failure:
    fix = "Change the `slurm` settings that the message names. `sinfo` lists the partitions and their limits."
    return Failure("slurm_rejected", f"Slurm refused: {message}", fix)


def _unreachable(message: str) -> Failure:
    fix = "Try again once `scontrol ping` says UP. Look at `squeue --me` first: the request may have arrived after all."
    return Failure("slurm_unreachable", f"Slurm's controller did not answer: {message}", fix)
