"""The tool that says what a model does, and what is wrong with its game."""

from typing import Any, cast

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation import calls
from mlagents_mcp.metrics.plot_files import save_plot
from mlagents_mcp.models.request import Explain
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools.evaluate import Detached, ModelName, remarks
from mlagents_mcp.tools.tool import tool


class Explained(Detached, total=False):
    """The reply of explain_model."""

    summary: str
    model: ModelName
    behavior_name: str | None
    episodes: int
    endings: dict[str, float]
    reward: dict[str, Any]
    actions: list[dict[str, Any]]
    observations: list[dict[str, Any]]
    custom_stats: dict[str, dict[str, Any]]
    judged_on: str
    score: float
    baselines: dict[str, dict[str, Any]]
    best_episode: dict[str, Any]
    worst_episode: dict[str, Any]
    environment_parameters: dict[str, Any]
    path: str


@tool("adds", waits="wait_timeout", image="path", whole=("summary", "findings"))
def explain_model(project: Project, args: Explain, progress: Progress) -> Explained:
    """See what a model does in the game, and what is wrong with the reward or observations, in words and a picture.
    Use it when an agent does not learn or does the wrong thing, and with the model random to check a game before
    training. To compare models, use rank_models.
    """
    if args.cancel:
        return {"note": calls.cancel(project, args)}
    answer = calls.explain(project, args, progress)
    result = answer.result
    if not (result and result.explanation):
        return {**remarks(answer)}
    reply: Explained = {"summary": "", "model": answer.plan.entrants[0].name, "behavior_name": result.behavior_name}
    reply |= cast(Explained, result.explanation.model_dump(exclude_none=True))
    if answer.plan.conditions.parameters:
        reply["environment_parameters"] = answer.plan.conditions.parameters
    return {**reply, "path": str(save_plot(answer.job.picture.read_bytes())), "findings": [], **remarks(answer)}
