"""The tool that builds the training scene."""

import math

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.game.build import Builder
from mlagents_mcp.game.builds import Target, check_stale, named
from mlagents_mcp.models.request import WaitTimeout
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import tool
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.unity.scenes import scenes_with_agents


class BuildGame(Arguments):
    """The arguments of build_game."""

    scene: Text | None = Field(default=None, description="Its name or path. Default: the one with the agents.")
    target: Target | None = Field(default=None, description="Default: this machine's system. Slurm needs linux.")
    wait_timeout: WaitTimeout = None


class Built(Reply, total=False):
    """The reply of build_game."""

    env_path: str
    scene: str
    target: Target
    reused: bool
    timed_out: bool
    scenes: list[str]


@tool("adds", waits="wait_timeout")
def build_game(project: Project, args: BuildGame, progress: Progress) -> Built:
    """Build the saved training scene with Unity, for faster training in several copies. It works on a copy of the
    project, so the user's Editor can stay open, and builds only if something has changed. Give its env_path to
    force_training. improve_model builds by itself.
    """
    builder = Builder(project)
    request = builder.request(args.scene, args.target)
    reply: Built = {"scene": request.scene, "target": request.target}
    result = builder.build(request, math.inf if args.wait_timeout is None else args.wait_timeout, progress)
    if not (result and result.env_path):
        lasts = "It goes on" if builder.outlives_caller else "It goes on while this client is open"
        return {**reply, "timed_out": True, "note": f"{builder.message}. {lasts}, and the same call joins it."}
    findings = list(check_stale(project, GameSettings(result.env_path)))  # a script may have been saved meanwhile
    with_agents = scenes_with_agents(request.unity_root)
    if with_agents and request.scene not in with_agents:
        fix = f"Unless it spawns or loads them by itself, build one of these: {named(with_agents)}."
        findings.append(
            Finding("agent_misconfigured", "warning", "No agent that trains is saved in that scene.", "", fix)
        )
    note = "It has the project as it is saved, and no change that is still unsaved in the Editor."
    return {**reply, "env_path": result.env_path, "reused": result.reused, "findings": findings, "note": note}
