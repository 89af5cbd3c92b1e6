"""The bundled games in which an agent has to find its way: with a rare reward, with rays, and with a camera."""

from __future__ import annotations

import math
from typing import Any, Sequence

from .academy import Academy
from .agent import Agent

_DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))


class Explorer(Agent):
    """Crosses two rooms to the exit. Every step costs the same, so only arriving says anything."""

    behavior_name = "Explorer"
    discrete_branches = (4,)
    max_step = 100
    side = 9
    wall = 4  # a column, with a door in the first row

    def __init__(self, academy: Academy) -> None:
        super().__init__(academy)
        self.x = self.y = 0
        self.enable()

    def on_episode_begin(self) -> None:
        self.x = self.academy.random.randrange(self.wall)
        self.y = self.academy.random.randrange(self.side)

    def collect_observations(self) -> Sequence[float]:
        return [self.x / self.side, self.y / self.side]

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        right, up = _DIRECTIONS[discrete[0]]
        x, y = self.x + right, self.y + up
        if 0 <= x < self.side and 0 <= y < self.side and (x != self.wall or y == 0):
            self.x, self.y = x, y
        self.add_reward(-1 / self.max_step)
        if (self.x, self.y) == (self.side - 1, 3):
            self.add_reward(1.0)
            self.end_episode()


class Forager(Agent):
    """Turns and walks among food and poison, which it sees only with seven rays."""

    behavior_name = "Forager"
    discrete_branches = (3, 2)
    max_step = 100
    rays = tuple(math.radians(angle) for angle in (0, -15, 15, -35, 35, -60, 60))
    ray_length = 1.5
    radius = 0.15

    def __init__(self, academy: Academy) -> None:
        super().__init__(academy)
        self.position = 0j
        self.heading = 0.0
        self.items = [0j] * 6  # every second one is poison
        self.enable()

    def _anywhere(self) -> complex:
        return complex(self.academy.random.uniform(-1, 1), self.academy.random.uniform(-1, 1))

    def on_episode_begin(self) -> None:
        self.position = self._anywhere()
        self.heading = self.academy.random.uniform(0, 2 * math.pi)
        self.items = [self._anywhere() for _ in self.items]

    def write_sensors(self, observations: Any) -> None:
        """As Unity's ray sensor has it: for each ray a flag for each tag, one for a miss, and the distance."""
        values: list[float] = []
        offsets = [item - self.position for item in self.items]
        for ray in self.rays:
            turn = complex(math.cos(self.heading + ray), -math.sin(self.heading + ray))
            nearest, tag = self.ray_length, 2
            for index, offset in enumerate(offsets):
                seen = offset * turn
                if 0 < seen.real < nearest and abs(seen.imag) < self.radius:
                    nearest, tag = seen.real, index % 2
            values += (tag == 0, tag == 1, tag == 2, nearest / self.ray_length)
        observations.add(shape=[len(values)], name="RayPerceptionSensor").float_data.data.extend(map(float, values))

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        self.heading += 0.35 * (0, -1, 1)[discrete[0]]
        x = self.position.real + 0.1 * discrete[1] * math.cos(self.heading)
        y = self.position.imag + 0.1 * discrete[1] * math.sin(self.heading)
        self.position = complex(max(-1.0, min(1.0, x)), max(-1.0, min(1.0, y)))
        for index, item in enumerate(self.items):
            if abs(item - self.position) < self.radius:
                self.add_reward(-1.0 if index % 2 else 1.0)
                self.items[index] = self._anywhere()


class Spotter(Agent):
    """Walks to a target on a grid, which it sees only from above, through a grey camera."""

    behavior_name = "Spotter"
    discrete_branches = (4,)
    max_step = 30
    cells = 5
    cell_pixels = 4

    def __init__(self, academy: Academy) -> None:
        super().__init__(academy)
        self.place = self.target = (0, 0)
        self.enable()

    def on_episode_begin(self) -> None:
        first, second = self.academy.random.sample(range(self.cells**2), 2)
        self.place, self.target = divmod(first, self.cells), divmod(second, self.cells)

    def write_sensors(self, observations: Any) -> None:
        side = self.cells * self.cell_pixels
        pixels = [0.0] * side**2
        for (x, y), brightness in ((self.target, 0.5), (self.place, 1.0)):
            for row in range(y * self.cell_pixels, (y + 1) * self.cell_pixels):
                start = row * side + x * self.cell_pixels
                pixels[start : start + self.cell_pixels] = [brightness] * self.cell_pixels
        observations.add(shape=[1, side, side], name="CameraSensor").float_data.data.extend(pixels)

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        right, up = _DIRECTIONS[discrete[0]]
        x, y = self.place[0] + right, self.place[1] + up
        if 0 <= x < self.cells and 0 <= y < self.cells:
            self.place = (x, y)
        self.add_reward(-1 / self.max_step)
        if self.place == self.target:
            self.add_reward(1.0)
            self.end_episode()


class Wanderer(Agent):
    """Follows a corridor that winds through a square, and is paid only at its end. `path_len` is its length."""

    behavior_name = "Wanderer"
    discrete_branches = (4,)
    max_step = 60
    width = 6
    cells = 30

    def __init__(self, academy: Academy) -> None:
        super().__init__(academy)
        rows = [[(x, y) for x in range(self.width)] for y in range(0, 2 * self.width, 2)]
        self.path: list[tuple[int, int]] = []
        for number, row in enumerate(rows):
            self.path += row[::-1] if number % 2 else row
            self.path.append((self.path[-1][0], self.path[-1][1] + 1))
        self.cell = 0
        self.length = self.cells
        self.enable()

    def on_episode_begin(self) -> None:
        self.cell = 0
        self.length = int(self.academy.parameters.get_with_default("path_len", self.cells))

    def collect_observations(self) -> Sequence[float]:
        x, y = self.path[self.cell]
        return [x / self.width, y / self.width]

    def on_action_received(self, continuous: Sequence[float], discrete: Sequence[int]) -> None:
        right, up = _DIRECTIONS[discrete[0]]
        x, y = self.path[self.cell]
        if (x + right, y + up) in self.path:
            self.cell = self.path.index((x + right, y + up))
        has_arrived = self.cell >= self.length - 1
        if has_arrived or self.step_count >= self.max_step:
            self.academy.stats.add("Corridor/Success", float(has_arrived))
        if has_arrived:
            self.add_reward(1.0)
            self.end_episode()
