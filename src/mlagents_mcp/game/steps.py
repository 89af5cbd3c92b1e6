"""What a running game reports, and the actions of agents that have no model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlagents_mcp.checks.game import Spaces

Actions = tuple[list[list[float]], list[list[int]]]


def behavior_of(brain: str) -> str:
    """A brain is one behavior in one team, as in `Striker?team=1`."""
    return brain.partition("?team=")[0]


def team_of(brain: str) -> int:
    return int(brain.partition("?team=")[2] or 0)


class Sensor(NamedTuple):
    """One sensor of a running agent. An image has its channels first."""

    name: str
    shape: tuple[int, ...]
    is_compressed: bool


class BehaviorSpec(NamedTuple):
    """The sensors and actions that the game has announced for a brain."""

    sensors: tuple[Sensor, ...]
    continuous_actions: int
    discrete_branches: tuple[int, ...]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {sensor.name: sensor.shape for sensor in self.sensors}

    @property
    def spaces(self) -> Spaces:
        return Spaces(tuple(sensor.shape for sensor in self.sensors), self.continuous_actions, self.discrete_branches)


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


class Steps(NamedTuple):
    """What the agents of one brain report in one step, in the order in which that happened."""

    spec: BehaviorSpec
    deciding: Sequence[Decision]
    ending: Sequence[Ending]
    observations: Sequence[Any] = ()
    final_observations: Sequence[Any] = ()
    forbidden: Sequence[Any] | None = None  # for each branch, agent and action

    @property
    def allowed(self) -> Any:
        if not self.forbidden:
            return np.ones((len(self.deciding), sum(self.spec.discrete_branches)), np.float32)
        return 1 - np.concatenate(self.forbidden, axis=1).astype(np.float32)

    def likeliest(self, scores: Any) -> Any:
        """Returns each branch's allowed action with the highest score."""
        if not self.spec.discrete_branches:
            return np.zeros((len(self.deciding), 0), int)
        edges = np.cumsum(self.spec.discrete_branches)[:-1]
        branches = np.split(np.where(self.allowed, scores, -np.inf), edges, axis=1)
        return np.stack([branch.argmax(axis=1) for branch in branches], axis=1)


class Stat(NamedTuple):
    """The values that StatsRecorder was given for one key since the last step."""

    aggregation: str
    values: Sequence[float]


class Frame(NamedTuple):
    """One message from the game. It has only the brains that have something to report."""

    steps: Mapping[str, Steps]
    stats: Mapping[str, Stat]


def idle_actions(steps: Steps) -> Actions:
    """Zero, or the first choice that is allowed."""
    return [[0.0] * steps.spec.continuous_actions] * len(steps.deciding), steps.likeliest(0.0).tolist()


def random_actions(steps: Steps, rng: np.random.Generator) -> Actions:
    count = len(steps.deciding)
    continuous = rng.uniform(-1, 1, (count, steps.spec.continuous_actions))
    return continuous.tolist(), steps.likeliest(rng.random((count, sum(steps.spec.discrete_branches)))).tolist()
