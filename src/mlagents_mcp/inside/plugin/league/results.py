"""Who has won the games that have just ended. The trainer goes only by the sign of the learner's last reward."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

_RESULT_MARGIN = 1.25  # as in evaluations


class Ending(NamedTuple):
    """The end of one agent's game."""

    agent: Any
    last: float
    total: float
    timed_out: bool


class Results:
    """Follows the trajectories of one behavior."""

    def __init__(self) -> None:
        self._totals: dict[Any, float] = {}
        self._last = self._earlier = (0.0, 0.0)  # the range of a game's last reward, and of those before it

    def endings(self, trajectories: list[Any]) -> list[Ending]:
        found = []
        for trajectory in trajectories:
            rewards = [step.reward + step.group_reward for step in trajectory.steps]
            total = self._totals.pop(trajectory.agent_id, 0.0) + sum(rewards)
            self._earlier = _widened(self._earlier, rewards[:-1] if trajectory.done_reached else rewards)
            if not trajectory.done_reached:
                self._totals[trajectory.agent_id] = total
            elif trajectory.all_group_dones_reached:
                found.append(Ending(trajectory.agent_id, rewards[-1], total, trajectory.interrupted))
                self._last = _widened(self._last, rewards[-1:])
        return found

    def forget(self) -> None:
        self._totals.clear()

    def of(self, ours: list[Ending], theirs: list[Ending]) -> Iterator[tuple[Any, float]]:
        """Yields each agent with 1, 0.5 or 0, unless nothing tells. Points need a rival that has ended with it."""
        lowest, highest = self._last
        is_by_last_step = highest - lowest > _RESULT_MARGIN * (self._earlier[1] - self._earlier[0]) + 1e-6
        for number, ending in enumerate(ours):
            if is_by_last_step:
                lead = ending.last - (lowest + highest) / 2
                is_draw = ending.timed_out or abs(lead) < (highest - lowest) / 4
            elif len(theirs) == len(ours):
                lead = ending.total - theirs[number].total
                is_draw = abs(lead) < 1e-6
            else:
                return
            yield ending.agent, 0.5 if is_draw else float(lead > 0)


def _widened(bounds: tuple[float, float], values: list[float]) -> tuple[float, float]:
    return min([bounds[0], *values]), max([bounds[1], *values])
