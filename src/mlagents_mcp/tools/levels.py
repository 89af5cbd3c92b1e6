"""The tool that puts models of several strengths into the Unity project."""

from typing import Any

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation import calls
from mlagents_mcp.models.request import DeployLevels
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.evaluate import Detached, remarks
from mlagents_mcp.tools.tool import tool


class DeployedLevels(Detached, total=False):
    """The reply of deploy_levels."""

    behavior_name: str | None
    levels: list[dict[str, Any]]
    judged_on: str | None
    counted: str | None
    dry_run: bool
    next_step: str


@tool("destroys", whole=("levels",), waits="wait_timeout")
def deploy_levels(project: Project, args: DeployLevels, progress: Progress) -> DeployedLevels:
    """Make Easy, Medium and Hard: play the models, and write one asset for each strength. For one model, use
    deploy_model.
    """
    if args.cancel:
        return {"note": calls.cancel(project, args)}
    answer = calls.deploy_levels(project, args, progress)
    if not (result := answer.result):
        return {**remarks(answer)}
    levels = [
        {
            "name": level.name,
            "model": answer.plan.entrants[level.entrant].name,
            "wanted": args.levels[level.name],
            "reached": round(level.reached, 3),
            "interval": replies.interval(level.interval),
            "destination": level.destination,
            "archived": level.archived,
        }
        for level in result.levels
    ]
    next_step = (
        "Nothing was changed. Leave dry_run out to deploy them."
        if args.dry_run
        else "Give the agent one of them in Unity, or with SetModel(). deployed now means the strongest in that folder."
    )
    return {
        "behavior_name": result.behavior_name,
        "levels": levels,
        "judged_on": result.metric,
        "counted": result.counted,
        "dry_run": args.dry_run,
        "next_step": next_step,
        **remarks(answer),
    }
