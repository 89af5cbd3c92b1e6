"""Running a supervisor as a Slurm job. `host.slurm` runs Slurm's commands."""

import os
import re
import shlex
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from mlagents_mcp.base.codes import Phase
from mlagents_mcp.host import slurm, spawn
from mlagents_mcp.host.files import modified, write_atomically
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.executors.base import Executor, failed_to_start, supervisor_command
from mlagents_mcp.runs.executors.local import LocalExecutor
from mlagents_mcp.runs.options import SlurmOptions
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.records import Attempt, Settings
from mlagents_mcp.runs.store.run_store import RunStore

_WARNING_SECONDS = 90  # before the time limit; Slurm may signal up to a minute earlier still
_NODE_REACTION_SECONDS = 20.0  # a network file system may hide a stop request from the node for a while
_TIME_LIMIT = "Its Slurm job reached the time limit."


class SlurmExecutor(Executor):
    """Submits the supervisor with sbatch, so that the supervisor is the job."""

    on_this_machine = False
    usual_parallel = 16

    def check(self, project: Project, settings: Settings, run_id: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "job.sh")
            script.write_text("#!/bin/sh\n")
            slurm.test_submit(script, _options(settings, run_id), project.root)

    def submit(self, store: RunStore, attempt: Attempt) -> bool:
        own, asked = store.files.attempt(attempt.number), attempt.settings.slurm or SlurmOptions()
        # The setup lines are meant to be shell code. All else that a user typed is quoted, or is an argument of sbatch.
        failed = "trap 'echo \"A setup line failed with exit code $?.\"' ERR"
        command = f"exec {shlex.join(supervisor_command(store, attempt))}"
        write_atomically(
            own.job_script, "\n".join(["#!/bin/bash -l", "set -e", failed, *asked.setup, command, ""]).encode()
        )
        output = f"--output={str(own.supervisor_log).replace('%', '%%')}"
        options = [*_options(attempt.settings, store.files.path.name), output]
        store.save_job(attempt, slurm.submit(own.job_script, options, store.project.root), time.time())
        return True

    def poll(self, store: RunStore, attempt: Attempt, running: State, process_table: ProcessTable) -> State | None:
        submitted = store.job(attempt)
        if submitted is None:  # the process that launches it may still be waiting for sbatch
            return LocalExecutor().poll(store, attempt, running, process_table)
        queue = slurm.queue()
        name = f"Slurm job {submitted.job_id}"
        unstarted = replace(running, phase="queued") if running.pid is None else running
        if queue.jobs is None:
            return replace(unstarted, detail=f"Slurm cannot be reached, so this is the last that is known of {name}.")
        job = queue.jobs.get(submitted.job_id)
        if job is None:
            too_new = queue.asked_at < submitted.submitted_at
            return replace(unstarted, detail=f"{name} was just submitted.") if too_new else None
        if job.state == "PENDING" and running.pid is None:
            return replace(unstarted, detail=f"{name} is pending: {job.reason}.")
        return replace(running, detail=f"{name} on {job.node}." if job.node else f"{name}.")

    def signal(self, store: RunStore, attempt: Attempt, phase: Phase) -> None:
        """Cancels a job that is still queued, or whose supervisor has not reacted to the request."""
        own, job = store.files.attempt(attempt.number), store.job(attempt)
        unheard = time.time() - modified(own.stop_request) > _NODE_REACTION_SECONDS and phase != "saving"
        if job and (attempt.supervisor is None or unheard) and not own.cancelled.exists():
            slurm.cancel(job.job_id)
            own.cancelled.touch()

    def describe(self, store: RunStore, attempt: Attempt) -> dict[str, str]:
        return {"slurm_job": job.job_id} if (job := store.job(attempt)) else {}

    def why_unstarted(self, store: RunStore, attempt: Attempt) -> State | None:
        cancelled = State(end_reason="interrupted", detail="Its job was cancelled in the queue.")
        return failed_to_start(store, attempt, "Mend the `setup` lines.") or (cancelled if store.job(attempt) else None)

    def trainer_command(self, command: list[str]) -> list[str]:
        return spawn.ignoring_sigterm(command)

    def explain_signal(self, warning: bool) -> str:
        return _TIME_LIMIT if warning else "Slurm cancelled its job."

    def why_resubmit(self, warning: bool) -> str | None:
        if warning:
            return _TIME_LIMIT
        return "Its Slurm job was preempted." if slurm.was_preempted(os.environ.get("SLURM_JOB_ID", "")) else None


def _options(settings: Settings, run_id: str) -> list[str]:
    asked = settings.slurm or SlurmOptions()
    named = {
        "job-name": f"mlagents-{run_id}",
        "partition": asked.partition,
        "account": asked.account,
        "cpus-per-task": asked.cpus or settings.game.num_envs + 1,
        "mem": asked.memory,
        "gres": f"gpu:{asked.gpus}" if asked.gpus not in (None, "0") else None,
        "time": asked.time,
        "signal": f"B:USR1@{min(_WARNING_SECONDS, limit_seconds(asked.time) // 6)}",
    }
    # A requeued job would start a supervisor for an attempt that is over. We submit a new one instead.
    fixed = ["--nodes=1", "--ntasks=1", "--no-requeue", "--export=ALL", "--open-mode=append"]
    return [*fixed, *(f"--{name}={value}" for name, value in named.items() if value is not None)]


def limit_seconds(limit: str | None) -> int:
    """Reads Slurm's forms M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. Any other form counts as a day."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit or "")
    if found is None:
        return 86400
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(found[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False)) or 86400
