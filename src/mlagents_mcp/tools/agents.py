"""The tool that compares the Unity project's agents with their models."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import check_behavior_types, check_saved_images, check_workable
from mlagents_mcp.checks.models import check_decision_period
from mlagents_mcp.models.origins import Origins
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.origins import trained_by
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import MostN, tool
from mlagents_mcp.unity.agent import Agent
from mlagents_mcp.unity.fit import judge_assigned
from mlagents_mcp.unity.package import find_package
from mlagents_mcp.unity.project import Model, find_unity_root, scan

_NO_AGENTS = "No saved scene or prefab has an agent. Save the scene; for agents made by code, use check_setup's probe."
_BUILT = "It makes agents while the game runs, so no asset has their sizes. check_setup's probe reads a build's."
_WORST_FIRST = ("mismatch", "unknown", "no_model", "match")


class InspectAgents(Arguments):
    """The arguments of inspect_agents."""

    behavior_name: str | None = Field(default=None, description="Only agents of this behavior.")
    limit: MostN = None


class InspectedAgent(TypedDict, total=False):
    """A saved agent, and whether its model fits."""

    asset: str
    object_name: str
    count: int
    behavior_name: str
    behavior_type: str
    observations: list[dict[str, Any]]
    actions: dict[str, Any]
    decision_period: int | None
    model: str | None
    memory_size: int
    verdict: str
    reason: str
    trained_by: dict[str, Any]


class Agents(Reply, total=False):
    """The reply of inspect_agents."""

    agents: list[InspectedAgent]
    total_agents: int
    other_models: list[dict[str, Any]]
    unreadable: list[str]
    built_in_code: list[dict[str, Any]]
    environment_parameters: list[dict[str, Any]]


@tool("reads")
def inspect_agents(project: Project, args: InspectAgents, _: Progress) -> Agents:
    """Learn what the game uses now: each saved agent's behavior name, sensors and actions, whether its model fits,
    the run behind that, and the environment parameters that scripts read. For how well it plays, use evaluate_model.
    """
    root = find_unity_root(project.root)
    if root is None:
        fix = "Set MLAGENTS_PROJECT_ROOT to the Unity project, the folder that holds Assets."
        raise Failure("unity_project_missing", f"There is no Assets folder in or near {project.root}.", fix)
    found = scan(root)
    models = {model.path: model for model in found.models}
    chosen = [agent for agent in found.agents if args.behavior_name in (None, "", agent.behavior_name)]
    package = find_package(root)
    findings = [*check_behavior_types(chosen), *check_saved_images(package.version if package else None, chosen)]
    findings += check_workable(chosen)
    origins = Origins(project)
    described = [_agent(origins, root, agent, models.get(agent.model or ""), findings) for agent in chosen]
    described.sort(key=lambda one: _WORST_FIRST.index(one["verdict"]))
    assigned = {agent.model for agent in found.agents}
    others = replies.first([model for model in found.models if model.path not in assigned], args.limit)
    reply: Agents = {
        "agents": replies.first(described, args.limit),
        "total_agents": len(described),
        "other_models": [_model(origins, root, model) for model in others],
        "unreadable": found.unreadable,
        "findings": worst_first(findings),
    }
    if read := [*map(asdict, found.read.parameters), *({"name": None, "script": path} for path in found.read.unsure)]:
        reply["environment_parameters"] = replies.first(read, args.limit)
    if found.builders:
        scripts = replies.first(found.builders, args.limit)
        reply["built_in_code"] = [{"script": path, "verdict": "unknown", "reason": _BUILT} for path in scripts]
    if not chosen:
        names = sorted({agent.behavior_name for agent in found.agents})
        nearest = did_you_mean(args.behavior_name or "", names)
        reply["note"] = f"{nearest}The saved agents' behaviors are: {', '.join(names)}." if names else _NO_AGENTS
    return reply


def _agent(origins: Origins, root: Path, agent: Agent, model: Model | None, findings: list[Finding]) -> InspectedAgent:
    described: InspectedAgent = {
        "asset": agent.asset,
        "object_name": agent.object_name,
        "count": agent.count,
        "behavior_name": agent.behavior_name,
        "behavior_type": agent.behavior_type,
        "observations": [{"name": one.name, "shape": one.shape} for one in agent.observations],
        "actions": {"continuous": agent.continuous_actions, "discrete": agent.discrete_branches},
        "decision_period": agent.decision_period,
        "model": agent.model,
    }
    if model and (made := origins.of(root / model.path)):
        described["trained_by"] = trained_by(origins.project, made, root / model.path)
        findings += check_decision_period(made.decision_period, [agent])
    if model and model.signature is None:
        return {**described, "verdict": "unknown", "reason": model.problem or "Its model cannot be read."}
    if model and model.signature:
        described["memory_size"] = model.signature.memory_size
    if fit := judge_assigned(agent, model.signature if model else None):
        return {**described, "verdict": fit.verdict, "reason": fit.reason}
    missing = " ".join(filter(None, ["Its model", agent.missing_model, "is missing from the project."]))
    reason = missing if agent.model_guid else "No model is assigned in the saved asset."
    return {**described, "verdict": "no_model", "reason": reason}


def _model(origins: Origins, root: Path, model: Model) -> dict[str, Any]:
    described: dict[str, Any] = {"path": model.path, "referenced_by": model.referenced_by}
    if signature := model.signature:
        actions = {"continuous": signature.continuous_actions, "discrete": signature.discrete_branches}
        described |= {"observations": signature.observations, "actions": actions, "memory_size": signature.memory_size}
    if problem := model.problem or " ".join(signature.problems if signature else ()):
        described["problem"] = problem
    if made := origins.of(root / model.path):
        described["trained_by"] = trained_by(origins.project, made, root / model.path)
    return described
