"""Starting a supervisor: detached on this machine, or as a Slurm job."""

import re
import shlex
import tempfile
import time
from pathlib import Path

from mlagents_mcp.host import slurm, spawn
from mlagents_mcp.host.files import copy_atomically, write_atomically
from mlagents_mcp.project import Project
from mlagents_mcp.runs.store.records import Attempt, RunFiles, Settings, SlurmJob

_WARNING_SECONDS = 90  # before the time limit; Slurm may signal up to a minute earlier still


def start_supervisor(project: Project, files: RunFiles, attempt: Attempt) -> bool:
    """Says whether it will outlive the caller's client."""
    own = files.attempt(attempt.number)
    command = spawn.own_module("mlagents_mcp.runs.supervisor", project.to_json(), files.path.name, attempt.token)
    if attempt.settings.slurm is None:
        env = spawn.inherited_environment() | attempt.marker("supervisor").variables()
        return spawn.detach(command, project.root, env, own.supervisor_log)
    # The set-up lines are shell by intent. All else that a user typed is quoted, or is an argument of sbatch.
    failed = "trap 'echo \"A setup line failed with exit code $?.\"' ERR"
    lines = ["#!/bin/bash -l", "set -e", failed, *attempt.settings.slurm.setup, f"exec {shlex.join(command)}", ""]
    write_atomically(own.job_script, "\n".join(lines).encode())
    output = f"--output={str(own.supervisor_log).replace('%', '%%')}"
    job_id = slurm.submit(own.job_script, [*_options(attempt.settings, files.path.name), output], project.root)
    SlurmJob(job_id=job_id, submitted_at=time.time()).save(own.job)
    return True


def pass_job_on(files: RunFiles, attempt: Attempt, following: Attempt) -> None:
    """An automatic resume belongs to the same job, until it has one of its own."""
    if (job := files.attempt(attempt.number).job).exists():
        copy_atomically(job, files.attempt(following.number).job)


def check_submission(project: Project, settings: Settings, run_id: str) -> None:
    """Has Slurm say now what it would reject, while nothing has been changed."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "job.sh")
        script.write_text("#!/bin/sh\n")
        slurm.test_submit(script, _options(settings, run_id), project.root)


def _options(settings: Settings, run_id: str) -> list[str]:
    asked = settings.slurm
    assert asked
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
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. Any other is left to Slurm, and counts as a day."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit or "")
    if found is None:
        return 86400
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(found[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False)) or 86400
