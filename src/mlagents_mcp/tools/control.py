"""Launching, stopping and cleaning up."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlagents_mcp.errors import Failure
from mlagents_mcp.findings import worst_first
from mlagents_mcp.host import processes
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.control import cleanup
from mlagents_mcp.runs.control import stop as ending
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.launch.resume import ResumePlan
from mlagents_mcp.runs.view.logs import last_logs
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import describe, replies
from mlagents_mcp.tools.arguments import CleanupProcesses, ForceTraining, ResumeTraining, StopTraining

ENDS_WITH_CLIENT = (
    "This client ends all processes that its server starts, so the training will end with the client. To outlast it, "
    "start from a terminal with `mlagents-mcp train` or `mlagents-mcp campaign start`."
)

# What the earlier server found out only from a trainer that died, and its clients expect in that shape.
_FAILED_STARTS = ("trainer_missing", "config_invalid")


@contextmanager
def _refusals_as_failed_starts(run_id: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if "findings" in failure.details or failure.code in _FAILED_STARTS:
            failure.details.setdefault("findings", [failure.as_finding()])
            failure.details |= {"run_id": run_id, "status": "failed", "last_logs": []}
            failure.details.setdefault("note", "The launch was refused, and nothing was changed.")
        raise


def force_training(project: Project, args: ForceTraining, progress: Progress) -> replies.Launched:
    with _refusals_as_failed_starts(args.run_id):
        launched = launch.force(project, args, progress)
    return _await_ready(project, launched, args.wait_timeout if args.wait else None, progress)


def resume_training(project: Project, args: ResumeTraining, progress: Progress) -> replies.Launched:
    with _refusals_as_failed_starts(args.run_id):
        launched = launch.resume(project, args, progress)
    return _await_ready(project, launched, args.wait_timeout if args.wait else None, progress)


def _await_ready(
    project: Project, launched: launch.Launched, timeout: int | None, progress: Progress
) -> replies.Launched:
    for _ in progress.polling(timeout or 0):
        run = Run(project, launched.plan.folder)
        if not run.state.live or (run.attempt and run.attempt.ready):
            break
        progress.report(f"{run.id}: {run.state.phase}. {run.state.detail}".strip())
    reply: replies.Launched = {**describe.run_state(run, run.behavior(None))}
    if run.state.status in ("failed", "stopped"):
        reply = {**describe.ended_badly(run, run.behavior(None))}
    elif timeout is None:
        pass
    elif run.attempt and (run.attempt.ready or not run.state.live):
        reply["ready"], reply["message"] = True, run.attempt.ready or run.console.connected or ""
        if launched.plan.settings.game.env_path:
            reply["connected"] = True
        else:
            reply["waiting_for_unity"] = True
    else:
        reply = {
            "error": f"Run {run.id!r} was not ready within {timeout} s. {run.state.detail}".strip(),
            "code": "timeout",
            "fix": "It goes on. wait_for_first_metrics waits longer, and stop_training ends it.",
            "timed_out": True,
            "last_logs": last_logs(run, 10),
            **reply,
        }
    findings = worst_first([*reply.get("findings", []), *launched.plan.findings])
    return {**reply, **_launch_keys(run, launched), "findings": findings}


def _launch_keys(run: Run, launched: launch.Launched) -> replies.Launched:
    plan, attempt = launched.plan, run.attempt or launched.attempt
    reply: replies.Launched = {
        "run_id": run.id,
        "pid": attempt.process.pid if attempt.process else None,
        "base_port": attempt.port,
        "config_path": str(plan.source.path),
        "results_dir": str(plan.folder),
        "trainer": str(plan.settings.trainer),
        "seed": plan.settings.game.seed,
    }
    notes = [] if launched.outlives_client else [ENDS_WITH_CLIENT]
    if launched.archived:
        reply["archived"] = launched.archived
        notes.append("The earlier run with this id is in the archive, and restore_archived brings it back.")
    if job := describe.slurm_job(run):
        reply["slurm_job"] = job
    if isinstance(plan, ResumePlan):
        reply["resumed_from"] = {behavior: step for behavior, (_, step) in plan.points.items()}
        if plan.settings.overrides:
            reply["overrides"] = plan.settings.overrides
        if plan.differences:
            reply["config_differences"] = {
                key: {"before": old, "now": new} for key, (old, new) in plan.differences.items()
            }
            notes.append(
                f"{plan.unused_config} has changed since the launch, and was not used: the run goes on with its saved "
                "config. To apply config_differences, stop it and resume with that file as config_path."
                if plan.unused_config
                else "The config has changed since the launch, and was used as it is now; see config_differences."
            )
    if notes:
        reply["note"] = " ".join(notes)
    return reply


def stop_training(project: Project, args: StopTraining, progress: Progress) -> replies.Stopped:
    run, saved = ending.stop(project, args.run_id, args.timeout, progress)
    behavior = run.behavior(None)
    kept = run.saved_step(behavior) if behavior else 0
    reply: replies.Stopped = {
        **describe.run_state(run, behavior),
        "stopped": True,
        "return_code": run.state.return_code,
        "model_saved": bool(saved),
        "final_step": saved.get(behavior or "", kept),
        "models": [str(run.files.final_model(name)) for name in saved],
    }
    if not saved:
        reply["note"] = (
            f"This stop saved no model. The checkpoint at step {kept:,} is intact, "
            "and resume_training continues from it."
            if kept
            else "No model was saved, and the run has no trained checkpoint. force_training starts it again."
        )
    return reply


def cleanup_processes(project: Project, args: CleanupProcesses, _: Progress) -> replies.Cleaned:
    leftovers, left_alone = cleanup.survey(project)
    failures = {} if args.dry_run else processes.kill(found.process for found in leftovers)
    ended = [] if args.dry_run else [_process(found) for found in leftovers if found.process.pid not in failures]
    reply: replies.Cleaned = {
        "killed": ended,
        "failed": [
            _process(found, failures[found.process.pid]) for found in leftovers if found.process.pid in failures
        ],
        "total_found": len(leftovers),
        "total_killed": len(ended),
        "left_alone": [_process(found, found.reason) for found in left_alone],
    }
    if args.dry_run:
        reply["would_kill"] = list(map(_process, leftovers))
    return reply


def _process(found: cleanup.Found, reason: str = "") -> replies.Process:
    process: replies.Process = {"pid": found.process.pid, "type": found.kind, "cmd": found.command}
    return {**process, "reason": reason} if reason else process
