"""Finding out which behaviors a game has, by playing it or from its saved scenes and prefabs."""

import math
from collections import Counter, defaultdict
from statistics import fmean, median

from mlagents_mcp.base.errors import Failure, refuse_on_error
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.game import needs_graphics
from mlagents_mcp.configs.calibration import Behavior, Measured
from mlagents_mcp.game.probe import SeenBrain, has_seen_episodes
from mlagents_mcp.game.steps import behavior_of, team_of
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import setup_check
from mlagents_mcp.unity.project import find_unity_root, scan

_GAMMA = 0.99
_RARE = 0.05  # of the steps


def measured(teams: list[SeenBrain]) -> Measured:
    """Under self-play one team learns at a time, so its agents are what fills the buffer."""
    episodes = [episode for seen in teams for episode in seen.play.episodes]
    ended = [episode for episode in episodes if episode.has_ended]
    limits = [len(episode.rewards) for episode in ended if episode.timed_out]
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
        episode_length=round(fmean(len(episode.rewards) for episode in ended), 1) if ended else None,
        time_limit=round(median(limits)) if 2 * len(limits) > len(ended) else None,
        typical_return=float(f"{math.sqrt(fmean(squares or [0])):.3g}"),
        reward_is_sparse=max(sizes.values(), default=0) >= (1 - _RARE) * sizes.total(),
        largest_observation=float(f"{max(seen.play.largest_observation for seen in teams):.3g}"),
        has_only_flags=all(seen.play.has_only_flags for seen in teams),
    )


def behaviors_in_game(
    project: Project, env_path: str, progress: Progress, config_path: str | None = None
) -> list[Behavior]:
    """A config says how to start the game, and is refused if it does not fit. The Editor must be relayed."""
    changes = {"env_path": env_path} if env_path else {"env_path": None, "num_envs": 1}
    checks, _, config = setup_check.check_everything(project, config_path, changes, progress)
    brains = setup_check.check_running_build(checks, config, has_seen_episodes)
    if config_path or not brains:
        refuse_on_error(checks.findings)
    if not brains:
        fix = "Leave env_path out, to use the saved scenes."
        if brains is None:
            raise Failure("trainer_opaque", "The build cannot be asked, as the trainer is behind a wrapper.", fix)
        raise Failure("no_decisions", "No agent in the game asked for a decision.", fix)
    return [
        Behavior(
            name,
            spec.spaces.observations,
            continuous=spec.continuous_actions > 0,
            groups=any(seen.has_groups for brain, seen in brains.items() if behavior_of(brain) == name),
            self_play=len(set(map(team_of, brains))) > 1,
            needs_graphics=needs_graphics(checks.agents, name, spec.shapes),
            actions=(spec.continuous_actions, spec.discrete_branches),
            measured=measured([seen for brain, seen in brains.items() if behavior_of(brain) == name]),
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
