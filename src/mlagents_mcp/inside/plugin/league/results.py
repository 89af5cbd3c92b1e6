"""Who has won the games that have just ended. The trainer goes only by the sign of the learner's last reward."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

_DECISIVE = 0.5  # of the largest last reward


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
        self._lowest = self._highest = 0.0

    def endings(self, trajectories: list[Any]) -> list[Ending]:
        found = []
        for trajectory in trajectories:
            rewards = [step.reward + step.group_reward for step in trajectory.steps]
            total = self._totals.pop(trajectory.agent_id, 0.0) + sum(rewards)
            if not trajectory.done_reached:
                self._totals[trajectory.agent_id] = total
            elif trajectory.all_group_dones_reached:
                found.append(Ending(trajectory.agent_id, rewards[-1], total, trajectory.interrupted))
                self._lowest = min(self._lowest, rewards[-1])
                self._highest = max(self._highest, rewards[-1])
        return found

    def forget(self) -> None:
        self._totals.clear()

    def of(self, ours: list[Ending], theirs: list[Ending]) -> Iterator[tuple[Any, float]]:
        """Yields each agent with 1, 0.5 or 0. A game that does not fine its loser at the end is won on points."""
        decisive = _DECISIVE * max(self._highest, -self._lowest)
        is_on_points = -self._lowest < decisive and len(theirs) == len(ours)
        for number, ending in enumerate(ours):
            if is_on_points:
                lead = ending.total - theirs[number].total
            else:
                lead = 0.0 if ending.timed_out or abs(ending.last) < decisive else ending.last
            yield ending.agent, 0.5 if abs(lead) < 1e-6 else float(lead > 0)
