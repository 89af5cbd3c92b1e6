"""The tool that writes a first config for a game."""

from dataclasses import asdict
from typing import Any

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.configs import editing as configs
from mlagents_mcp.configs.calibration import TrainerType
from mlagents_mcp.configs.template import USUAL_STEPS, config_text
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.behaviors import behaviors_in_build, behaviors_in_scenes
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import tool
from mlagents_mcp.trainer.config import values

_FROM_SCENES = (
    "Saved scenes do not show groups, or teams that a script assigns. If the agents use SimpleMultiAgentGroup, set "
    "trainer_type to poca. With env_path, the build is played for a moment, and the settings go by what it shows."
)


class CreateConfig(Arguments):
    """The arguments of create_config."""

    save_as: Text = Field(description="A new file, under the config folder.")
    env_path: Text | None = Field(default=None, description="The build to ask. Default: the saved scenes.")
    behavior_name: str | None = Field(default=None, description="Default: all.")
    trainer_type: TrainerType | None = Field(default=None, description="Default: poca for groups, else ppo.")
    max_steps: int = Field(default=USUAL_STEPS, ge=1000, description="The other settings are sized to it.")


class CreatedConfig(Reply, total=False):
    """The reply of create_config."""

    config_path: str
    config: dict[str, Any]
    measured: dict[str, dict[str, Any]]
    launch: dict[str, Any]


@tool("adds", idempotent=False, whole=("config",))
def create_config(project: Project, args: CreateConfig, progress: Progress) -> CreatedConfig:
    """Write a commented first config from a moment of random play, when there is none. Give its `launch` to
    force_training. To change a config, use update_config.
    """
    target = configs.unused_file(project, args.save_as)
    found = behaviors_in_build(project, args.env_path, progress) if args.env_path else behaviors_in_scenes(project)
    names = [behavior.name for behavior in found]
    chosen = [behavior for behavior in found if args.behavior_name in (None, "", behavior.name)]
    if not chosen:
        fix = f"{did_you_mean(args.behavior_name or '', names)}It has: {', '.join(names[:20])}."
        raise Failure("behavior_not_found", f"The game has no behavior {args.behavior_name!r}.", fix)
    made = configs.create(target, config_text(chosen, args.trainer_type, args.max_steps))
    data = values.for_json(made.document.data)
    reply: CreatedConfig = {"config_path": str(target), "config": data, "findings": made.findings}
    reply["measured"] = {behavior.name: asdict(behavior.measured) for behavior in chosen if behavior.measured}
    reply["launch"] = {"config_path": project.shorten(target), "learner": "improved"}
    if args.env_path:
        reply["launch"] |= {"env_path": args.env_path, "no_graphics": not any(seen.needs_graphics for seen in found)}
    if not args.env_path:
        reply["note"] = _FROM_SCENES
    elif len(chosen) < len(found):
        reply["note"] = f"The build has {', '.join(names)}, and the trainer needs settings for each of them."
    return reply
