"""The tools that start and resume a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import Field

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.models.opponents import opponents_for
from mlagents_mcp.models.starting_weights import starting_weights
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import start
from mlagents_mcp.runs.launch.request import ForceRequest, ResumeRequest
from mlagents_mcp.runs.launch.resume import ResumePlan
from mlagents_mcp.runs.view.logs import last_logs
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import Waited
from mlagents_mcp.tools.tool import Seconds, tool

Wait = Annotated[bool, Field(description="Wait until it is ready, or has failed.")]


ENDS_WITH_CLIENT = (
    "This client ends all processes that its server starts, so the training will end with the client. To outlast it, "
    "start from a terminal with `mlagents-mcp train` or `mlagents-mcp campaign start`."
)


# The earlier server learned of these only from a trainer that died, and its clients expect the reply of a failed start.
_FAILED_STARTS = ("trainer_missing", "config_invalid")


class ForceTraining(ForceRequest):
    """The arguments of force_training."""

    wait: Wait = True
    wait_timeout: Seconds = 120


class ResumeTraining(ResumeRequest):
    """The arguments of resume_training."""

    wait: Wait = True
    wait_timeout: Seconds = 120


class LaunchReply(Waited, total=False):
    """The reply of force_training and resume_training."""

    pid: int | None
    base_port: int | None
    config_path: str
    results_dir: str
    trainer: str
    seed: int
    ready: bool
    waiting_for_unity: bool
    connected: bool
    message: str
    archived: str
    slurm_job: str
    speedups: dict[str, Any]
    learner: dict[str, str]
    adapted: dict[str, Any]
    resumed_from: dict[str, int]
    overrides: dict[str, Any]
    config_differences: dict[str, dict[str, Any]]
    available_configs: list[str]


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


@tool("destroys", idempotent=False, legacy=True, waits="wait_timeout")
def force_training(project: Project, args: ForceTraining, progress: Progress) -> LaunchReply:
    """The normal, safe way to start a new ML-Agents training run, in a build (env_path) or in the Unity Editor (then
    press Play). It checks first, and an earlier run with this id is archived, not deleted. The run outlives this chat.
    To continue a run use resume_training, and for a whole night improve_model.
    """
    with _refusals_as_failed_starts(args.run_id):
        launched = start.force(
            project,
            args,
            starting_weights(project, args, progress),
            progress,
            opponents=opponents_for(project, args, progress),
        )
    return _await_ready(project, launched, args.wait_timeout if args.wait else None, progress)


@tool("destroys", idempotent=False, legacy=True, waits="wait_timeout")
def resume_training(project: Project, args: ResumeTraining, progress: Progress) -> LaunchReply:
    """Continue a stopped, failed or finished run from its last checkpoint, with last time's build and settings. Pass
    extra_steps to go past max_steps. For another network or behavior name, use force_training with init_from.
    """
    with _refusals_as_failed_starts(args.run_id):
        launched = start.resume(project, args, progress, opponents=opponents_for(project, args, progress))
    return _await_ready(project, launched, args.wait_timeout if args.wait else None, progress)


def _await_ready(project: Project, launched: start.Launched, timeout: int | None, progress: Progress) -> LaunchReply:
    for _ in progress.polling(timeout or 0):
        run = Run(project, launched.plan.folder)
        if not run.state.live or run.ready:
            break
        progress.report(f"{run.id}: {run.state.phase}. {run.state.detail}".strip())
    reply: LaunchReply = {**replies.run_state(run, run.behavior(None))}
    if run.state.status in ("failed", "stopped"):
        reply = {**replies.ended_badly(run, run.behavior(None))}
    elif timeout is None:
        pass
    elif run.attempt and (run.ready or not run.state.live):
        reply["ready"], reply["message"] = True, run.ready or run.console.connected or ""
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


def _launch_keys(run: Run, launched: start.Launched) -> LaunchReply:
    plan, attempt = launched.plan, run.attempt or launched.attempt
    reply: LaunchReply = {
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
    reply.update(replies.executor_keys(run) | replies.plugin_keys(run))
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
