"""Agents and groups, with the names and the order of events that they have in Unity's package."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

if TYPE_CHECKING:
    from .academy import Academy


class Agent:
    """An agent with its Behavior Parameters and its Decision Requester. A game overrides the first four methods."""

    behavior_name = "Agent"
    continuous_actions = 0
    discrete_branches: tuple[int, ...] = ()
    max_step = 0
    decision_period = 1  # with 0, the game calls request_decision itself
    decision_step = 0

    def __init__(self, academy: Academy, team: int = 0) -> None:
        self.academy = academy
        self.team = team
        self.group: Group | None = None
        self.id = 0
        self.enabled = False
        self.step_count = 0
        self._reward = 0.0
        self._group_reward = 0.0
        self._is_done = False
        self._wants_decision = False
        self._wants_action = False
        self._mask: Sequence[bool] = ()
        self._action: Any = None

    def on_episode_begin(self) -> None:
        pass

    def collect_observations(self) -> Sequence[float]:
        return ()

    def masked_actions(self) -> Sequence[bool]:
        """Returns a flag for each choice of each branch. It binds only the policy: the game is given any action."""
        return ()

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        pass

    def write_sensors(self, observations: Any) -> None:
        """Unity sorts sensors by name, so a game with a camera adds that before it calls this."""
        values = self.collect_observations()
        observations.add(shape=[len(values)], name=f"VectorSensor_size{len(values)}").float_data.data.extend(values)

    @property
    def brain(self) -> str:
        return f"{self.behavior_name}?team={self.team}"

    def enable(self) -> None:
        if not self.enabled:
            self.enabled = True
            self._is_done = False
            self.id = self.academy.register(self)
            if self.academy.total_step_count:
                self.on_episode_begin()

    def disable(self) -> None:
        if self.enabled:
            self.enabled = False
            self.academy.agents.remove(self)
            self._notify_done(interrupted=False)
            if self.group:
                self.group.unregister(self)

    def add_reward(self, reward: float) -> None:
        self._reward += reward

    def set_reward(self, reward: float) -> None:
        self._reward = reward

    def add_group_reward(self, reward: float) -> None:
        self._group_reward += reward

    def request_decision(self) -> None:
        self._wants_decision = True
        self._wants_action = True

    def end_episode(self, *, interrupted: bool = False) -> None:
        self._notify_done(interrupted)
        self.reset()

    def reset(self) -> None:
        """Begins an episode. It tells the trainer nothing, and keeps any reward that has not been sent."""
        self._action = None
        self.step_count = 0
        self.on_episode_begin()

    def _notify_done(self, interrupted: bool) -> None:
        if not self._is_done:  # a second end before a decision is not sent
            self._send(done=True, interrupted=interrupted)
            self._wants_action = False

    def _send(self, *, done: bool, interrupted: bool = False) -> None:
        entry = self.academy.queue(self, wants_action=not done)
        entry.id = self.id
        entry.reward = self._reward
        entry.done = done
        entry.max_step_reached = interrupted
        if self.group:
            entry.group_id = self.group.id
        entry.group_reward = self._group_reward
        entry.action_mask.extend(self._mask)
        self.write_sensors(entry.observations)
        self._reward = 0.0
        self._group_reward = 0.0
        self._is_done = done
        self._wants_decision = False

    def before_step(self, academy_step: int) -> None:
        if self.decision_period:
            self._wants_action = True
            self._wants_decision |= academy_step % self.decision_period == self.decision_step
        self.step_count += 1

    def send_state(self) -> None:
        if self._wants_decision:
            self._mask = self.masked_actions()
            self._send(done=False)

    def receive(self, action: Any) -> None:
        self._action = action

    def act(self) -> None:
        if self._wants_action:
            self._wants_action = False
            if self._action is None:
                self.on_action_received([0.0] * self.continuous_actions, [0] * len(self.discrete_branches))
            else:
                self.on_action_received(self._action.continuous_actions, self._action.discrete_actions)
        if 0 < self.max_step <= self.step_count:
            self.end_episode(interrupted=True)


class Group:
    """A SimpleMultiAgentGroup. Its reward goes to those who are members at that moment."""

    def __init__(self, academy: Academy) -> None:
        self.id = next(academy.group_ids)
        self.members: list[Agent] = []

    def register(self, agent: Agent) -> None:
        if agent not in self.members:
            agent.group = self
            self.members.append(agent)

    def unregister(self, agent: Agent) -> None:
        agent.group = None
        self.members.remove(agent)

    def add_group_reward(self, reward: float) -> None:
        for agent in self.members:
            agent.add_group_reward(reward)

    def end_group_episode(self, *, interrupted: bool = False) -> None:
        for agent in self.members:
            agent.end_episode(interrupted=interrupted)
