"""Findings from comparing the config with the game, as its saved assets or a probe of the build show it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.checks.causes.fixes import EMPTY_SENSOR_FIX
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.config.settings import behavior_names, demo_paths
from mlagents_mcp.unity.agent import Agent, as_played
from mlagents_mcp.unity.demonstration import demo_files, read_demonstration

_DEMOS_READ = 20
_DRAWS_NOTHING = re.compile("grid|onehot|match3|board", re.IGNORECASE)
_NOT_ABOUT_SIZES = {"decisions", "model", "name", "type", "unread_agent"}
_TYPE_NAMES = {"inference": "Inference Only", "heuristic": "Heuristic Only"}


class Spaces(NamedTuple):
    """The shapes of a behavior's observations and actions."""

    observations: tuple[tuple[int, ...], ...]
    continuous_actions: int
    discrete_branches: tuple[int, ...]

    def as_recorded(self, channels_last: bool) -> "Spaces":
        """Unity packages before 3.0 give the trainer, and record, images with their channels last."""
        shapes = ((*shape[1:], shape[0]) if channels_last and len(shape) == 3 else shape for shape in self.observations)
        return self._replace(observations=tuple(shapes))

    def __str__(self) -> str:
        shapes = [list(shape) for shape in self.observations]
        return (
            f"observations {shapes}, {self.continuous_actions} continuous actions, "
            f"branches {list(self.discrete_branches)}"
        )


def spaces_of(agents: Iterable[Agent], *, channels_last: bool = False) -> dict[str, set[Spaces]]:
    """The spaces of each behavior. A behavior is left out if a script decides any of its agents' sizes."""
    found: dict[str, set[Spaces]] = {}
    unknown = set()
    for agent in agents:
        shapes = tuple(observation.shape for observation in agent.observations if observation.shape)
        if len(shapes) < len(agent.observations) or agent.left_to_code - _NOT_ABOUT_SIZES:
            unknown.add(agent.behavior_name)
        found.setdefault(agent.behavior_name, set()).add(
            Spaces(shapes, agent.continuous_actions, agent.discrete_branches).as_recorded(channels_last)
        )
    return {name: spaces for name, spaces in found.items() if name not in unknown}


def check_behavior_names(config: dict[Any, Any], in_game: set[str], *, certain: bool) -> Iterator[Finding]:
    named = behavior_names(config)
    if not in_game:
        return
    where = "the build" if certain else "the saved scenes and prefabs"
    evidence = f"The config has {', '.join(named) or 'none'}; {where}: {', '.join(sorted(in_game)[:12])}."
    fix = "The key under `behaviors:` must equal Behavior Parameters > Behavior Name, letter for letter."
    unnamed = sorted(in_game - set(named)) if config.get("default_settings") is None else []
    absent = [name for name in named if name not in in_game]
    # A project holds the agents of all its scenes, and only one scene is trained.
    if unnamed and certain:
        message = f"The game has {', '.join(unnamed)}, which the config does not name, so the trainer would fail."
        yield Finding("behavior_mismatch", "error", message, evidence, did_you_mean(unnamed[0], named) + fix)
    elif absent:
        message = f"The config names {', '.join(absent[:8])}, which no agent has, so those settings would not be used."
        yield Finding("behavior_mismatch", "warning", message, evidence, did_you_mean(absent[0], in_game) + fix)


def check_behavior_types(agents: Sequence[Agent]) -> Iterator[Finding]:
    """An agent whose Behavior Type is not Default never talks to the trainer."""
    for name in sorted({agent.behavior_name for agent in agents}):
        own = [agent for agent in agents if agent.behavior_name == name]
        played = as_played(own)
        idle = [agent for agent in played if agent.behavior_type != "default" and "type" not in agent.left_to_code]
        if idle:
            types = " or ".join(sorted({_TYPE_NAMES[agent.behavior_type] for agent in idle}))
            none_trains = len(idle) == len(played)
            yield Finding(
                "will_not_train",
                "warning" if none_trains else "info",
                f"{'The' if none_trains else 'Some'} saved agents of {name} are set to {types}, and will not train.",
                f"In {', '.join(sorted({agent.asset for agent in idle})[:4])}.",
                "To train them, set Behavior Parameters > Behavior Type to Default, save, and make any build again.",
            )


def check_workable(agents: Sequence[Agent]) -> Iterator[Finding]:
    """Finds the saved agents for which the trainer cannot build a network."""
    trained = [agent for agent in agents if agent.active and agent.behavior_type == "default"]
    for asset in dict.fromkeys(agent.asset for agent in trained):
        named = (agent for agent in trained if agent.asset == asset and "name" not in agent.left_to_code)
        for name, spaces in spaces_of(named).items():
            if len(spaces) > 1:
                message = f"Agents named {name} differ in their observations or actions, so they cannot train together."
                evidence = f"{asset} has {'; and '.join(map(str, sorted(spaces)[:3]))}."
                fix = "Make them the same, or give the odd one its own Behavior Name."
                yield Finding("agent_misconfigured", "warning", message, evidence, fix)
    for agent in trained:
        for seen in agent.observations:
            if seen.shape and len(seen.shape) > 1 and 0 in seen.shape:
                message = f"The sensor {seen.name} of {agent.behavior_name} has a size of zero."
                evidence = f"Its shape is {list(seen.shape)} in {agent.asset}."
                yield Finding("agent_misconfigured", "warning", message, evidence, EMPTY_SENSOR_FIX)


def needs_graphics(agents: Sequence[Agent], behavior: str | None, sensors: Mapping[str, Sequence[int]]) -> bool:
    """Goes by the behavior's saved agents, or else by its sensors. A grid or a board draws nothing."""
    if saved := [agent for agent in agents if agent.behavior_name == behavior]:
        if any(agent.uses_camera for agent in saved):
            return True
        if not any(observation.kind == "custom" for agent in saved for observation in agent.observations):
            return False
    return any(len(shape) == 3 and not _DRAWS_NOTHING.search(name) for name, shape in sensors.items())


def check_scrambled_images(package: str | None, uncompressed: Mapping[str, Sequence[int]]) -> Iterator[Finding]:
    """These packages declare an image with its channels first, and send it with its channels last."""
    images = sorted(name for name, shape in uncompressed.items() if len(shape) == 3 and shape[0] > 1)
    if images and package and re.match(r"3\.|4\.0\.0\b", package):
        yield Finding(
            "version_mismatch",
            "warning",
            "This Unity package scrambles uncompressed images for the trainer, but not for a model in the game. So a "
            "model will play much worse in the game than in training and in evaluations.",
            f"com.unity.ml-agents {package} sends {', '.join(images[:4])} without compression.",
            "Set the sensor's Compression Type to PNG, or update the package to a release after 4.0.0. Then make any "
            "build again, and train anew.",
        )


def check_saved_images(package: str | None, agents: Sequence[Agent]) -> Iterator[Finding]:
    observations = (observation for agent in agents for observation in agent.observations)
    return check_scrambled_images(
        package, {seen.name: seen.shape or () for seen in observations if seen.is_uncompressed}
    )


def check_cameras(with_cameras: Sequence[str], game: GameSettings, has_display: bool) -> Iterator[Finding]:
    if with_cameras and game.env_path and (game.no_graphics or not has_display):
        yield Finding(
            "blind_cameras",
            "warning",
            "Camera observations will be blank, and the agent will train on nothing.",
            f"{with_cameras[0]} has a camera sensor, "
            f"and {'no_graphics is set' if game.no_graphics else 'there is no display'}.",
            "Leave no_graphics off. On a server, set MLAGENTS_LEARN to `xvfb-run -a mlagents-learn`.",
        )


def check_demonstrations(
    root: Path, config: dict[Any, Any], spaces: Mapping[str, set[Spaces]], *, certain: bool
) -> Iterator[Finding]:
    severity: Severity = "error" if certain else "warning"
    for name in behavior_names(config):
        for given in demo_paths(config, name):
            try:
                recordings = {path: read_demonstration(path) for path in demo_files(root / given)[:_DEMOS_READ]}
            except Failure as failure:
                # The trainer reads only those of behaviors that the game has, and one config may serve many scenes.
                sure: Severity = "error" if len(behavior_names(config)) == 1 or name in spaces else "warning"
                yield Finding("demo_invalid", sure, failure.message, f"demo_path of {name} is {given}.", failure.fix)
                continue
            for path, demo in recordings.items():
                recorded = Spaces(demo.observations, demo.continuous_actions, demo.discrete_branches)
                if name in spaces and recorded not in spaces[name]:
                    message = f"{path.name} was recorded with other observations or actions than {name} has."
                    evidence = f"The recording has {recorded}; the agent has {min(spaces[name])}."
                    yield Finding(
                        "demo_invalid", severity, message, evidence, "Record it again with the agent as it is now."
                    )
                    break
