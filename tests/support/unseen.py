"""Five games that a model wrote without sight of the rules: three faulty, two healthy. Run in the trainer's Python."""

import math
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path[0] = str(Path(__file__).parents[2] / "src/mlagents_mcp/inside")

from player import academy  # noqa: E402
from player.agent import Agent  # noqa: E402


def clamp(value, limit=1.0):
    return max(-limit, min(limit, value))


class Flapper(Agent):
    """A bird flaps through pipes, but it observes the first pipe's gap all episode, and never the next one's."""

    behavior_name = "Flapper"
    discrete_branches = (2,)
    decision_period = 2
    max_step = 240

    def __init__(self, player):
        super().__init__(player)
        self.enable()

    def on_episode_begin(self):
        self.height = 0.0
        self.climb = 0.0
        self.spawn_pipe()
        self.target_gap = self.gap  # kept, because finding the pipe in each frame is slow

    def spawn_pipe(self):
        self.frames_to_pipe = 30
        self.gap = self.academy.random.uniform(-0.55, 0.55)

    def collect_observations(self):
        return [self.height, self.climb * 10, self.frames_to_pipe / 30, self.target_gap - self.height]

    def on_action_received(self, continuous, discrete):
        if discrete[0] == 1:
            self.climb = 0.045
        else:
            self.climb = max(-0.09, self.climb - 0.02)
        self.height += self.climb
        self.frames_to_pipe -= 1
        is_at_pipe = self.frames_to_pipe == 0
        has_hit_pipe = is_at_pipe and abs(self.height - self.gap) > 0.28
        if has_hit_pipe or abs(self.height) > 1:
            self.set_reward(-1.0)
            self.end_episode()
            return
        self.add_reward(0.005)
        if is_at_pipe:
            self.add_reward(0.5)
            self.spawn_pipe()


class Gunner(Agent):
    """A turret shoots three drones, but its time penalty uses set_reward, which wipes out what a shot has earned."""

    behavior_name = "Gunner"
    discrete_branches = (3, 2)  # turn, fire
    max_step = 100

    def __init__(self, player):
        super().__init__(player)
        self.enable()

    def on_episode_begin(self):
        self.aim = 0.0
        self.reload = 0
        self.drones_left = 3
        self.spawn_drone()

    def spawn_drone(self):
        self.bearing = self.academy.random.uniform(-80, 80)

    def collect_observations(self):
        return [self.aim / 90, (self.bearing - self.aim) / 90, float(self.reload == 0), self.drones_left / 3]

    def on_action_received(self, continuous, discrete):
        self.aim = clamp(self.aim + (0, -8, 8)[discrete[0]], 90)
        if self.reload > 0:
            self.reload -= 1
        elif discrete[1] == 1:
            self.shoot()
        self.set_reward(-1 / self.max_step)  # so that it hurries
        if self.drones_left == 0:
            self.end_episode()

    def shoot(self):
        self.reload = 3
        if abs(self.bearing - self.aim) < 10:
            self.add_reward(1.0)
            self.drones_left -= 1
            self.spawn_drone()
        else:
            self.add_reward(-0.02)  # so that it does not spray


class Driver(Agent):
    """A car keeps its lane on a winding road, but each step costs and a crash is free, so crashing early pays best."""

    behavior_name = "Driver"
    continuous_actions = 1
    decision_period = 3
    road_length = 30.0

    def __init__(self, player):
        super().__init__(player)
        self.enable()

    def on_episode_begin(self):
        self.offset = self.academy.random.uniform(-0.3, 0.3)
        self.phase = self.academy.random.uniform(0, math.tau)
        self.heading = 0.0
        self.travelled = 0.0

    def bend(self):
        return math.sin(self.phase + self.travelled / 3)

    def collect_observations(self):
        return [self.offset, self.heading, self.bend(), self.travelled / self.road_length]

    def on_action_received(self, continuous, discrete):
        self.heading = clamp(self.heading + 0.06 * clamp(continuous[0]) - 0.015 * self.bend(), 0.6)
        self.offset += 0.15 * math.sin(self.heading)
        self.travelled += 0.15 * math.cos(self.heading)
        self.add_reward(-0.01)  # for a fast lap
        self.add_reward(-0.02 * abs(self.offset))  # for the middle of the lane
        if abs(self.offset) > 1:
            self.end_episode()
        elif self.travelled >= self.road_length:
            self.add_reward(1.0)
            self.end_episode()


class Catcher(Agent):
    """A basket catches eight falling eggs, and is only ever fined for broken ones, so a perfect round scores zero."""

    behavior_name = "Catcher"
    continuous_actions = 1
    decision_period = 2

    def __init__(self, player):
        super().__init__(player)
        self.enable()

    def on_episode_begin(self):
        self.basket = 0.0
        self.eggs_left = 8
        self.drop_egg()

    def drop_egg(self):
        self.egg = self.academy.random.uniform(-0.8, 0.8)
        self.frames_to_fall = 16

    def collect_observations(self):
        return [self.basket, self.egg - self.basket, self.frames_to_fall / 16, self.eggs_left / 8]

    def on_action_received(self, continuous, discrete):
        self.basket = clamp(self.basket + 0.15 * clamp(continuous[0]))
        self.frames_to_fall -= 1
        if self.frames_to_fall > 0:
            return
        if abs(self.egg - self.basket) > 0.25:
            self.add_reward(-0.5)
        self.eggs_left -= 1
        if self.eggs_left == 0:  # a round always has all its eggs, so no fine can be dodged by ending it
            self.end_episode()
        else:
            self.drop_egg()


class Burglar(Agent):
    """A burglar fetches a key and opens a safe in a corridor, and is paid only at the end, with one to five stars."""

    behavior_name = "Burglar"
    discrete_branches = (3,)  # left, right, use
    rooms = 7
    turns = 40

    def __init__(self, player):
        super().__init__(player)
        self.enable()

    def on_episode_begin(self):
        self.room, self.key, self.safe = self.academy.random.sample(range(self.rooms), 3)
        self.has_key = False

    def collect_observations(self):
        to_key = 0 if self.has_key else self.key - self.room
        to_safe = self.safe - self.room
        return [to_key / 3, to_safe / 3, float(to_safe == 0), float(self.has_key), self.step_count / self.turns]

    def on_action_received(self, continuous, discrete):
        self.room = max(0, min(self.rooms - 1, self.room + (-1, 1, 0)[discrete[0]]))
        if self.room == self.key:
            self.has_key = True
        if discrete[0] == 2 and self.has_key and self.room == self.safe:
            self.finish(stars=3 + (self.step_count <= 20) + (self.step_count <= 12))
        elif self.step_count >= self.turns:
            self.finish(stars=2 if self.has_key else 1)

    def finish(self, stars):
        self.set_reward(float(stars))  # the same rating that a human player is shown
        self.end_episode()


def load_scene(player):
    for _ in range(player.options.agents):
        globals()[player.options.game](player)


if __name__ == "__main__":
    academy.ignore_ctrl_c()
    parser = academy.unity_arguments()
    parser.add_argument("--game")
    parser.add_argument("--agents", type=int, default=16)
    academy.Academy(parser.parse_known_args()[0]).run(load_scene)
