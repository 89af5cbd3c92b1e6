"""The tool that writes a first config for a game."""

import math
from dataclasses import asdict
from typing import Any

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.configs import editing as configs
from mlagents_mcp.configs.calibration import Behavior, TrainerType
from mlagents_mcp.configs.curriculum import CurriculumArgument
from mlagents_mcp.configs.teaching import DemonstrationsArgument, Teaching
from mlagents_mcp.configs.template import USUAL_STEPS, config_text
from mlagents_mcp.game.builds import check_stale
from mlagents_mcp.game.editor import NotYet, connected
from mlagents_mcp.game.relay import RelaySettings
from mlagents_mcp.models.request import WaitTimeout
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.behaviors import behaviors_in_game, behaviors_in_scenes
from mlagents_mcp.tools.replies import Reply, not_yet
from mlagents_mcp.tools.tool import tool
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.config import values

_FROM_SCENES = (
    "Saved scenes do not show groups, or teams that a script assigns. If the agents use SimpleMultiAgentGroup, set "
    "trainer_type to poca. With env_path, the game is played for a moment, and the settings go by what it shows."
)


class CreateConfig(Arguments):
    """The arguments of create_config."""

    save_as: Text = Field(description="A new file, under the config folder.")
    env_path: Text | None = Field(default=None, description='A build, or "" for the Editor. Default: the saved scenes.')
    behavior_name: str | None = Field(default=None, description="Default: all.")
    trainer_type: TrainerType | None = Field(default=None, description="Default: poca for groups, else ppo.")
    max_steps: int = Field(default=USUAL_STEPS, ge=1000, description="The other settings are sized to it.")
    curriculum: CurriculumArgument = None
    demonstrations: DemonstrationsArgument = None
    wait_timeout: WaitTimeout = None


class CreatedConfig(Reply, total=False):
    """The reply of create_config."""

    config_path: str
    config: dict[str, Any]
    measured: dict[str, dict[str, Any]]
    launch: dict[str, Any]
    next_step: str
    timed_out: bool
    waiting_for_unity: bool


@tool("adds", idempotent=False, whole=("config",), waits="wait_timeout")
def create_config(project: Project, args: CreateConfig, progress: Progress) -> CreatedConfig:
    """Write a commented first config from a moment of random play, when there is none. Give its `launch` to
    force_training. For a reward that is too rare, add curriculum or demonstrations. To change a config, use
    update_config.
    """
    target = configs.unused_file(project, args.save_as)
    try:
        found, about_play = _behaviors(project, args, progress)
    except NotYet as waiting:
        return {**not_yet(waiting)}
    names = [behavior.name for behavior in found]
    chosen = [behavior for behavior in found if args.behavior_name in (None, "", behavior.name)]
    if not chosen:
        fix = f"{did_you_mean(args.behavior_name or '', names)}It has: {', '.join(names[:20])}."
        raise Failure("behavior_not_found", f"The game has no behavior {args.behavior_name!r}.", fix)
    made = configs.create(project, target, config_text(chosen, args.trainer_type, args.max_steps))
    data = values.for_json(made.document.data)
    reply: CreatedConfig = {"config_path": str(target), "config": data}
    reply["findings"] = worst_first([*made.findings, *about_play, *check_stale(project, GameSettings(args.env_path))])
    reply["measured"] = {behavior.name: asdict(behavior.measured) for behavior in chosen if behavior.measured}
    reply["launch"] = {"config_path": project.shorten(target), "learner": "improved"}
    if args.env_path:
        reply["launch"] |= {"env_path": args.env_path, "no_graphics": not any(seen.needs_graphics for seen in found)}
    if args.env_path is None:
        reply["note"] = _FROM_SCENES
    elif len(chosen) < len(found):
        reply["note"] = f"The game has {', '.join(names)}, and the trainer needs settings for each of them."
    return reply


def _behaviors(project: Project, args: CreateConfig, progress: Progress) -> tuple[list[Behavior], list[Finding]]:
    teaching = Teaching(args.curriculum, args.demonstrations, args.behavior_name)
    if args.env_path is None:
        return behaviors_in_scenes(project, teaching)
    if args.env_path:
        return behaviors_in_game(project, args.env_path, progress, None, teaching)
    seconds = math.inf if args.wait_timeout is None else args.wait_timeout
    settings = RelaySettings.for_config({"environment_parameters": teaching.easiest}, GameSettings())
    with connected(project, settings, seconds, progress) as relayed:
        return behaviors_in_game(relayed, "", progress, None, teaching)
