"""Playing the game at random for a moment, to learn its behaviors and what they earn."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.play.plays import Plays
from mlagents_mcp.checks.play.rewards import has_told_enough
from mlagents_mcp.game.player import CONNECT_SECONDS, Player, PlayerSettings, open_player
from mlagents_mcp.game.recorder import Recorder
from mlagents_mcp.game.steps import BehaviorSpec, Frame, idle_actions, random_actions
from mlagents_mcp.host import machine
from mlagents_mcp.metrics.recording import Recording
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.locate import Trainer

# Agents that decide in turns, or spawn late, take a while to show up.
_STEPS = 3000
_SECONDS = 8.0
_LOOK_STEPS = 20
_IDLE_SECONDS = 4.0
_IDLE_EPISODES = 10


@dataclass
class SeenBrain:
    """One behavior in one team, as the running game has shown it."""

    spec: BehaviorSpec
    recorder: Recorder  # of random play
    agents: int = 0  # the most that played at once
    has_groups: bool = False
    decisions: int = 0
    has_ended_an_episode: bool = False
    seconds: float = 0.0  # in which it made those decisions
    idle: Recording = field(default_factory=Recording)

    @cached_property
    def plays(self) -> Plays:
        """Ask only once the probe is over."""
        return Plays(self.recorder.finish(), self.idle)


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
    """Gives a game longer while it has not shown how its episodes end, or a reward that tells them apart."""
    if steps < _STEPS and seconds <= _SECONDS:
        return False
    if steps >= 2 * _STEPS or seconds > 2 * _SECONDS:
        return True
    return steps % _LOOK_STEPS == 0 and all(has_told_enough(seen.recorder.traces) for seen in probe.brains.values())


def probe_build(
    project: Project,
    trainer: Trainer,
    game: GameSettings,
    progress: Progress,
    connect_seconds: int | None = None,
    is_over: IsOver = has_seen_behaviors,
    *,
    parameters: Mapping[str, Any] | None = None,
    also_idle: bool = False,
) -> Probe:
    """`is_over` is asked after each step of random play, with the steps and the seconds so far."""
    # It is started as it would be for training, since a game with cameras may need graphics.
    game = replace(game, no_graphics=game.no_graphics or not machine.has_display())
    settings = PlayerSettings(game, parameters=parameters or {}, connect_seconds=connect_seconds or CONNECT_SECONDS)
    probe = Probe()
    progress.report("Playing the game at random, to look at its agents")
    with open_player(project, trainer, settings, progress) as player:
        try:
            frame, playing = _play_at_random(player, probe, progress, is_over, bool(parameters))
            if also_idle and any(seen.has_ended_an_episode for seen in probe.brains.values()):
                _play_idle(player, probe, frame, playing)
            probe.findings = player.findings()
        except Failure as failure:
            probe.findings = failure.findings
        probe.versions = player.versions
    probe.brains = dict(sorted(probe.brains.items()))
    return probe


def _play_at_random(
    player: Player, probe: Probe, progress: Progress, is_over: IsOver, has_parameters: bool
) -> tuple[Frame, dict[str, set[int]]]:
    """Returns the step that is to be answered next, and the agents that are in an episode."""
    rng = np.random.default_rng(0)
    playing: dict[str, set[int]] = {}
    frame = player.start(0, progress)
    began = time.monotonic()
    for step in count(1):
        actions = {brain: random_actions(steps, rng) for brain, steps in frame.steps.items()}
        for brain, steps in frame.steps.items():
            agents = playing.setdefault(brain, set())
            agents.difference_update(ending.agent for ending in steps.ending)
            agents.update(decision.agent for decision in steps.deciding)
            if brain not in probe.brains:
                # A parameter that a script takes by callback arrives only after the first episodes have begun.
                under_way = agents if has_parameters or not player.starts_afresh else ()
                probe.brains[brain] = SeenBrain(steps.spec, Recorder(steps.spec, under_way))
            seen = probe.brains[brain]
            seen.agents = max(seen.agents, len(agents))
            seen.has_groups |= any(decision.group for decision in steps.deciding)
            seen.decisions += len(steps.deciding)
            seen.has_ended_an_episode |= bool(steps.ending)
            seen.seconds = time.monotonic() - began
            seen.recorder.add(steps, actions[brain])
        frame = player.step({brain: own for brain, own in actions.items() if own[0]})
        if is_over(probe, step, time.monotonic() - began):
            break
    return frame, playing


def _play_idle(player: Player, probe: Probe, frame: Frame, playing: Mapping[str, set[int]]) -> None:
    recorders = {brain: Recorder(seen.spec, playing[brain]) for brain, seen in probe.brains.items()}
    deadline = time.monotonic() + _IDLE_SECONDS
    for _ in range(_STEPS):
        if time.monotonic() >= deadline or all(recorder.ended >= _IDLE_EPISODES for recorder in recorders.values()):
            break
        actions = {brain: idle_actions(steps) for brain, steps in frame.steps.items()}
        for brain in actions.keys() & recorders.keys():
            recorders[brain].add(frame.steps[brain], actions[brain])
        frame = player.step({brain: own for brain, own in actions.items() if own[0]})
    for brain, recorder in recorders.items():
        probe.brains[brain].idle = recorder.finish()
