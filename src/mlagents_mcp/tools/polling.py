"""The tools that say at once whether a run has reached a step, a reward or a new checkpoint."""

from pydantic import Field

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import ModelFile, Point, RunState, Waited
from mlagents_mcp.tools.tool import BehaviorArguments, RunArguments, tool
from mlagents_mcp.tools.waiting import TREND_POINTS


class CheckStep(BehaviorArguments):
    """The arguments of check_step."""

    target_step: int = Field(description="The step.")


class CheckReward(BehaviorArguments):
    """The arguments of check_reward."""

    target_reward: float = Field(description="Compared with the newest mean reward.")


class Reached(Waited, total=False):
    """The reply of check_step and check_reward."""

    reached: bool
    target_step: int
    target_reward: float
    current_reward: float | None
    reward_trend: list[Point]


@tool("reads", legacy=True)
def check_step(project: Project, args: CheckStep, _: Progress) -> Reached:
    """Ask at once whether a run has reached a step. get_run_status says more."""
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    step = run.step(behavior)
    if behavior and not run.state.live and step < args.target_step <= run.saved_step(behavior):
        step = run.saved_step(behavior)  # no summary is written at the end
    return {
        **_reached(run, behavior, step > 0 and step >= args.target_step),
        "current_step": step,
        "target_step": args.target_step,
    }


@tool("reads", legacy=True)
def check_reward(project: Project, args: CheckReward, _: Progress) -> Reached:
    """Ask at once whether a run's newest mean reward has reached a target. To end a run there, use stop_when in
    force_training.
    """
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    series = run.rewards(behavior)
    reached = series is not None and series.values[-1] >= args.target_reward
    return {**_reached(run, behavior, reached), "target_reward": args.target_reward}


def _reached(run: Run, behavior: str | None, reached: bool) -> Reached:
    if run.state.status in ("failed", "stopped"):
        return {**replies.ended_badly(run, behavior)}
    return {
        **replies.run_state(run, behavior),
        "reached": reached,
        "current_reward": replies.current_reward(run, behavior),
        "reward_trend": replies.points(run.rewards(behavior), TREND_POINTS),
    }


class CheckCheckpoint(RunArguments):
    """The arguments of check_checkpoint."""

    known_checkpoints: list[str] | None = Field(default=None, description="all_checkpoints of the last reply.")


class NewCheckpoints(RunState, total=False):
    """The reply of check_checkpoint."""

    new_checkpoint: bool
    new_files: list[ModelFile]
    total_checkpoints: int
    all_checkpoints: list[str]


@tool("reads", legacy=True, whole=("all_checkpoints", "new_files"))
def check_checkpoint(project: Project, args: CheckCheckpoint, _: Progress) -> NewCheckpoints:
    """Ask at once whether a run has written new .onnx files. For the best one, use export_model."""
    run = Run.named(project, args.run_id)
    models, known = replies.model_files(run, run.behaviors), set(args.known_checkpoints or ())
    # Our copy of the best checkpoint is listed once the trainer has deleted the original, but it is not new.
    names = {path.replace("\\", "/").rpartition("/")[2] for path in known}
    kept = str(run.files.own)
    new = [
        one
        for one in models
        if one["path"] not in known and not (one["path"].startswith(kept) and one["path"].endswith(tuple(names)))
    ]
    return {
        **replies.run_state(run, run.behavior(None)),
        "new_checkpoint": bool(new),
        "new_files": new,
        "total_checkpoints": len(models),
        "all_checkpoints": [one["path"] for one in models],
    }
