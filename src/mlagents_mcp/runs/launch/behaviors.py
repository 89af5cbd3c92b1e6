"""Finding out which behaviors a game has, from its build or from its saved scenes and prefabs."""

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.configs.template import Behavior
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import setup_check
from mlagents_mcp.unity.project import find_unity_root, scan


def behaviors_in_build(
    project: Project, env_path: str, progress: Progress, config_path: str | None = None
) -> list[Behavior]:
    """A config says how to start the build, and is refused if it does not fit."""
    checks, _, config = setup_check.check_everything(project, config_path, {"env_path": env_path}, progress)
    seen = setup_check.probe_build(checks, config)
    if config_path or not seen:
        refuse_on_error(checks.findings)
    if not seen:
        fix = "Leave env_path out, to use the saved scenes."
        if seen is None:
            raise Failure("trainer_opaque", "The build cannot be asked, as the trainer is behind a wrapper.", fix)
        raise Failure("no_decisions", "No agent in the build asked for a decision.", fix)
    channels_last = (checks.versions.get("mlagents") or "").startswith("0.")
    return [
        Behavior(
            name,
            [(one[2], *one[:2]) if channels_last and len(one) == 3 else tuple(one) for one in first["observations"]],
            continuous=first["continuous_actions"] > 0,
            groups=any(one["groups"] for one in seen if one["name"] == name),
            self_play=len({one["team"] for one in seen}) > 1,
        )
        for name, first in {one["name"]: one for one in seen}.items()
    ]


def behaviors_in_scenes(project: Project) -> list[Behavior]:
    root = find_unity_root(project.root)
    agents = scan(root).agents if root else []
    if not agents:
        message = f"No saved scene or prefab in or near {project.root} has an agent."
        raise Failure("behavior_not_found", message, "Save the scene in Unity, or give a build as env_path.")
    # A project holds many games, so only agents that are saved together can be each other's opponents.
    teams = {asset: {one.team_id for one in agents if one.asset == asset} for asset in {one.asset for one in agents}}
    return [
        Behavior(
            name,
            [one.shape for one in first.observations if one.shape],
            continuous=first.continuous_actions > 0,
            groups=False,
            self_play=any(len(teams[one.asset]) > 1 for one in agents if one.behavior_name == name),
        )
        for name, first in sorted({one.behavior_name: one for one in agents}.items())
    ]
