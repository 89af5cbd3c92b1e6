"""Listening to one brain's steps, in bounded memory."""

import math
from collections.abc import Collection
from typing import Any, Generic, TypeVar

import numpy as np

from mlagents_mcp.game.steps import Actions, BehaviorSpec, Sensor, Steps
from mlagents_mcp.metrics.recording import ACTION_BINS, ActionUse, Recording, SensorValues, Trace

T = TypeVar("T")

_MOST_REWARDS = 4_000_000  # after these, no further episode is traced
_MOST_TRACES = 50_000
_BATCH_VALUES = 2**20  # steps are summed up in batches, since numpy is slow on a few rows
_BATCH_ROWS = 4096
_BATCH_STEPS = 16
_SAMPLE_VALUES = 2**22
_MOST_SAMPLES = 256
_FOLLOWED_STEPS = 200
_FOLLOWED_IMAGES = 16
_LEAST_FLIP = 0.5  # of a continuous action, which reaches from -1 to 1


class _Thinned(Generic[T]):
    """Keeps evenly spaced items of a sequence whose length is not known."""

    def __init__(self, most: int) -> None:
        self.items: list[T] = []
        self._most = most
        self._stride = 1
        self._seen = -1

    def wants_next(self) -> bool:
        self._seen += 1
        if len(self.items) >= self._most and self._seen % self._stride == 0:
            self.items = self.items[::2]
            self._stride *= 2
        return self._seen % self._stride == 0


class _SensorSums:
    """Sums up the values of one sensor."""

    def __init__(self, sensor: Sensor) -> None:
        size = math.prod(sensor.shape)
        self._sensor = sensor
        self._rows = self._rises = 0
        self._low = np.full(size, np.inf)
        self._high = np.full(size, -np.inf)
        self._sum, self._squares, self._shift = np.zeros((3, size))
        self._changes = np.zeros(size, bool)
        self._has_only_flags = True

    def add(self, values: Any, follows: Any, rises: tuple[Any, Any]) -> None:
        """Each episode's rows are in order. `follows` says of each but the first whether it goes on from the last."""
        values = values.reshape(len(values), -1)
        self._rows += len(values)
        self._low = np.minimum(self._low, values.min(0))
        self._high = np.maximum(self._high, values.max(0))
        self._sum += values.sum(0, np.float64)
        self._squares += np.square(values, dtype=np.float64).sum(0)
        self._has_only_flags = self._has_only_flags and bool(((values == 0) | (values == 1)).all())
        if not self._changes.all():
            self._changes |= (values[1:] != values[:-1])[follows].any(0)
        self._shift += np.abs(values[rises[1]] - values[rises[0]]).sum(0)
        self._rises += len(rises[0])

    def result(self) -> SensorValues:
        mean = self._sum / self._rows
        return SensorValues(
            name=self._sensor.name or "sensor",
            shape=self._sensor.shape,
            low=self._low,
            high=self._high,
            mean=mean,
            spread=np.sqrt(np.maximum(0, self._squares / self._rows - mean**2)),
            has_only_flags=self._has_only_flags,
            changes=self._changes,
            shift=self._shift / max(1, self._rises),
        )


class _ActionSums:
    """Counts the values of all actions, the continuous ones first."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._spec = spec
        self._counts = [np.zeros(size) for size in (*[ACTION_BINS] * spec.continuous_actions, *spec.discrete_branches)]
        self._flips = np.zeros(len(self._counts))
        self._triples = 0
        self.allowed = np.zeros(sum(spec.discrete_branches))

    def add(self, actions: Any, follows: Any) -> None:
        is_triple = follows[1:] & follows[:-1]
        self._triples += int(is_triple.sum())
        for number, values in enumerate(actions.T):
            moves = np.diff(values)
            if number < self._spec.continuous_actions:
                flips = (moves[1:] * moves[:-1] < 0) & (values[2:] * values[1:-1] < 0) & (abs(moves[1:]) > _LEAST_FLIP)
                bins = np.rint((values.clip(-1, 1) + 1) / 2 * (ACTION_BINS - 1))
            else:
                flips = (moves[1:] != 0) & (values[2:] == values[:-2])
                bins = values
            self._flips[number] += (flips & is_triple).sum()
            self._counts[number] += np.bincount(bins.astype(int), minlength=len(self._counts[number]))

    def result(self) -> list[ActionUse]:
        continuous = self._spec.continuous_actions
        branches = self._spec.discrete_branches
        names = [*(f"continuous {n}" for n in range(continuous)), *(f"branch {n}" for n in range(len(branches)))]
        allowed = [*[None] * continuous, *np.split(self.allowed, np.cumsum(branches)[:-1].astype(int))]
        flips = self._flips / max(1, self._triples)
        return [
            ActionUse(name, number < continuous, self._counts[number], allowed[number], float(flips[number]))
            for number, name in enumerate(names)
        ]


class Recorder:
    """Turns the steps of one brain into a recording. The episodes of the agents in `under_way` are not whole."""

    def __init__(self, spec: BehaviorSpec, under_way: Collection[int] = ()) -> None:
        self.traces: list[Trace] = []
        self.ended = 0
        self._spec = spec
        self._under_way = set(under_way)
        self._open: dict[int, Trace] = {}
        self._last: dict[int, Trace] = {}
        self._rewards = 0
        self._vectors = [number for number, sensor in enumerate(spec.sensors) if len(sensor.shape) < 3]
        self._images = [number for number, sensor in enumerate(spec.sensors) if len(sensor.shape) == 3]
        self._sensor_sums = [_SensorSums(sensor) for sensor in spec.sensors]
        self._action_sums = _ActionSums(spec)
        sizes = [math.prod(sensor.shape) for sensor in spec.sensors]
        self._batch_rows = min(_BATCH_ROWS, _BATCH_VALUES // max(1, sum(sizes[number] for number in self._vectors)))
        self._batch: list[tuple[list[Any], Actions]] = []
        self._row_traces: list[int] = []
        self._row_rewards: list[float] = []
        self._rises = 0
        self._samples = _Thinned[list[Any]](max(16, min(_MOST_SAMPLES, _SAMPLE_VALUES // max(1, sum(sizes)))))
        self._followed: tuple[int, Trace] | None = None
        self._followed_actions: list[list[float]] = []
        self._followed_images = _Thinned[tuple[int, Any]](_FOLLOWED_IMAGES)

    @property
    def longest_open(self) -> int:
        return max(map(len, self._open.values()), default=0)

    def end_episodes(self, steps: Steps) -> None:
        for ending in steps.ending:
            self._under_way.discard(ending.agent)
            if (trace := self._open.pop(ending.agent, None)) is not None:
                trace.rewards.append(ending.reward + ending.group_reward)
                trace.has_ended = True
                trace.timed_out = ending.interrupted
                self._last[ending.agent] = trace
                self.ended += trace.is_whole

    def add(self, steps: Steps, actions: Actions) -> dict[int, Trace]:
        """Takes a step with the actions that answer it, and returns the traces that it began, by agent."""
        self.end_episodes(steps)
        begun = {}
        for agent, own_reward, group_reward, _ in steps.deciding:
            reward = own_reward + group_reward
            if (trace := self._open.get(agent)) is not None:
                trace.rewards.append(reward)
            elif self._rewards < _MOST_REWARDS and len(self.traces) < _MOST_TRACES:
                trace = begun[agent] = self._begin(agent, reward)
            self._row_traces.append(id(trace) if trace is not None else -len(self._row_traces))
            self._row_rewards.append(reward)
        if steps.deciding:
            self._rewards += len(steps.deciding)
            self._keep(steps, actions)
        return begun

    def _begin(self, agent: int, reward: float) -> Trace:
        if (before := self._last.pop(agent, None)) is not None:
            before.late_reward = reward
        trace = self._open[agent] = Trace(is_whole=agent not in self._under_way)
        self.traces.append(trace)
        if trace.is_whole and not self._followed:
            self._followed = agent, trace
        return trace

    def _keep(self, steps: Steps, actions: Actions) -> None:
        self._batch.append(([steps.observations[number] for number in self._vectors], actions))
        if self._spec.discrete_branches:
            self._action_sums.allowed += steps.allowed.sum(0)
        if self._samples.wants_next():
            row = (self._rewards + len(self._samples.items)) % len(steps.deciding)
            self._samples.items.append([batch[row].copy() for batch in steps.observations])
        if self._followed and not self._followed[1].has_ended:
            self._follow(*self._followed, steps, actions)
        if len(self._row_traces) >= self._batch_rows and len(self._batch) >= _BATCH_STEPS:
            self._sum_up()

    def _follow(self, agent: int, trace: Trace, steps: Steps, actions: Actions) -> None:
        for row in (row for row, decision in enumerate(steps.deciding) if decision.agent == agent):
            if len(self._followed_actions) < _FOLLOWED_STEPS:
                self._followed_actions.append([*actions[0][row], *actions[1][row]])
            if self._images and self._followed_images.wants_next():
                self._followed_images.items.append((len(trace), steps.observations[self._images[0]][row].copy()))

    def _sum_up(self) -> None:
        if not self._batch:
            return
        order = np.argsort(self._row_traces, kind="stable")
        traces = np.array(self._row_traces)[order]
        rewards = np.array(self._row_rewards)[order]
        follows = traces[1:] == traces[:-1]
        rises = 1 + np.flatnonzero(follows & (rewards[1:] > 0) & (rewards[1:] > 2 * rewards[:-1]))
        is_repeat = traces[rises[1:]] == traces[rises[:-1]]
        self._rises += int(is_repeat.sum())
        for place, number in enumerate(self._vectors):
            values = np.concatenate([vectors[place] for vectors, _ in self._batch])[order]
            self._sensor_sums[number].add(values, follows, (rises[:-1][is_repeat], rises[1:][is_repeat]))
        kinds = [np.array([row for _, actions in self._batch for row in actions[kind]], float) for kind in (0, 1)]
        self._action_sums.add(np.concatenate(kinds, axis=1)[order], follows)
        self._batch = []
        self._row_traces = []
        self._row_rewards = []

    def finish(self) -> Recording:
        self._sum_up()
        if not self._samples.items:
            return Recording(self.traces)
        samples = [np.stack(rows) for rows in zip(*self._samples.items, strict=True)]
        nowhere = np.zeros(0, int)
        for number in self._images:  # they are too large to look at each one
            self._sensor_sums[number].add(samples[number], np.ones(len(samples[number]) - 1, bool), (nowhere, nowhere))
        return Recording(
            traces=self.traces,
            sensors=[sums.result() for sums in self._sensor_sums],
            actions=self._action_sums.result(),
            rises=self._rises,
            samples=samples,
            followed_actions=self._followed_actions,
            followed_images=self._followed_images.items,
        )
