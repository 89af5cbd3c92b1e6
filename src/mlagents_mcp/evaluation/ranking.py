"""Finding the best of several models with few episodes, and then scoring it on episodes that did not choose it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from mlagents_mcp.evaluation.arena import Match
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.scores import has_group_reward, mean_score, win_rate
from mlagents_mcp.metrics.estimates import Estimate, weighted_sum

Play = Callable[[Sequence[Match]], Sequence[Sequence[Episode]]]

# Each round of the selection plays this share of `episodes`, but only with the models that may still be the best.
_ROUNDS = (0.25, 0.25, 0.5)
_FEWEST_EPISODES = 20


class Place(NamedTuple):
    """A model with its score, and the number of episodes that the score is from."""

    entrant: int
    score: Estimate
    episodes: int


class Ranking(NamedTuple):
    """The models, best first, and those that the first was not shown to beat."""

    places: list[Place]
    in_doubt: list[int]


class _ByReward:
    """Each model plays alone, and its score is its mean reward."""

    def __init__(self, entrants: Sequence[int]) -> None:
        self.entrants = entrants
        self.episodes: dict[tuple[int, int | None], list[Episode]] = defaultdict(list)

    def pairings(self, contenders: Sequence[int]) -> list[tuple[int, int | None]]:
        return [(one, None) for one in contenders]

    def finals(self, order: Sequence[int], in_doubt: Sequence[int]) -> dict[tuple[int, int | None], float]:
        # The runner-up was chosen for its bad luck as much as the leader for its good luck.
        return {(one, None): 1.0 if one in (order[0], *in_doubt) else 0.5 for one in order[:2]}

    def place(self, entrant: int) -> Place:
        own = self.episodes[entrant, None]
        return Place(entrant, mean_score(own, any(map(has_group_reward, self.episodes.values()))), len(own))

    def beats(self, leader: int, other: int) -> bool:
        return self.place(leader).score.beats(self.place(other).score)


class _ByGames(_ByReward):
    """Every model meets every other, and its score is the mean of its win rates."""

    def pairings(self, contenders: Sequence[int]) -> list[tuple[int, int | None]]:
        return list(combinations(sorted(contenders), 2))

    def finals(self, order: Sequence[int], in_doubt: Sequence[int]) -> dict[tuple[int, int | None], float]:
        return {
            self.pairings([order[0], other])[0]: 1.0 if other in (order[1], *in_doubt) else 0.5 for other in order[1:]
        }

    def _rate(self, entrant: int, other: int) -> Estimate:
        rate = win_rate(self.episodes[min(entrant, other), max(entrant, other)])
        return rate if entrant < other else replace(rate, mean=1 - rate.mean)

    def place(self, entrant: int) -> Place:
        rates = [self._rate(entrant, other) for other in self.entrants if other != entrant]
        games = sum(len(own) for pair, own in self.episodes.items() if entrant in pair)
        return Place(entrant, weighted_sum((1 / len(rates), one) for one in rates), games)

    def beats(self, leader: int, other: int) -> bool:
        return self._rate(leader, other).is_above(0.5)


def rank(entrants: Sequence[int], tournament: bool, episodes: int, seed: int, play: Play) -> Ranking:
    """In each round, every model that still plays gets the same seed."""
    table = (_ByGames if tournament else _ByReward)(entrants)

    def play_round(number: int, shares: dict[tuple[int, int | None], float]) -> None:
        sizes = {pair: max(round(share * episodes), min(episodes, _FEWEST_EPISODES)) for pair, share in shares.items()}
        matches = [Match(*pair, size, (seed + number) % 2**31) for pair, size in sizes.items()]
        for pair, played in zip(sizes, play(matches), strict=True):
            table.episodes[pair] += played

    order = contenders = list(entrants)
    for number, share in enumerate(_ROUNDS):
        if len(contenders) > 1:
            play_round(number, dict.fromkeys(table.pairings(contenders), share))
            order = sorted(entrants, key=lambda one: -table.place(one).score.mean)
            contenders = [one for one in order if one == order[0] or not table.beats(order[0], one)]
    finals = table.finals(order, contenders[1:])
    for pair in finals:
        table.episodes.pop(pair, None)
    play_round(len(_ROUNDS), finals)
    rest = sorted(map(table.place, order[1:]), key=lambda one: -one.score.mean)
    return Ranking(
        [table.place(order[0]), *rest], [one.entrant for one in rest if not table.beats(order[0], one.entrant)]
    )
