"""The tools that end processes: a live run's, and those that ended runs left behind."""

from pydantic import Field
from typing_extensions import NotRequired, TypedDict

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import control
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.host import processes
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.control import cleanup
from mlagents_mcp.runs.control.stop import stop_run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.campaigns import brief
from mlagents_mcp.tools.replies import CampaignBrief, Reply
from mlagents_mcp.tools.tool import RunId, tool


class StopTraining(Arguments):
    """The arguments of stop_training."""

    run_id: RunId
    timeout: int = Field(default=30, description="Seconds before a kill; longer while a checkpoint is being written.")


class Stopped(CampaignBrief, total=False):
    """The reply of stop_training."""

    stopped: bool
    return_code: int | None
    model_saved: bool
    final_step: int
    models: list[str]


@tool("destroys", legacy=True)
def stop_training(project: Project, args: StopTraining, progress: Progress) -> Stopped:
    """Stop one run so that it saves its model; resume_training continues it. For a night or a campaign, use
    stop_campaign.
    """
    if campaign := Campaign.in_place_of_run(project, args.run_id):
        control.stop(campaign, progress)
        return {**brief(campaign), "stopped": True}
    run, saved = stop_run(project, args.run_id, args.timeout, progress)
    behavior = run.behavior(None)
    kept = run.saved_step(behavior) if behavior else 0
    reply: Stopped = {
        **replies.run_state(run, behavior),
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


class CleanupProcesses(Arguments):
    """The arguments of cleanup_processes."""

    dry_run: bool = Field(default=False, description="List them, and end nothing.")


class Process(TypedDict):
    """A process that was found on this machine."""

    pid: int
    type: str
    cmd: str
    reason: NotRequired[str]


class Cleaned(Reply, total=False):
    """The reply of cleanup_processes."""

    killed: list[Process]
    failed: list[Process]
    would_kill: list[Process]
    left_alone: list[Process]
    total_found: int
    total_killed: int


@tool("destroys", legacy=True, whole=("killed", "failed"))
def cleanup_processes(project: Project, args: CleanupProcesses, _: Progress) -> Cleaned:
    """End trainers and Unity players that this project's ended runs left behind, as when a port is in use. Never
    touches a live run; for that, use stop_training.
    """
    leftovers, left_alone = cleanup.find_leftovers(project)
    failures = {} if args.dry_run else processes.kill(found.process for found in leftovers)
    ended = [] if args.dry_run else [_process(found) for found in leftovers if found.process.pid not in failures]
    reply: Cleaned = {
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


def _process(found: cleanup.FoundProcess, reason: str = "") -> Process:
    process: Process = {"pid": found.process.pid, "type": found.kind, "cmd": found.command}
    return {**process, "reason": reason} if reason else process
