"""Asking Optuna what to try next, and deciding what to drop.

The study is built afresh from the campaign's record each time, so there is one record to keep safe, and no lock on NFS.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from mlagents_mcp.campaigns.request import Dimension
from mlagents_mcp.campaigns.space import Space, is_whole
from mlagents_mcp.metrics.score import Score, merit

RUNGS = 10  # trials are compared at each tenth of max_steps

_RUNG_SUMMARIES = 3
_FIRST_JUDGED_RUNG = 3
_RANDOM_TRIALS = 5
_ENOUGH_FINISHED = 2
_RUNGS_FOR_PACE = 2

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass(frozen=True)
class TrialResult:
    """What a trial has scored so far, with the sign chosen so that more is better."""

    params: dict[str, Any]
    state: TrialState
    value: float | None
    rungs: Mapping[int, float]


def rungs_of(score: Score, max_steps: int) -> dict[int, float]:
    """A run's score at each tenth of max_steps that it has reached."""
    steps = {rung: rung * max_steps // RUNGS for rung in range(1, RUNGS)}
    means = {
        rung: score.recent(_RUNG_SUMMARIES, step) for rung, step in steps.items() if step <= score.curves.last_step
    }
    return {
        rung: merit(mean, score.lesson(steps[rung]), score.goal) for rung, mean in means.items() if mean is not None
    }


def _distribution(key: str, one: Dimension, config: dict[Any, Any]) -> BaseDistribution:
    if one.choices is not None:
        # By index, since a choice may be a list or a mapping. Numbers in order are searched as a range.
        numbers = all(type(choice) in (int, float) for choice in one.choices)
        if numbers and one.choices == sorted(one.choices):
            return IntDistribution(0, len(one.choices) - 1)
        return CategoricalDistribution(range(len(one.choices)))
    assert one.low is not None and one.high is not None
    if is_whole(key, one, config):
        return IntDistribution(math.ceil(one.low), int(one.high), one.log)
    return FloatDistribution(one.low, one.high, one.log)


class Search:
    """Asks Optuna for the next values to try."""

    def __init__(self, space: Space, config: dict[Any, Any], sampler: str, seed: int) -> None:
        self._space, self._sampler, self._seed = space, sampler, seed
        self._distributions = {key: _distribution(key, one, config) for key, one in space.items()}

    def _frozen(self, tried: TrialResult) -> FrozenTrial:
        params = {
            key: choices.index(value) if (choices := self._space[key].choices) else value
            for key, value in tried.params.items()
        }
        return create_trial(
            state=tried.state,
            value=tried.value if tried.state == TrialState.COMPLETE else None,
            params=params,
            distributions=self._distributions,
            intermediate_values=dict(tried.rungs),
        )

    def suggest(self, history: Sequence[TrialResult]) -> dict[str, Any]:
        if self._sampler == "grid":
            grid = itertools.product(*(one.choices or () for one in self._space.values()))
            return dict(zip(self._space, next(itertools.islice(grid, len(history), None)), strict=True))
        seed = self._seed + len(history)
        tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        sampler = tpe if self._sampler == "tpe" else optuna.samplers.RandomSampler(seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(map(self._frozen, history))
        asked = study.ask(self._distributions)
        return {key: self._readable(key, value) for key, value in asked.params.items()}

    def _readable(self, key: str, value: Any) -> Any:
        one = self._space[key]
        if one.choices:
            return one.choices[value]
        assert one.low is not None and one.high is not None
        return float(min(max(float(f"{value:.3g}"), one.low), one.high)) if isinstance(value, float) else value


def _could_win(rungs: Mapping[int, float], best: float) -> bool:
    """Whether a trial would end above `best` if it kept its recent pace, as a slow starter may."""
    last = max(rungs)
    pace = (rungs[last] - rungs.get(last - _RUNGS_FOR_PACE, rungs[last])) / _RUNGS_FOR_PACE
    return rungs[last] + pace * (RUNGS - last) > best


def is_hopeless(trial: TrialResult, history: Sequence[TrialResult], baseline: TrialResult | None) -> bool:
    """Whether a trial is behind the median of the finished runs, and climbs too slowly to pass the best of them."""
    rung = max(trial.rungs, default=0)
    finished = [one for one in history if one.value is not None]
    are_few = len(finished) < _ENOUGH_FINISHED
    if baseline and baseline.value is not None:
        finished.append(baseline)
    elif are_few:
        return False
    # So few runs may be ahead by luck, so the trial may lag them by a rung.
    compared = rung - 1 if are_few else rung
    rivals = [one.rungs[compared] for one in finished if compared in one.rungs]
    if rung < _FIRST_JUDGED_RUNG or not rivals:
        return False
    best = max(one.value for one in finished if one.value is not None)
    return max(trial.rungs.values()) < median(rivals) and not _could_win(trial.rungs, best)
