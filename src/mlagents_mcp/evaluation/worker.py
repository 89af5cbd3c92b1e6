"""The detached process that plays a plan, stores what it found, and deploys a winner if it was asked to."""

import shutil
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.arena import Arena
from mlagents_mcp.evaluation.jobs import EvaluationFolder
from mlagents_mcp.evaluation.records import Plan, Result
from mlagents_mcp.evaluation.tasks import carry_out
from mlagents_mcp.project.records import load
from mlagents_mcp.project.settings import Project


def _carry_out(job: EvaluationFolder, plan: Plan, progress: Progress) -> Result:
    try:
        with ExitStack() as held:
            return carry_out(job.project, plan, Arena(job.project, plan, progress, held), job.picture)
    except (Failure, OSError) as problem:
        failure = as_failure(problem, "The evaluation")
    except Exception as bug:
        traceback.print_exc()
        fix = f"Nothing was changed. Please report this, with {job.task.log}."
        failure = Failure("internal_error", f"The evaluation met a fault of its own: {bug!r}"[:500], fix)
    return Result(failure=failure.as_finding(), findings=failure.findings)


def main(project_json: str, folder: str) -> None:
    job = EvaluationFolder(Project.from_json(project_json), Path(folder))
    plan = load(Plan, job.plan_file)
    assert plan
    with job.task.working() as progress:
        result = _carry_out(job, plan, progress)
    result.ended_at = time.time()
    result.save(job.result_file, durable=False)
    shutil.rmtree(job.models, ignore_errors=True)
    job.task.finish()
