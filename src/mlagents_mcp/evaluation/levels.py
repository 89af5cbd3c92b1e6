"""Finding the models that come nearest to some strengths, and measuring those on episodes that did not choose them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.evaluation import ranking
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.judging import Judge
from mlagents_mcp.evaluation.matches import Match, Play, Schedule
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.metrics.estimates import Estimate, weighted_sum

NEAR = 0.1

_FINALISTS = 4
_FEWEST_EPISODES = 20
_LAUNCHES_TO_CHOOSE = 4
_PAST_RANKING = 100


class Found(NamedTuple):
    """For each level, its model and that model's strength."""

    measure: Measure
    best: int
    levels: dict[str, tuple[int, Estimate]]


class _Strengths:
    """Measures models against the best one: in matches, or by their share of its lead over random play."""

    def __init__(self, judge: Judge, random: int, play: Play) -> None:
        self._judge = judge
        self._random = random
        self._play = play
        self._everything: list[Episode] = []

    @property
    def measure(self) -> Measure:
        return self._judge.measure(self._everything)

    def played(self, models: Sequence[int], rival: int, episodes: int, schedule: Schedule) -> dict[int, list[Episode]]:
        if self._judge.in_matches:
            matches = [Match(model, rival, episodes) for model in models if model != rival]
        else:
            matches = [Match(model, None, episodes) for model in dict.fromkeys([*models, rival, self._random])]
        played = self._play(matches, schedule) if matches else []
        self._everything += chain(*played)
        return {match.entrant: own for match, own in zip(matches, played, strict=True)}

    def merit(self, episodes: Sequence[Episode] | None) -> float:
        """None stands for the model that the others have met."""
        if episodes is None:
            return 0.5
        found = self.measure.estimate(episodes)
        return self.measure.sign * found.mean if found else -math.inf

    def of(self, played: Mapping[int, Sequence[Episode]], models: Sequence[int], best: int) -> dict[int, Estimate]:
        measure = self.measure
        scores = {model: found for model, own in played.items() if (found := measure.estimate(own))}
        if self._judge.in_matches:
            return scores | {best: Estimate(0.5, 0.0, math.inf)}
        gain = measure.gain(played[best], played[self._random])
        if not (gain and gain.is_above()):
            message = f"The best model is not shown to beat random play on {measure.name}, so it has no levels."
            raise Failure("no_better_than_random", message, "Run explain_model on it, or train for longer.")
        top, floor = scores[best], scores[self._random]
        span = top.mean - floor.mean
        shares = {best: Estimate(1.0, 0.0, math.inf)}
        for model in scores.keys() & set(models) - {best}:
            share = (scores[model].mean - floor.mean) / span
            # All three scores are uncertain.
            error = weighted_sum([(1 / span, scores[model]), (-share / span, top), ((share - 1) / span, floor)])
            shares[model] = replace(error, mean=share)
        return shares


def _nearest(known: Mapping[int, Estimate], best: int, aim: float) -> int:
    """No other model is taken for the top level because it has drawn level with the best by chance."""
    return best if aim >= known[best].mean else min(known, key=lambda model: abs(known[model].mean - aim))


def find(
    judge: Judge, models: Sequence[int], random: int, wanted: Mapping[str, float], episodes: int, seed: int, play: Play
) -> Found:
    strengths = _Strengths(judge, random, play)
    some = max(_FEWEST_EPISODES, episodes // 3)
    choosing = Schedule(seed + _PAST_RANKING, _LAUNCHES_TO_CHOOSE)
    played = strengths.played(models, models[-1], some, choosing)
    finalists = sorted(models, key=lambda model: -strengths.merit(played.get(model)))[:_FINALISTS]
    best = ranking.rank(judge, sorted(finalists), some, seed, play).places[0].entrant
    if judge.in_matches and best != models[-1]:
        played = strengths.played(models, best, some, choosing)
    known = strengths.of(played, models, best)
    chosen = {name: _nearest(known, best, aim) for name, aim in wanted.items()}
    fresh = sorted(set(chosen.values()))
    known |= strengths.of(strengths.played(fresh, best, episodes, Schedule(choosing.seed + 1)), fresh, best)
    return Found(strengths.measure, best, {name: (model, known[model]) for name, model in chosen.items()})
