"""The bundled games, each scored in another way. To add one, write what sets up one area, and list that in GAMES."""

from __future__ import annotations

import math
import random
from typing import Callable, Sequence

from .academy import Academy, ignore_ctrl_c, unity_arguments
from .agent import Agent, Group
from .sensing import Explorer, Forager, Spotter, Wanderer


class Walker(Agent):
    """An agent with its own target, on a square that reaches from -1 to 1."""

    continuous_actions = 2
    speed = 0.2
    reach = 0.12

    def __init__(self, academy: Academy, team: int = 0, rng: random.Random | None = None) -> None:
        super().__init__(academy, team)
        self.rng = rng or academy.random
        self.x = self.y = self.target_x = self.target_y = 0.0
        self.enable()

    def on_episode_begin(self) -> None:
        self.x = self.rng.uniform(-1, 1)
        self.y = self.rng.uniform(-1, 1)
        self.place_target()

    def place_target(self) -> None:
        self.target_x, self.target_y = self.x, self.y
        while self.distance() < 0.5:
            self.target_x = self.rng.uniform(-1, 1)
            self.target_y = self.rng.uniform(-1, 1)

    def distance(self) -> float:
        return math.hypot(self.target_x - self.x, self.target_y - self.y)

    @property
    def has_arrived(self) -> bool:
        return self.distance() < self.reach

    def collect_observations(self) -> Sequence[float]:
        return [self.x, self.y, self.target_x, self.target_y]

    def move(self, right: float, up: float) -> None:
        """Coming closer pays a little."""
        before = self.distance()
        self.x = max(-1.0, min(1.0, self.x + self.speed * right))
        self.y = max(-1.0, min(1.0, self.y + self.speed * up))
        self.add_reward(0.3 * (before - self.distance()))


class Seeker(Walker):
    """Plays alone. Time costs, and arriving pays most."""

    behavior_name = "Seeker"
    max_step = 40

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        self.move(*continuous)
        self.add_reward(-1 / self.max_step)
        if self.has_arrived:
            self.add_reward(0.8)
            self.end_episode()


class Racer(Walker):
    """Walks, and leaves the rest to the match that it is in."""

    behavior_name = "Racer"
    max_step = 40

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        self.move(*continuous)
        self.add_reward(-1 / self.max_step)


class Race:
    """A match with a winner: the first to arrive gets 1, and the other -1."""

    def __init__(self, academy: Academy) -> None:
        course = academy.random.random()  # both draw the same courses, so that skill decides
        self.racers = [Racer(academy, team, random.Random(course)) for team in (0, 1)]
        academy.fixed_updates.append(self.fixed_update)

    def fixed_update(self) -> None:
        arrived = [racer.has_arrived for racer in self.racers]
        if any(arrived):
            for racer, has_arrived in zip(self.racers, arrived):
                racer.set_reward(0.0 if all(arrived) else 1.0 if has_arrived else -1.0)
                racer.end_episode()


class Gatherer(Walker):
    """Earns a point for each target, and pays a little for effort."""

    behavior_name = "Gatherer"

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        self.move(*continuous)
        self.add_reward(-0.001 * sum(value**2 for value in continuous))
        if self.has_arrived:
            self.add_reward(1.0)
            self.place_target()


class Harvest:
    """A match on points, whose last step says nothing. Its clock takes no notice of a reset."""

    def __init__(self, academy: Academy) -> None:
        self.gatherers = [Gatherer(academy, team) for team in (0, 1)]
        self.clock = 0
        academy.fixed_updates.append(self.fixed_update)

    def fixed_update(self) -> None:
        self.clock += 1
        if self.clock % 40 == 0:
            for gatherer in self.gatherers:
                gatherer.end_episode()


class Rescuer(Walker):
    """A member of a team, which decides at every second step."""

    behavior_name = "Rescuer"
    decision_period = 2
    speed = 0.1

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        self.move(*continuous)


class Rescue:
    """A team of three. The first two to arrive are lost, and only the last is there to get the group's reward."""

    def __init__(self, academy: Academy) -> None:
        self.academy = academy
        self.group = Group(academy)
        self.rescuers = [Rescuer(academy) for _ in range(3)]
        self.rescuers[1].decision_step = 1
        self.begin()
        academy.fixed_updates.append(self.fixed_update)

    def begin(self) -> None:
        self.clock = 0
        for rescuer in self.rescuers:
            rescuer.enable()
            self.group.register(rescuer)

    def fixed_update(self) -> None:
        self.clock += 1
        for rescuer in self.rescuers:
            if rescuer.enabled and rescuer.has_arrived and len(self.group.members) > 1:
                rescuer.disable()
        has_won = any(rescuer.enabled and rescuer.has_arrived for rescuer in self.rescuers)
        if has_won or self.clock >= 80:
            self.academy.stats.add("Rescue/Success", float(has_won))
            self.group.add_group_reward(1 - self.clock / 160 if has_won else 0.0)
            self.group.end_group_episode(interrupted=not has_won)
            self.begin()


class Runner(Agent):
    """Runs along a line to the finish. The checkpoint pays each time that it is entered, which can be farmed."""

    behavior_name = "Runner"
    continuous_actions = 1
    max_step = 60

    def __init__(self, academy: Academy) -> None:
        super().__init__(academy)
        self.x = 0.0
        self.checkpoint_reward = 0.1
        academy.parameters.register_callback("checkpoint_reward", self.set_checkpoint_reward)
        self.enable()

    def set_checkpoint_reward(self, reward: float) -> None:
        self.checkpoint_reward = reward

    def on_episode_begin(self) -> None:
        self.x = self.academy.random.uniform(-1, -0.6)

    def collect_observations(self) -> Sequence[float]:
        return [self.x, float(self.x >= 0)]

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        before = self.x
        self.x = max(-1.0, self.x + 0.25 * continuous[0])
        if before < 0 <= self.x:
            self.add_reward(self.checkpoint_reward)
        has_won = self.x >= 1
        if has_won or self.step_count >= self.max_step:
            self.academy.stats.add("Race/Win", float(has_won))
        if has_won:
            self.add_reward(1.0)
            self.end_episode()


class NimPlayer(Agent):
    """Takes one to three stones when it is its turn, and is asked again after an illegal move."""

    behavior_name = "Nim"
    discrete_branches = (4,)
    decision_period = 0

    def __init__(self, academy: Academy, team: int, table: Nim) -> None:
        super().__init__(academy, team)
        self.table = table
        self.enable()

    def collect_observations(self) -> Sequence[float]:
        return [float(self.table.stones == stones) for stones in range(1, 12)]

    def masked_actions(self) -> Sequence[bool]:
        return [not 0 < taken <= self.table.stones for taken in range(4)]

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        if not self.masked_actions()[discrete[0]]:
            self.table.take(discrete[0])


class Nim:
    """A board game in turns: whoever takes the last stone wins."""

    def __init__(self, academy: Academy) -> None:
        self.academy = academy
        self.players = [NimPlayer(academy, team, self) for team in (0, 1)]
        self.begin()
        academy.fixed_updates.append(self.fixed_update)

    def fixed_update(self) -> None:
        self.players[self.turn].request_decision()

    def begin(self) -> None:
        self.stones = self.academy.random.randint(5, 11)
        self.turn = 0

    def take(self, stones: int) -> None:
        self.stones -= stones
        if self.stones:
            self.turn = 1 - self.turn
            return
        for player in self.players:
            player.set_reward(1.0 if player.team == self.turn else -1.0)
            player.end_episode()
        self.begin()


class Duelist(Agent):
    """Picks rock, paper or scissors, and answers the sign that it is shown."""

    behavior_name = "Duelist"
    discrete_branches = (3, 4)

    def __init__(self, academy: Academy, team: int) -> None:
        super().__init__(academy, team)
        self.sign = 0
        self.choice: tuple[int, bool] | None = None
        self.enable()

    def on_episode_begin(self) -> None:
        self.sign = self.academy.random.randrange(4)
        self.choice = None

    def collect_observations(self) -> Sequence[float]:
        return [float(self.sign == sign) for sign in range(4)]

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        self.choice = discrete[0], discrete[1] == self.sign


class Duel:
    """A game whose strategies beat each other in a circle. Skill decides first, and between equals the weapon does."""

    def __init__(self, academy: Academy) -> None:
        self.duelists = [Duelist(academy, team) for team in (0, 1)]
        academy.fixed_updates.append(self.fixed_update)

    def fixed_update(self) -> None:
        first, second = (duelist.choice for duelist in self.duelists)
        if first and second:
            lead = first[1] - second[1] or (first[0] - second[0] + 1) % 3 - 1
            for duelist, reward in zip(self.duelists, (lead, -lead)):
                duelist.set_reward(float(reward))
                duelist.end_episode()


# What sets up one area of each game, and how many areas its scene has.
GAMES: dict[str, tuple[Callable[[Academy], object], int]] = {
    "seeker": (Seeker, 16),
    "race": (Race, 8),
    "harvest": (Harvest, 8),
    "rescue": (Rescue, 8),
    "track": (Runner, 16),
    "nim": (Nim, 8),
    "duel": (Duel, 16),
    "maze": (Explorer, 16),
    "corridor": (Wanderer, 16),
    "forage": (Forager, 16),
    "spot": (Spotter, 16),
}


def load_scene(academy: Academy) -> None:
    set_up_area, areas = GAMES[academy.options.game]
    for _ in range(areas * academy.num_areas):
        set_up_area(academy)


def main() -> None:
    ignore_ctrl_c()
    parser = unity_arguments()
    parser.add_argument("--game", choices=GAMES, default="seeker")
    Academy(parser.parse_known_args()[0]).run(load_scene)
