"""Finding out which behaviors a game has, from its build or from its saved scenes and prefabs."""

from collections import defaultdict

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import needs_graphics
from mlagents_mcp.configs.template import Behavior
from mlagents_mcp.game.steps import behavior_of, team_of
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import setup_check
from mlagents_mcp.unity.project import find_unity_root, scan


def behaviors_in_build(
    project: Project, env_path: str, progress: Progress, config_path: str | None = None
) -> list[Behavior]:
    """A config says how to start the build, and is refused if it does not fit."""
    checks, _, config = setup_check.check_everything(project, config_path, {"env_path": env_path}, progress)
    brains = setup_check.check_running_build(checks, config)
    if config_path or not brains:
        refuse_on_error(checks.findings)
    if not brains:
        fix = "Leave env_path out, to use the saved scenes."
        if brains is None:
            raise Failure("trainer_opaque", "The build cannot be asked, as the trainer is behind a wrapper.", fix)
        raise Failure("no_decisions", "No agent in the build asked for a decision.", fix)
    return [
        Behavior(
            name,
            spec.spaces.observations,
            continuous=spec.continuous_actions > 0,
            groups=any(seen.has_groups for brain, seen in brains.items() if behavior_of(brain) == name),
            self_play=len(set(map(team_of, brains))) > 1,
            needs_graphics=needs_graphics(checks.agents, name, spec.shapes),
        )
        for name, spec in {behavior_of(brain): seen.spec for brain, seen in brains.items()}.items()
    ]


def behaviors_in_scenes(project: Project) -> list[Behavior]:
    root = find_unity_root(project.root)
    agents = scan(root).agents if root else []
    if not agents:
        message = f"No saved scene or prefab in or near {project.root} has an agent."
        raise Failure("behavior_not_found", message, "Save the scene in Unity, or give a build as env_path.")
    # A project holds many games, so only agents that are saved together can be each other's opponents. One that is
    # set to Heuristic Only or Inference Only never meets the trainer.
    teams: dict[str, set[int]] = defaultdict(set)
    for agent in agents:
        if agent.behavior_type == "default" or "type" in agent.left_to_code:
            teams[agent.asset].add(agent.team_id)
    return [
        Behavior(
            name,
            [observation.shape for observation in first.observations if observation.shape],
            continuous=first.continuous_actions > 0,
            groups=False,
            self_play=any(len(teams[agent.asset]) > 1 for agent in agents if agent.behavior_name == name),
            needs_graphics=first.uses_camera,
        )
        for name, first in sorted({agent.behavior_name: agent for agent in agents}.items())
    ]
