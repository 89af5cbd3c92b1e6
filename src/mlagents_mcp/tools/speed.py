"""The tool that finds out how fast a build can train."""

import math
from typing import Any

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.measuring import measure
from mlagents_mcp.campaigns.records import SpeedTrial
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import tool


class MeasureSpeed(Arguments):
    """The arguments of measure_speed."""

    config_path: str = Field(description="Trainer YAML.")
    env_path: Text = Field(min_length=1, description="The build.")
    no_graphics: bool = Field(default=False, description="Run it headless.")
    max_minutes: float = Field(default=5, gt=0, le=600, description="For all trials.")
    wait_timeout: int | None = Field(default=None, ge=0, description="Seconds; then the same call joins it.")


class Speeds(Reply, total=False):
    """The reply of measure_speed."""

    trials: list[dict[str, Any]]
    best: dict[str, Any]
    bottleneck: str | None
    shares: dict[str, float]
    timed_out: bool


@tool("adds", idempotent=False, waits="wait_timeout")
def measure_speed(project: Project, args: MeasureSpeed, progress: Progress) -> Speeds:
    """When training is slow, find the fastest num_envs and device for a build, and the bottleneck. Leaves no run.
    improve_model does this itself.
    """
    given = args.model_dump(include={"config_path", "env_path", "no_graphics"}, exclude_unset=True)
    timeout = math.inf if args.wait_timeout is None else args.wait_timeout
    measured = measure(project, Job(run_id="measure", **given), args.max_minutes, timeout, progress)
    reply: Speeds = {"trials": list(map(_trial, measured.trials))}
    if not (measured.is_over and (best := fastest(measured.trials))):
        return {**reply, "timed_out": True, "note": "It goes on. The same call again joins it."}
    reply["best"], reply["bottleneck"] = _trial(best), None
    said = [f"Train with num_envs {best.num_envs}; a setting has to be a tenth faster to be preferred."]
    if len(measured.trials) == 1:
        said = ["There was only one trial, so nothing was compared. A higher max_minutes may allow more."]
    elif best is measured.trials[-1]:
        said.append("More players were not tried, for lack of time, cores or memory.")
    if split := measured.split:
        reply["shares"], reply["bottleneck"] = split["shares"], max(split["shares"], key=split["shares"].__getitem__)
        said.append(split["advice"])
        if not split["shares"]["policy_update"]:
            said.append("The trial ended before the first update of the policy, so real training is slower.")
    return {**reply, "note": " ".join(said)}


def _trial(trial: SpeedTrial) -> dict[str, Any]:
    rate = round(trial.speed.steps_per_second, 1) if trial.speed else None
    return {"num_envs": trial.num_envs, "torch_device": trial.torch_device, "steps_per_second": rate}
