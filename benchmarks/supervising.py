"""The demo task trained by hand and under a supervisor, in pairs with one seed."""

import time
from collections.abc import Iterator
from statistics import fmean

from measuring import Row, scratch_project

from mlagents_mcp.host import processes
from mlagents_mcp.metrics.estimates import estimate_of
from mlagents_mcp.metrics.reader import read_curves
from support.workspace import Workspace, until

_PAIRS = 8
_WATCHED_SECONDS = 60


def _steps_per_second(project: Workspace, run_id: str) -> float:
    summaries = read_curves(project.results / run_id / "Seeker").summaries
    return (summaries.steps[-1] - summaries.steps[0]) / (summaries.times[-1] - summaries.times[0])


def _by_hand(project: Workspace, seed: int) -> float:
    job = project.job(f"hand-{seed}")
    flags = [f"--run-id={job['run_id']}", f"--env={job['env_path']}", f"--seed={seed}"]
    project.spawn(project.python, "-m", "mlagents.trainers.learn", "config/seeker.yaml", *flags).wait()
    return _steps_per_second(project, job["run_id"])


def _supervised(project: Workspace, seed: int) -> float:
    project.launch(f"ours-{seed}", seed=seed, speedups="off")  # they would hide the supervisor's cost
    project.attempt(f"ours-{seed}").supervisor.find().wait()
    return _steps_per_second(project, f"ours-{seed}")


def _pairs() -> Row:
    with scratch_project(real_trainer=True) as project:
        project.config(max_steps=30_000, summary_freq=2000, checkpoint_interval=10_000)
        changes = []
        for seed in range(_PAIRS):
            rates = {way: way(project, seed) for way in (_by_hand, _supervised)[:: 1 if seed % 2 else -1]}
            changes.append(rates[_supervised] / rates[_by_hand] - 1)
        low, high = estimate_of(changes).interval
        measured = f"{fmean(changes):+.1%} (95% interval {low:+.1%} to {high:+.1%}, {_PAIRS} pairs)"
        return Row("Steps a second under the supervisor", measured, "No loss that pairs can detect", high >= 0)


def _itself() -> Row:
    with scratch_project(real_trainer=True) as project:
        project.config(summary_freq=10_000, checkpoint_interval=50_000)
        project.launch_endless("long", stop_when={"at_least": 99, "broken": True}, max_resumes=1)
        supervisor = until(project.attempt("long").supervisor.find)
        before = processes.cpu_seconds(supervisor)
        time.sleep(_WATCHED_SECONDS)
        share = (processes.cpu_seconds(supervisor) - before) / _WATCHED_SECONDS
        megabytes = processes.memory_bytes(supervisor) / 1e6
        measured = f"{share:.2%} of a core, {megabytes:.0f} MB"
        return Row("The supervisor itself", measured, "1% and 50 MB", share < 0.01 and megabytes < 50)


def measure() -> Iterator[Row]:
    yield _pairs()
    yield _itself()
