"""Choosing the episodes that count. Taking the first to end would favour short ones."""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import count

from mlagents_mcp.evaluation.episodes import Episode, Slot, Tally


class Shares:
    """Collects episodes of some brains that begin from now on, until each agent has played an equal share."""

    def __init__(
        self, tally: Tally, brains: Collection[str], wanted: int, seed: int, *, since: int, rounds: int = 1
    ) -> None:
        self.ended = 0
        self._tally = tally
        self._brains = brains
        self._wanted = wanted
        self._since = since
        self._per_round = math.ceil(wanted / rounds)
        self._episodes: dict[Slot, list[Episode]] = defaultdict(list)
        rng = random.Random(seed)
        self._order: dict[Slot, float] = defaultdict(rng.random)  # who gets the odd ones is chance

    def add(self, ended: Iterable[tuple[Slot, Episode]]) -> list[Episode]:
        """Returns those that are of our brains."""
        ours = [(slot, episode) for slot, episode in ended if not slot.brains.isdisjoint(self._brains)]
        for slot, episode in ours:
            if episode.previous_ended_at >= self._since:  # or else another model may have played a part of it
                episode.turn = len(self._episodes[slot])
                self._episodes[slot].append(episode)
                self.ended += 1
        return [episode for _, episode in ours]

    def counted(self) -> list[Episode] | None:
        """Returns None until all that count have ended."""
        found = self.whole_rounds() if self.ended >= self._wanted else []
        return found if len(found) == self._wanted else None

    def whole_rounds(self) -> list[Episode]:
        """Returns every slot's first episode, then every slot's second, and so on, as far as all of them have ended."""
        slots = [slot for slot in self._tally.slots if not slot.brains.isdisjoint(self._brains)]
        slots.sort(key=self._order.__getitem__)
        found: list[Episode] = []
        for turn in count():
            due = [slot for slot in slots if turn < len(self._episodes[slot]) or not self._tally.is_silent(slot)]
            due = due[: min(self._per_round, self._wanted - len(found))]
            if not due or any(turn >= len(self._episodes[slot]) for slot in due):
                break
            found += [self._episodes[slot][turn] for slot in due]
        return found

    def first_episodes(self) -> list[Episode]:
        return [episodes[0] for episodes in self._episodes.values() if episodes]


def _facing(rivals: Sequence[Episode], number: int, ours: int) -> Episode:
    """Where the teams differ in size, several of one side have met one of the other."""
    return rivals[number * len(rivals) // ours]


def pair_rivals(ours: Sequence[Episode], theirs: Sequence[Episode]) -> None:
    """Pairs episodes that ended in one step: in their order, and by their last rewards, the best with the worst."""
    if not theirs:
        return
    worst_first = sorted(theirs, key=lambda episode: episode.last_reward)
    for number, episode in enumerate(sorted(ours, key=lambda episode: -episode.last_reward)):
        episode.last_step_rival = _facing(worst_first, number, len(ours))
    for number, episode in enumerate(ours):
        episode.rival = _facing(theirs, number, len(ours))


def pair_roles(ours: Sequence[Episode], theirs: Sequence[Episode]) -> None:
    """Pairs our episodes on one side with those that the opponent played on the same side."""
    for number, episode in enumerate(ours):
        episode.same_role_rival = _facing(theirs, number, len(ours))
