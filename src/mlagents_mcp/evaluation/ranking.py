"""Finding the best of several models with few episodes, and then scoring it on episodes that did not choose it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations
from typing import NamedTuple

from mlagents_mcp.evaluation import measures
from mlagents_mcp.evaluation.comparison import lead_in_matches, success_keys
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.judging import Judge
from mlagents_mcp.evaluation.matches import LAUNCHES, Match, Play, Schedule
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.evaluation.records import PairResult
from mlagents_mcp.metrics.estimates import Estimate, weighted_sum

# Each round of the selection plays this share of `episodes`, but only with the models that may still be the best.
_ROUNDS = (0.25, 0.25, 0.5)
_LAUNCHES_IN_A_ROUND = 4
_FEWEST_EPISODES = 20
_MOST_FINALISTS = 4

Pair = tuple[int, int | None]  # an entrant and its opponent


class Place(NamedTuple):
    """A model with its score, and the number of episodes that the score is from."""

    entrant: int
    score: Estimate | None  # None if the game never sent the statistic for it
    episodes: int


class Ranking(NamedTuple):
    """The models, best first, and those that the first was not shown to beat."""

    measure: Measure
    places: list[Place]
    in_doubt: list[int]
    scored: Mapping[Pair, Sequence[Episode]]  # the episodes that the scores are from
    alone: Mapping[int, Sequence[Episode]]  # those that the game's statistics are from
    falls_short_on: Mapping[int, str]  # a statistic of success on which another model is clearly better

    def episodes_alone(self, entrant: int) -> Sequence[Episode]:
        """Those of its score if it has played alone for that, so that a goal has one value."""
        return self.scored.get((entrant, None)) or self.alone.get(entrant, ())


class _ByScore:
    """Each model plays alone."""

    def __init__(self, entrants: Sequence[int]) -> None:
        self.entrants = entrants
        self.episodes: dict[Pair, list[Episode]] = defaultdict(list)

    def pairings(self, contenders: Sequence[int]) -> list[Pair]:
        return [(entrant, None) for entrant in contenders]

    def finals(self, order: Sequence[int], contenders: Sequence[int]) -> dict[Pair, float]:
        # The runner-up was chosen for its bad luck as much as the leader for its good luck.
        finalists = list(dict.fromkeys([*order[:2], *contenders]))[:_MOST_FINALISTS]
        return {(entrant, None): 1.0 if entrant in contenders else 0.5 for entrant in finalists}

    def place(self, measure: Measure, entrant: int) -> Place:
        own = self.episodes[entrant, None]
        return Place(entrant, measure.estimate(own), len(own))

    def lead(self, measure: Measure, leader: int, other: int) -> Estimate | None:
        return measure.gain(self.episodes[leader, None], self.episodes[other, None])


class _ByMatches(_ByScore):
    """Every model meets every other, and its score is the mean of its win rates."""

    def pairings(self, contenders: Sequence[int]) -> list[Pair]:
        return list(combinations(sorted(contenders), 2))

    def finals(self, order: Sequence[int], contenders: Sequence[int]) -> dict[Pair, float]:
        return {
            self.pairings([order[0], other])[0]: 1.0 if other in (order[1], *contenders) else 0.5 for other in order[1:]
        }

    def _matches(self, entrant: int, other: int) -> list[Episode]:
        return self.episodes[min(entrant, other), max(entrant, other)]

    def lead(self, measure: Measure, leader: int, other: int) -> Estimate | None:
        found = lead_in_matches(measure, self._matches(leader, other))
        return found and found.times(1 if leader < other else -1)

    def place(self, measure: Measure, entrant: int) -> Place:
        others = [other for other in self.entrants if other != entrant]
        leads = [lead for other in others if (lead := self.lead(measure, entrant, other))]
        mean_lead = weighted_sum((1 / len(leads), lead) for lead in leads)
        matches = sum(len(self._matches(entrant, other)) for other in others)
        return Place(entrant, replace(mean_lead, mean=0.5 + mean_lead.mean), matches)


def rank(judge: Judge, entrants: Sequence[int], episodes: int, seed: int, play: Play) -> Ranking:
    """In each round, all the models that still play do so in the same launches."""
    table = (_ByMatches if judge.in_matches else _ByScore)(entrants)
    everything: dict[Pair, list[Episode]] = defaultdict(list)

    def play_round(number: int, shares: Mapping[Pair, float], launches: int) -> None:
        sizes = {pair: max(round(share * episodes), min(episodes, _FEWEST_EPISODES)) for pair, share in shares.items()}
        matches = [Match(*pair, size) for pair, size in sizes.items()]
        for pair, played in zip(sizes, play(matches, Schedule(seed + number, launches)), strict=True):
            table.episodes[pair] += played
            everything[pair] += played

    def best_first(measure: Measure, models: Sequence[int]) -> list[Place]:
        places = (table.place(measure, entrant) for entrant in models)
        return sorted(places, key=lambda place: -measure.sign * place.score.mean if place.score else math.inf)

    def is_beaten(measure: Measure, leader: int, other: int) -> bool:
        lead = table.lead(measure, leader, other)
        return lead is not None and lead.is_above()

    order = contenders = list(entrants)
    for number, share in enumerate(_ROUNDS):
        if len(contenders) > 1:
            play_round(number, dict.fromkeys(table.pairings(contenders), share), _LAUNCHES_IN_A_ROUND)
            measure = judge.measure(list(chain(*everything.values())))
            order = [place.entrant for place in best_first(measure, entrants)]
            contenders = [
                entrant for entrant in order if entrant == order[0] or not is_beaten(measure, order[0], entrant)
            ]
    finals = table.finals(order, contenders)
    for pair in finals:
        table.episodes.pop(pair, None)
    play_round(len(_ROUNDS), finals, LAUNCHES)
    measure = judge.measure(list(chain(*everything.values())))
    finalists = set(chain(*finals))
    rest = best_first(measure, order[1:])
    in_doubt = [
        other
        for other, *_ in rest
        if (not is_beaten(measure, order[0], other) if other in finalists else other in contenders)
    ]
    scored = dict(table.episodes)
    played = list(everything.values())
    if judge.in_matches and measures.stat_keys(chain(*played)):  # in a match, they would be of both models
        play_round(len(_ROUNDS) + 1, {(entrant, None): _ROUNDS[0] for entrant in entrants}, _LAUNCHES_IN_A_ROUND)
    alone = {entrant: own for (entrant, opponent), own in everything.items() if opponent is None}
    falls_short_on = _falling_short(success_keys(judge, played, list(alone.values())), alone)
    return Ranking(measure, [table.place(measure, order[0]), *rest], in_doubt, scored, alone, falls_short_on)


def _falling_short(keys: Sequence[str], alone: Mapping[int, Sequence[Episode]]) -> dict[int, str]:
    found: dict[int, str] = {}
    for key in keys:
        success = measures.statistic(key, list(chain(*alone.values())))
        best = max(alone.values(), key=lambda own: mean.mean if (mean := success.estimate(own)) else -math.inf)
        found |= {
            entrant: key for entrant, own in alone.items() if (gain := success.gain(own, best)) and gain.is_below()
        }
    return found


def pair_results(found: Ranking) -> list[PairResult]:
    """Each pairing of a tournament, from the side of the model that is placed higher."""
    order = [place.entrant for place in found.places]
    results = []
    for entrant, opponent in combinations(order, 2):
        games = found.scored.get((min(entrant, opponent), max(entrant, opponent)), ())
        if rate := found.measure.estimate(games):
            rate = rate if entrant < opponent else replace(rate, mean=1 - rate.mean)
            interval = found.measure.interval(rate)
            results.append(
                PairResult(entrant=entrant, opponent=opponent, games=len(games), win_rate=rate.mean, interval=interval)
            )
    return results


def circle_in(pairs: Sequence[PairResult]) -> tuple[int, int, int] | None:
    """Returns three models of which each is shown to beat the next."""
    wins = {(pair.entrant, pair.opponent) for pair in pairs if pair.interval and pair.interval[0] > 0.5}
    wins |= {(pair.opponent, pair.entrant) for pair in pairs if pair.interval and pair.interval[1] < 0.5}
    triples = (
        (first, second, third) for first, second in sorted(wins) for other, third in sorted(wins) if other == second
    )
    return next((triple for triple in triples if (triple[2], triple[0]) in wins), None)
