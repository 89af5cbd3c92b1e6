"""One start of the game, in which models take turns."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from mlagents_mcp.evaluation.episodes import Episode, Slot, Tally
from mlagents_mcp.evaluation.inference import Baseline, Policy
from mlagents_mcp.evaluation.lineups import Lineup
from mlagents_mcp.evaluation.matches import Listener
from mlagents_mcp.evaluation.shares import Shares, pair_rivals
from mlagents_mcp.game.player import Player
from mlagents_mcp.game.recorder import Recorder
from mlagents_mcp.game.steps import Actions, Frame, Steps, idle_actions


class Turn(NamedTuple):
    """Some episodes that one lineup is to play in one launch."""

    lineup: Lineup
    episodes: int
    seed: int
    rounds: int
    listener: Listener | None = None


class Launch:
    """A running game. It is never reset, since many games take no notice of that."""

    def __init__(self, player: Player, first: Frame, *, counts_from_start: bool) -> None:
        self.player = player
        self.tally = Tally()
        self.has_been_played = False
        self._frame = first
        self._counts_from_start = counts_from_start
        self.tally.add(first)

    def step(self, act: Callable[[str, Steps], Actions]) -> list[tuple[Slot, Episode]]:
        actions = {brain: act(brain, steps) for brain, steps in self._frame.steps.items()}
        self._frame = self.player.step({brain: own for brain, own in actions.items() if own[0]})
        return self.tally.add(self._frame)

    def play(
        self, turn: Turn, policies: Mapping[str, Policy | Baseline], warm_up_steps: int, watch: Callable[[int], None]
    ) -> tuple[list[Episode], list[Episode]]:
        """Returns the lineup's episodes and its rivals'. `watch` is told at each step how many have ended."""
        lineup = turn.lineup
        listener = turn.listener
        recorders: dict[str, Recorder] = {}

        def act(brain: str, steps: Steps) -> Actions:
            actions = policies[brain].act(steps) if brain in policies else idle_actions(steps)
            if brain in recorders:
                for agent, trace in recorders[brain].add(steps, actions).items():
                    self.tally.member(agent).trace = trace
            return actions

        while self.tally.now < warm_up_steps and not self.player.specs.keys() >= {*lineup.models, *lineup.idle}:
            watch(0)
            self.step(act)
        since = 0 if self._counts_from_start and self.tally.now == 1 else self.tally.now
        ours, theirs = (
            Shares(self.tally, brains, turn.episodes, turn.seed, since=since, rounds=turn.rounds)
            for brains in (lineup.counted, lineup.rivals)
        )
        if listener:
            while lineup.brain not in self.player.specs:
                watch(0)
                self.step(act)
            recorders[lineup.brain] = Recorder(self.player.specs[lineup.brain], self.tally.agents if since else ())
        began = time.monotonic()
        counted = rivals = None
        while True:
            watch(min(ours.ended, turn.episodes - 1))
            ended = self.step(act)
            pair_rivals(ours.add(ended), theirs.add(ended))
            rivals = theirs.counted() if lineup.rivals and not listener else []
            counted = counted or (None if rivals is None else ours.counted())
            if (
                listener.is_over(recorders[lineup.brain], time.monotonic() - began, bool(counted))
                if listener
                else counted
            ):
                break
        if listener:
            if last := self._frame.steps.get(lineup.brain):
                recorders[lineup.brain].end_episodes(last)
            listener.recording = recorders[lineup.brain].finish()
            counted = counted or ours.whole_rounds()
            listener.favours_short_episodes = not counted
            counted = counted or ours.first_episodes()
        assert counted is not None and rivals is not None
        for episode in counted:
            episode.is_first_in_launch = not self.has_been_played
        self.has_been_played = True
        return counted, rivals
