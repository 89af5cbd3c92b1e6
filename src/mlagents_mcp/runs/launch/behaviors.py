"""Finding out which behaviors a game has, by playing it or from its saved scenes and prefabs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean, median
from typing import Any

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import check_workable, needs_graphics, spaces_of
from mlagents_mcp.checks.play.observations import check_observations
from mlagents_mcp.checks.play.plays import Plays
from mlagents_mcp.checks.play.rewards import check_rewards
from mlagents_mcp.configs.calibration import Behavior, Measured
from mlagents_mcp.configs.curriculum import measured_rewards
from mlagents_mcp.configs.teaching import Teaching, with_curriculum, with_demonstrations
from mlagents_mcp.game.parameters import first_values
from mlagents_mcp.game.probe import SeenBrain
from mlagents_mcp.game.steps import behavior_of, team_of
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import setup_check
from mlagents_mcp.runs.launch.preflight import Preflight
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.settings import behavior_settings, curricula
from mlagents_mcp.trainer.releases import is_before_1
from mlagents_mcp.unity.agent import Agent
from mlagents_mcp.unity.package import find_package
from mlagents_mcp.unity.project import find_unity_root, scan

_GAMMA = 0.99
_EXAMPLES = "ML-Agents/Examples/"
_RARE = 0.05  # of the steps


def measured(teams: list[SeenBrain]) -> Measured:
    """Under self-play one team learns at a time, so its agents are what fills the buffer."""
    episodes = [trace for seen in teams for trace in seen.plays.random.traces]
    ended = [trace for seen in teams for trace in seen.plays.random.ended]
    limits = [len(trace) for trace in ended if trace.timed_out]
    vectors = [sensor for seen in teams for sensor in seen.plays.random.sensors if len(sensor.shape) == 1]
    largest = max((abs(bound).max(initial=0) for sensor in vectors for bound in (sensor.low, sensor.high)), default=0)
    squares = []
    for episode in episodes:
        later = 0.0
        for reward in reversed(episode.rewards):
            later = reward + _GAMMA * later
            squares.append(later**2)
    sizes = Counter(f"{reward:.3g}" for episode in episodes for reward in episode.rewards)
    return Measured(
        agents=max(1, *(seen.agents for seen in teams)),
        steps_per_second=max(1, round(max(seen.decisions / max(seen.seconds, 1e-3) for seen in teams))),
        episodes=len(ended),
        episode_length=round(fmean(map(len, ended)), 1) if ended else None,
        time_limit=round(median(limits)) if 2 * len(limits) > len(ended) else None,
        typical_return=float(f"{math.sqrt(fmean(squares or [0])):.3g}"),
        reward_is_sparse=max(sizes.values(), default=0) >= (1 - _RARE) * sizes.total(),
        largest_observation=float(f"{largest:.3g}"),
        has_only_flags=all(sensor.has_only_flags for sensor in vectors),
    )


def _play(checks: Preflight, config: Document | None, parameters: Mapping[str, Any]) -> dict[str, SeenBrain]:
    brains = setup_check.check_running_build(checks, config, parameters)
    if config or not brains:
        refuse_on_error(checks.findings)
    if not brains:
        fix = "Leave env_path out, to use the saved scenes."
        if brains is None:
            raise Failure("trainer_opaque", "The build cannot be asked, as the trainer is behind a wrapper.", fix)
        raise Failure("no_decisions", "No agent in the game asked for a decision.", fix)
    return brains


def _teams(brains: Mapping[str, SeenBrain], name: str) -> list[SeenBrain]:
    return [seen for brain, seen in brains.items() if behavior_of(brain) == name]


def _about_play(
    behavior: Behavior, easy: Plays, real: Plays, config: Document | None, has_lessons: bool
) -> Iterator[Finding]:
    """A config that we write normalises, and one with demonstrations or curiosity is made for a rare reward."""
    normalizes = True
    expects_rare_reward = bool(behavior.demonstrations)
    if config:
        settings = behavior_settings(config.data, behavior.name)
        normalizes = settings["network_settings"]["normalize"]
        expects_rare_reward = bool(settings["behavioral_cloning"] or settings["reward_signals"].keys() - {"extrinsic"})
    for finding in (*check_rewards(easy), *check_observations(real, normalizes=normalizes)):
        if finding.code != "reward_sparse" or not (has_lessons or expects_rare_reward):
            yield finding
        elif has_lessons and finding.severity == "warning" and not expects_rare_reward:
            fix = "Begin with an easier value, and check that the game reads it in OnEpisodeBegin()."
            yield replace(finding, message="Random play finds no reward even in the easiest lesson.", fix=fix)


def behaviors_in_game(
    project: Project, env_path: str, progress: Progress, config_path: str | None, teaching: Teaching
) -> tuple[list[Behavior], list[Finding]]:
    """Also returns what would keep them from learning.

    A config says how to start the game, and is refused if it does not fit. The Editor must be relayed.
    """
    changes = {"env_path": env_path} if env_path else {"env_path": None, "num_envs": 1}
    checks, _, config = setup_check.check_everything(project, config_path, changes, progress)
    real = _play(checks, config, first_values(config.data) if config and not errors(checks.findings) else teaching.real)
    easy = real | _play(checks, config, teaching.easiest) if teaching.curriculum else real
    specs = {behavior_of(brain): seen.spec for brain, seen in real.items()}
    behaviors = [
        Behavior(
            name,
            spec.spaces.observations,
            continuous=spec.continuous_actions > 0,
            groups=any(seen.has_groups for seen in _teams(real, name)),
            self_play=len(set(map(team_of, real))) > 1,
            needs_graphics=needs_graphics(checks.agents, name, spec.shapes),
            actions=(spec.continuous_actions, spec.discrete_branches),
            measured=measured(_teams(real, name)),
        )
        for name, spec in specs.items()
    ]
    first = {name: _teams(easy, name)[0].plays for name in specs}
    last = {name: _teams(real, name)[0].plays for name in specs}
    if teaching.curriculum:
        rewards = {name: measured_rewards(first[name], last[name]) for name in specs}
        behaviors = with_curriculum(behaviors, teaching, rewards)
    channels_last = is_before_1(checks.versions.get("mlagents"))
    spaces = {name: {spec.spaces.as_recorded(channels_last)} for name, spec in specs.items()}
    behaviors = with_demonstrations(project, behaviors, teaching.demonstrations, spaces)
    has_lessons = bool(teaching.curriculum or (config and curricula(config.data)))
    findings = [
        replace(finding, message=f"{behavior.name}: {finding.message}") if len(behaviors) > 1 else finding
        for behavior in behaviors
        for finding in _about_play(behavior, first[behavior.name], last[behavior.name], config, has_lessons)
    ]
    return behaviors, findings


def behaviors_in_scenes(project: Project, teaching: Teaching) -> tuple[list[Behavior], list[Finding]]:
    root = find_unity_root(project.root)
    saved = scan(root).agents if root else []
    agents = [agent for agent in saved if agent.behavior_name]
    # Unity's examples are often left in a project.
    own = [agent for agent in agents if _EXAMPLES not in agent.asset or agent.behavior_name == teaching.behavior]
    findings = [*_about_names(own or agents, [agent for agent in saved if not agent.behavior_name])]
    agents = own or agents
    if not agents:
        message = f"No saved scene or prefab in or near {project.root} has an agent with a Behavior Name."
        raise Failure("behavior_not_found", message, "Save the scene in Unity, or give a build as env_path.")
    # A project holds many games, so only agents that are saved together can be each other's opponents. One that is
    # set to Heuristic Only or Inference Only never meets the trainer.
    teams: dict[str, set[int]] = defaultdict(set)
    for agent in agents:
        if agent.behavior_type == "default" or "type" in agent.left_to_code:
            teams[agent.asset].add(agent.team_id)
    behaviors = [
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
    package = find_package(root) if root else None
    spaces = spaces_of(agents, channels_last=bool(package and package.channels_first is False))
    behaviors = with_demonstrations(project, with_curriculum(behaviors, teaching, {}), teaching.demonstrations, spaces)
    return behaviors, [*findings, *check_workable(agents)]


def _about_names(agents: list[Agent], unnamed: list[Agent]) -> Iterator[Finding]:
    fix = "Give create_config an env_path, so that it takes the names from the running game."
    if unnamed:
        message = "An agent is saved with an empty Behavior Name, and got no section."
        yield Finding(
            "behavior_mismatch", "warning", message, f"In {unnamed[0].asset}.", f"Name it in Unity. Or: {fix}"
        )
    if renamed := [agent for agent in agents if agent.name_setter]:
        message = f"{renamed[0].name_setter} sets the behavior name in code, so the saved names may not be the game's."
        yield Finding("behavior_mismatch", "warning", message, f"In {renamed[0].asset}.", fix)
