"""Counting episodes so that every agent has an equal share. Taking the first to end would favour short ones."""

import random
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from mlagents_mcp.metrics.estimates import FEWEST_TO_JUDGE

# An agent counts as gone after this many silent steps, or ten times the longest gap seen if that is more.
SILENT_STEPS = 1000


class Decision(NamedTuple):
    """An agent that asks for an action, with its rewards since the last one."""

    agent: int
    reward: float
    group_reward: float
    group: int


class Ending(NamedTuple):
    """An agent whose episode has ended, with its last rewards."""

    agent: int
    reward: float
    group_reward: float
    interrupted: bool


@dataclass(eq=False)
class Episode:
    """The episode of one agent, or of one group, whose rewards and length are then sums over its members."""

    group: int = 0
    members: int = 0
    playing: int = 0
    reward: float = 0.0
    group_reward: float = 0.0
    length: int = 0
    final_reward: float = 0.0  # of its last step, from which the trainer also tells who has won
    interrupted: bool = False
    began: int = 0
    ended: Hashable = None  # which reset of the game it ended in, and at which step
    result: float = 0.5  # against an opponent: 1 for a win, and 0 for a loss


@dataclass(eq=False)
class _Slot:
    """The episodes of one agent in turn. An agent that is spawned takes the slot of one that has ended."""

    order: float
    seen_at: int
    holder: Hashable
    episodes: list[Episode] = field(default_factory=list)


class Tally:
    """Collects the episodes of some agents, until each of them has played its share."""

    def __init__(self, wanted: int, seed: int, *, by_group: bool = False) -> None:
        self.wanted, self.seed, self.ended = wanted, seed, 0
        self._by_group, self._rng = by_group, random.Random(seed)
        self._slots: list[_Slot] = []
        self._slot_of: dict[Hashable, _Slot] = {}
        self._playing: dict[int, _Slot] = {}
        self._vacant: dict[_Slot, None] = {}  # in the order in which their episodes ended
        self._now = self._longest_gap = 0
        self._name = object()

    def add(self, decisions: Sequence[Decision], endings: Iterable[Ending]) -> list[Episode]:
        """Takes one step of the game, and returns the episodes that it ended."""
        self._now += 1
        finals: dict[Episode, list[Ending]] = {}
        for ending in endings:
            if slot := self._playing.pop(ending.agent, None):
                episode = self._credit(slot, ending)
                episode.playing -= 1
                finals.setdefault(episode, []).append(ending)
                if not episode.playing:
                    self._vacant[slot] = None
        over = [episode for episode in finals if not episode.playing]
        for episode in over:
            last = finals[episode]
            episode.final_reward = sum(one.reward for one in last) + last[0].group_reward
            episode.interrupted, episode.ended = all(one.interrupted for one in last), (self._name, self._now)
        self.ended += len(over)
        # Agents that we know go first, so that a new one does not take the slot of one that is just starting again.
        for decision in sorted(decisions, key=lambda one: self._holder(one) not in self._slot_of):
            if slot := self._playing.get(decision.agent):
                self._credit(slot, decision).length += 1
            else:  # as in training, a reward that comes before the first action is not counted
                self._begin(decision)
        return over

    def _credit(self, slot: _Slot, step: Decision | Ending) -> Episode:
        self._longest_gap, slot.seen_at = max(self._longest_gap, self._now - slot.seen_at), self._now
        episode = slot.episodes[-1]
        episode.reward += step.reward
        episode.group_reward += step.group_reward
        return episode

    def _holder(self, decision: Decision) -> Hashable:
        return ("group", decision.group) if self._by_group and decision.group else decision.agent

    def _begin(self, decision: Decision) -> None:
        holder = self._holder(decision)
        slot = self._slot_of.get(holder) or next(iter(self._vacant), None)
        if slot is None:
            slot = _Slot(self._rng.random(), self._now, holder)
            self._slots = sorted([*self._slots, slot], key=lambda one: one.order)  # who gets the odd ones is chance
        if not slot.episodes or slot.episodes[-1].ended:
            slot.episodes.append(Episode(decision.group, began=self._now))
        self._vacant.pop(slot, None)
        self._slot_of.pop(slot.holder, None)
        slot.holder, slot.seen_at = holder, self._now
        self._slot_of[holder] = self._playing[decision.agent] = slot
        episode = slot.episodes[-1]
        episode.members, episode.playing, episode.length = episode.members + 1, episode.playing + 1, episode.length + 1

    @property
    def longest_open(self) -> int:
        last = (slot.episodes[-1] for slot in self._slots)
        return max((one.length // one.members for one in last if not one.ended), default=0)

    def counted(self) -> list[Episode] | None:
        """Returns every slot's first episode, then every slot's second, and so on, or None until those have ended."""
        if self.ended < self.wanted:
            return None
        silent_since = self._now - max(SILENT_STEPS, 10 * self._longest_gap)
        share = self.wanted // len(self._slots)
        if any(len(slot.episodes) < share and slot.seen_at >= silent_since for slot in self._slots):
            return None
        found = []
        for turn in count():
            for slot in self._slots:
                if turn < len(slot.episodes) and slot.episodes[turn].ended:
                    found.append(slot.episodes[turn])
                elif slot.seen_at >= silent_since:
                    return None
                if len(found) == self.wanted:
                    return found
        raise AssertionError


def settle(ours: Sequence[Episode], theirs: Sequence[Episode]) -> bool:
    """Decides the games that ended in one step, and returns whether only one side's episodes did.

    Unity does not say who met whom, so the best meets the worst. An episode that ends alone is measured against zero.
    """
    sides = [
        sorted((one for one in side if not one.interrupted), key=lambda one: one.final_reward)
        for side in (ours, theirs)
    ]
    for side, rivals in (sides, sides[::-1]):
        for number, episode in enumerate(reversed(side)):
            # Where the teams differ in size, several of one side met one of the other.
            lead = episode.final_reward - (rivals[number * len(rivals) // len(side)].final_reward if rivals else 0.0)
            episode.result = 0.5 if abs(lead) < 1e-6 else float(lead > 0)
    return bool(sides[0]) != bool(sides[1])


def from_both_sides(ours: Sequence[Episode], theirs: Sequence[Episode]) -> list[Episode]:
    """Takes the results from our episodes and from theirs in turn.

    Where episodes end apart, one side's would flatter it: it may see each of its wins, and never a loss.
    """
    pairs = enumerate(zip(ours, theirs, strict=True))
    return [replace(own, result=1 - other.result) if number % 2 else own for number, (own, other) in pairs]


def clusters(episodes: Sequence[Episode]) -> list[Hashable]:
    """Says which episodes may depend on each other: a group's, and those that began and ended together.

    Episodes also end together by running out of time, or by having a fixed length, and that says nothing.
    """
    lengths_vary = len({one.ended for one in episodes}) >= FEWEST_TO_JUDGE

    def cluster(episode: Episode) -> Hashable:
        if episode.group:
            return episode.ended, "group", episode.group
        return (episode.ended, episode.began) if lengths_vary and not episode.interrupted else episode

    return list(map(cluster, episodes))
