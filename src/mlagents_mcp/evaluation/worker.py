"""The detached process that plays a plan, stores what it found, and deploys a winner if it was asked to."""

import os
import shutil
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.arena import Arena
from mlagents_mcp.evaluation.jobs import Job
from mlagents_mcp.evaluation.records import Plan, Result, Status
from mlagents_mcp.evaluation.tasks import carry_out
from mlagents_mcp.host import processes, spawn
from mlagents_mcp.project.records import load
from mlagents_mcp.project.settings import Project

_STATUS_SECONDS = 0.2


class _StatusWriter:
    """Passes on the latest progress, a few times a second."""

    def __init__(self, job: Job) -> None:
        self._path, self._status = job.status_file, Status(worker=processes.own_id())
        self._status.save(self._path, durable=False)
        threading.Thread(target=self._keep_writing, daemon=True).start()

    def __call__(self, message: str) -> None:
        self._status.message = message

    def _keep_writing(self) -> None:
        written = ""
        while True:
            time.sleep(_STATUS_SECONDS)
            if written != (written := self._status.message):
                with suppress(OSError):
                    self._status.save(self._path, durable=False)


def _carry_out(job: Job, plan: Plan, progress: Progress) -> Result:
    try:
        with ExitStack() as held:
            return carry_out(job.project, plan, Arena(job.project, plan, progress, held))
    except (Failure, OSError) as problem:
        failure = as_failure(problem, "The evaluation")
    except Exception as bug:
        traceback.print_exc()
        fix = f"Nothing was changed. Please report this, with {job.folder / 'worker.log'}."
        failure = Failure("internal_error", f"The evaluation met a fault of its own: {bug!r}"[:500], fix)
    return Result(failure=failure.as_finding(), findings=failure.findings)


def main(project_json: str, folder: str) -> None:
    job = Job(Project.from_json(project_json), Path(folder))
    with job.lock:
        plan = load(Plan, job.plan_file)
        if plan and not job.result_file.exists():
            with spawn.keep_awake():
                result = _carry_out(job, plan, Progress(_StatusWriter(job)))
            result.ended_at = time.time()
            result.save(job.result_file, durable=False)
            shutil.rmtree(job.models, ignore_errors=True)
        os._exit(0)  # callers take the release of the lock to mean that nothing of ours is left running
