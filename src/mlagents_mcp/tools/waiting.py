"""The tools that wait for a run, and the one that says at once whether it has ended."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns import control
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.control.wait import first_reward, wait_for
from mlagents_mcp.runs.view.logs import last_logs
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.campaigns import brief
from mlagents_mcp.tools.replies import CampaignBrief, Point, Waited
from mlagents_mcp.tools.tool import BehaviorArguments, Seconds, tool

TREND_POINTS = 5
_END_LINES = 15

PollInterval = Annotated[int, Field(description="No effect: the reply comes within a second.")]


class WaitForFirstMetrics(BehaviorArguments):
    """The arguments of wait_for_first_metrics."""

    timeout: Seconds = 600
    poll_interval: PollInterval = 10


class FirstMetrics(Waited, total=False):
    """The reply of wait_for_first_metrics."""

    ready: bool
    first_step: int
    first_reward: float | None


@tool("reads", legacy=True, waits="timeout")
def wait_for_first_metrics(project: Project, args: WaitForFirstMetrics, progress: Progress) -> FirstMetrics:
    """After a launch, wait until the run reports its first reward, which shows that it really trains. For its end, use
    wait_for_completion.
    """
    name = args.behavior_name
    run, given_up = _wait(project, args, progress, lambda run: bool(first_reward(run, name)), heed_health=True)
    if given_up:
        if given_up.get("timed_out"):
            del given_up["status"]  # clients of this tool tell a timeout from a failure by its absence
        return {**given_up}
    if run.state.status in ("failed", "stopped"):
        return {**replies.ended_badly(run, run.behavior(name))}
    if first := first_reward(run, name):
        return {
            **replies.run_state(run, first[0]),
            "ready": True,
            "first_step": first[1],
            "first_reward": round(first[2], 4),
        }
    return {
        "error": f"Run {run.id!r} completed without reporting a reward.",
        "code": "no_metrics",
        "fix": "Either no episode ended, or it was shorter than summary_freq. diagnose_run says which.",
        **replies.run_state(run, run.behavior(name)),
    }


class WaitForCompletion(BehaviorArguments):
    """The arguments of wait_for_completion."""

    timeout: Seconds = 14400
    poll_interval: PollInterval = 60
    return_if_broken: bool = Field(default=True, description="Return early if the live run stays broken.")


class Completion(Waited, CampaignBrief, total=False):
    """The reply of wait_for_completion and check_completion."""

    completed: bool
    succeeded: bool
    return_code: int | None
    final_reward: float | None
    final_step: int
    current_reward: float | None
    reward_trend: list[Point]


@tool("reads", legacy=True, waits="timeout")
def wait_for_completion(project: Project, args: WaitForCompletion, progress: Progress) -> Completion:
    """Wait until one run ends or stays broken. `completed` is true only if it reached its goal. For an answer at once
    use check_completion, and for a night get_campaign.
    """
    if campaign := Campaign.in_place_of_run(project, args.run_id):
        control.wait_for_end(campaign, args.timeout, progress)
        told = brief(campaign)
        if told["status"] == "running":
            error = f"Campaign {campaign.name!r} did not end within {args.timeout} s."
            return {"error": error, "code": "timeout", "fix": "It goes on. Wait again.", "timed_out": True, **told}
        return {**told, "completed": told["status"] == "completed", "succeeded": told["status"] == "completed"}
    run, given_up = _wait(project, args, progress, lambda _: False, heed_health=args.return_if_broken)
    behavior = run.behavior(args.behavior_name)
    if given_up:
        return {**given_up, "current_reward": replies.current_reward(run, behavior)}
    reply: Completion = {**_ended(run, behavior), "completed": run.state.status == "completed"}
    if series := run.rewards(behavior):
        reply["reward_trend"] = replies.points(series, TREND_POINTS)
    return reply


@tool("reads", legacy=True)
def check_completion(project: Project, args: BehaviorArguments, _: Progress) -> Completion:
    """Ask at once whether a run has ended, even by failing (`completed`), and reached its goal (`succeeded`). To wait,
    use wait_for_completion.
    """
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    if not run.state.live:
        return {**_ended(run, behavior), "completed": True}
    return {
        **replies.run_state(run, behavior),
        "completed": False,
        "succeeded": False,
        "current_reward": replies.current_reward(run, behavior),
        "reward_trend": replies.points(run.rewards(behavior), TREND_POINTS),
    }


def _wait(
    project: Project,
    args: WaitForFirstMetrics | WaitForCompletion,
    progress: Progress,
    is_over: Callable[[Run], bool],
    *,
    heed_health: bool,
) -> tuple[Run, Waited]:
    """Returns the run as last seen, and a reply if the wait was given up."""
    name = args.behavior_name
    run, timed_out, cause = wait_for(
        project, args.run_id, args.timeout, progress, is_over, name, heed_health=heed_health
    )
    if cause:
        error = f"Run {run.id!r} is still running, but broken. {cause.message}"
        return run, {"error": error, "code": cause.code, "fix": cause.fix, **replies.run_state(run, run.behavior(name))}
    if not timed_out:
        return run, {}
    return run, {
        "error": f"Run {run.id!r} did not get there within {args.timeout} s.",
        "code": "timeout",
        "fix": "The run goes on. Wait again, or ask diagnose_run if it is slower than it should be.",
        "timed_out": True,
        **replies.run_state(run, run.behavior(name)),
    }


def _ended(run: Run, behavior: str | None) -> Completion:
    reply: Completion = {
        **replies.run_state(run, behavior),
        "succeeded": run.state.status == "completed",
        "return_code": run.state.return_code,
        "last_logs": last_logs(run, _END_LINES),
    }
    if series := run.rewards(behavior):
        reply["final_reward"], reply["final_step"] = replies.current_reward(run, behavior), series.steps[-1]
    return reply
