"""Playing the game at random for a moment, to learn its behaviors and what they earn."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.game.player import CONNECT_SECONDS, Player, PlayerSettings, open_player
from mlagents_mcp.game.random_play import RandomPlay
from mlagents_mcp.game.steps import BehaviorSpec, random_actions
from mlagents_mcp.host import machine
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.locate import Trainer

# Agents that decide in turns, or spawn late, take a while to show up.
_STEPS = 3000
_SECONDS = 8.0


@dataclass
class SeenBrain:
    """One behavior in one team, as the running game has shown it."""

    spec: BehaviorSpec
    agents: int = 0  # the most that played at once
    has_groups: bool = False
    decisions: int = 0
    has_ended_an_episode: bool = False
    seconds: float = 0.0  # in which it made those decisions
    play: RandomPlay = field(default_factory=RandomPlay)


@dataclass
class Probe:
    """What a build has shown. It may have failed after showing some of it."""

    brains: dict[str, SeenBrain] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


IsOver = Callable[[Probe, int, float], bool]


def has_seen_behaviors(_: Probe, steps: int, seconds: float) -> bool:
    return steps >= _STEPS or seconds > _SECONDS


def has_seen_episodes(probe: Probe, steps: int, seconds: float) -> bool:
    """Gives a slow game longer, since the end of an episode tells how far its agents must look ahead."""
    have_ended = all(seen.has_ended_an_episode for seen in probe.brains.values())
    return steps >= _STEPS or seconds > (_SECONDS if have_ended else 2 * _SECONDS)


def probe_build(
    project: Project,
    trainer: Trainer,
    game: GameSettings,
    progress: Progress,
    connect_seconds: int | None = None,
    is_over: IsOver = has_seen_behaviors,
) -> Probe:
    """`is_over` is asked after each step, with the steps and the seconds so far."""
    # It is started as it would be for training, since a game with cameras may need graphics.
    game = replace(game, no_graphics=game.no_graphics or not machine.has_display())
    settings = PlayerSettings(game, connect_seconds=connect_seconds or CONNECT_SECONDS)
    probe = Probe()
    progress.report("Playing the game at random, to look at its agents")
    with open_player(project, trainer, settings, progress) as player:
        try:
            _watch(player, probe, progress, is_over)
            probe.findings = player.findings()
        except Failure as failure:
            probe.findings = failure.findings
        probe.versions = player.versions
    probe.brains = dict(sorted(probe.brains.items()))
    return probe


def _watch(player: Player, probe: Probe, progress: Progress, is_over: IsOver) -> None:
    rng = np.random.default_rng(0)
    playing: dict[str, set[int]] = {}
    frame = player.start(0, progress)
    began = time.monotonic()
    for step in count(1):
        for brain, steps in frame.steps.items():
            agents = playing.setdefault(brain, set())
            agents.difference_update(ending.agent for ending in steps.ending)
            agents.update(decision.agent for decision in steps.deciding)
            seen = probe.brains.setdefault(brain, SeenBrain(steps.spec))
            seen.agents = max(seen.agents, len(agents))
            seen.has_groups |= any(decision.group for decision in steps.deciding)
            seen.decisions += len(steps.deciding)
            seen.has_ended_an_episode |= bool(steps.ending)
            seen.seconds = time.monotonic() - began
            seen.play.add(steps)
        if is_over(probe, step, time.monotonic() - began):
            return
        asking = {brain: steps for brain, steps in frame.steps.items() if steps.deciding}
        frame = player.step({brain: random_actions(steps, rng) for brain, steps in asking.items()})
