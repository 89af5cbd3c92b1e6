"""Real training curves from all over the default space, recorded once into the user's cache."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from learning_runs import located, train_missing
from scipy.stats import qmc

from mlagents_mcp.campaigns.request import Dimension
from mlagents_mcp.campaigns.space import Space, default_space, overrides_for
from mlagents_mcp.metrics.series import Curves, Series
from mlagents_mcp.trainer.config.values import merge
from mlagents_mcp.trainer.demo_project import CONFIG

STEPS, SETTINGS, SEEDS = 16_000, 32, (1, 2)
# The demo's own values are already about the best in the space, which leaves a sweep nothing to find.
UNTUNED = {"hyperparameters.learning_rate": 3e-4, "hyperparameters.beta": 5e-3}  # the trainer's defaults


def _value_at(share: float, one: Dimension) -> Any:
    if one.log:
        return float(f"{one.low * (one.high / one.low) ** share:.3g}")
    choices = one.choices or range(one.low, one.high + 1)
    return choices[math.floor(share * len(choices))]


def _share_of(value: Any, one: Dimension) -> float:
    if one.log:
        return math.log(value / one.low) / math.log(one.high / one.low)
    choices = one.choices or range(one.low, one.high + 1)
    return (choices.index(value) + 0.5) / len(choices)


@dataclass(frozen=True, eq=False)
class Task:
    """A game of the test player, with what its config changes in the demo's."""

    name: str
    switches: list[str]
    changes: dict[str, Any]

    @cached_property
    def config(self) -> dict[str, Any]:
        short = {"max_steps": STEPS, "summary_freq": 400, "checkpoint_interval": 10 * STEPS}
        return merge(yaml.safe_load(CONFIG), {"behaviors": {"Seeker": short | self.changes}})

    @cached_property
    def space(self) -> Space:
        return default_space(self.config)

    @cached_property
    def settings(self) -> list[dict[str, Any]]:
        """A Sobol sequence, which covers the space more evenly than random draws do."""
        points = qmc.Sobol(len(self.space), seed=0).random(64)[:SETTINGS].tolist()
        return [dict(zip(self.space, map(_value_at, point, self.space.values()), strict=True)) for point in points]

    def _point(self, params: dict[str, Any]) -> list[float]:
        return [_share_of(params[key], one) for key, one in self.space.items()]

    @cached_property
    def _points(self) -> list[list[float]]:
        return list(map(self._point, self.settings))

    def nearest(self, params: dict[str, Any]) -> int:
        """The index of the recorded setting that stands in for `params`."""
        point = self._point(params)
        return min(range(len(self._points)), key=lambda index: math.dist(point, self._points[index]))

    def job(self, params: dict[str, Any], seed: int) -> dict[str, Any]:
        config = merge(self.config, overrides_for(params, self.config))
        return located(
            {"config": config, "player": "test", "learner": "stock", "switches": self.switches, "seed": seed}
        )

    def curves(self, params: dict[str, Any], seed: int) -> Curves:
        scalars = {}
        for key, points in json.loads(Path(self.job(params, seed)["path"]).read_text())["curves"].items():
            steps, values = zip(*points, strict=True)
            scalars[key] = Series(steps, values, steps)
        return Curves(scalars, summaries=max(scalars.values(), key=len))


TASKS = (
    Task("continuous", [], {}),
    Task(
        "discrete",
        ["--discrete", "--agents", "32"],
        {
            "hyperparameters": {"lambd": 0.95, "learning_rate_schedule": "constant"},
            "network_settings": {"hidden_units": 128, "normalize": True},
            "reward_signals": {"extrinsic": {"gamma": 0.99}},
        },
    ),
)


def record_missing() -> None:
    in_turn = zip(*([(task, params) for params in [UNTUNED, *task.settings]] for task in TASKS), strict=True)
    jobs = [task.job(params, seed) for pair in in_turn for task, params in pair for seed in SEEDS]
    train_missing(jobs)
