"""Small games with one classic mistake each, and healthy ones that resemble them. It runs in the trainer's Python."""

import math
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path[0] = str(Path(__file__).parents[2] / "src/mlagents_mcp/inside")

from player import academy, channels, games  # noqa: E402
from player.agent import Agent  # noqa: E402


class Roller(Agent):
    """Rolls to a target on a platform, and may fall off."""

    behavior_name = "Roller"
    continuous_actions = 2
    max_step = 50
    step_cost = 0.01
    effort_cost = 0.0
    for_arriving = 1.0
    for_falling = -1.0
    has_walls = False

    def __init__(self, player):
        super().__init__(player)
        self.place = self.target = 0j
        self.enable()

    def on_episode_begin(self):
        self.place = complex(self.academy.random.uniform(-0.3, 0.3), self.academy.random.uniform(-0.3, 0.3))
        angle = self.academy.random.uniform(0, 2 * math.pi)
        self.target = self.place + 0.6 * complex(math.cos(angle), math.sin(angle))

    def collect_observations(self):
        return [self.place.real, self.place.imag, self.target.real, self.target.imag]

    def shaping(self, before):
        return 0.0

    def finish(self, reward, has_won):
        self.academy.stats.add("Success", float(has_won))
        self.add_reward(reward)
        self.end_episode()

    def on_action_received(self, continuous, discrete):
        before = abs(self.target - self.place)
        move = complex(*continuous)
        self.place += 0.2 * move
        if self.has_walls:
            self.place = complex(max(-1, min(1, self.place.real)), max(-1, min(1, self.place.imag)))
        self.add_reward(self.shaping(before) - self.step_cost - self.effort_cost * abs(move))
        if abs(self.target - self.place) < 0.15:
            self.finish(self.for_arriving, True)
        elif max(abs(self.place.real), abs(self.place.imag)) > 1:
            self.finish(self.for_falling, False)


class Shaped(Roller):
    def shaping(self, before):
        return before - abs(self.target - self.place)


class Tutorial(Roller):
    """As in Unity's own tutorial: no Max Step, no cost, no penalty, and a height that never changes."""

    max_step = 0
    step_cost = for_falling = 0.0

    def collect_observations(self):
        return [*super().collect_observations(), 0.5]


class OnlyTimeCosts(Roller):
    """Arriving ends the cost, and pays nothing more."""

    for_arriving = 0.0
    has_walls = True


class SlowDecisions(Roller):
    decision_period = 3
    max_step = 100
    step_cost = 0.005


class NamedParts(games.Runner):
    def add_reward(self, reward):
        super().add_reward(reward)
        self.academy.stats.add("Reward/Finish" if reward == 1 else "Reward/Checkpoint", reward, channels.SUM)


class Balancer(Agent):
    """Keeps a pole up. Running out of time is success."""

    behavior_name = "Balancer"
    continuous_actions = 1
    max_step = 80
    first_tilt = 0.2

    def __init__(self, player):
        super().__init__(player)
        self.tilt = self.spin = 0.0
        self.enable()

    def on_episode_begin(self):
        self.tilt = self.academy.random.uniform(-self.first_tilt, self.first_tilt)
        self.spin = 0.0

    def collect_observations(self):
        return [self.tilt, 5 * self.spin]

    def on_action_received(self, continuous, discrete):
        self.spin += 0.02 * self.tilt + 0.03 * continuous[0]
        self.tilt += self.spin
        if abs(self.tilt) > 1:
            self.set_reward(-1.0)
            self.end_episode()
        else:
            self.add_reward(0.1)


class OnlyFallingCosts(Balancer):
    def add_reward(self, reward):
        pass


class OneGuess(Agent):
    """Each episode is one decision."""

    behavior_name = "Guesser"
    discrete_branches = (2,)

    def __init__(self, player):
        super().__init__(player)
        self.side = 0
        self.enable()

    def on_episode_begin(self):
        self.side = self.academy.random.randrange(2)

    def collect_observations(self):
        return [self.side]

    def on_action_received(self, continuous, discrete):
        self.add_reward(1.0 if discrete[0] == self.side else -1.0)
        self.end_episode()


class NeverEnds(Roller):
    max_step = 0
    has_walls = True

    def finish(self, reward, has_won):
        self.add_reward(reward)
        self.on_episode_begin()


class WrongTag(Roller):
    """The collision with the target is never noticed."""

    has_walls = True

    def finish(self, reward, has_won):
        pass


class CostlyMoves(Roller):
    step_cost = 0.0
    effort_cost = 0.1
    for_arriving = 0.2
    has_walls = True


class CostlyTime(Roller):
    step_cost = 0.2
    for_arriving = 0.1
    for_falling = 0.0

    def on_episode_begin(self):
        self.place = complex(0.9, self.academy.random.uniform(-0.3, 0.3))
        self.target = complex(0.0, self.academy.random.uniform(-0.3, 0.3))


class PaidTooLate(Roller):
    def finish(self, reward, has_won):
        self.end_episode()
        self.add_reward(reward)


class PaidForLiving(Roller):
    step_cost = -0.1


class PaidForBeingNear(Roller):
    def shaping(self, before):
        return 0.3 * max(0.0, 1 - abs(self.target - self.place) / 0.5)


class WrongSign(Roller):
    for_arriving = -1.0
    for_falling = 1.0


class NothingObserved(Roller):
    def collect_observations(self):
        return [0.0] * 4


class TargetLeftOut(Roller):
    """Space Size is 4, and Unity fills in what the script does not add."""

    def collect_observations(self):
        return [self.place.real, self.place.imag, 0.0, 0.0]


class ObservedOnce(Roller):
    def on_episode_begin(self):
        super().on_episode_begin()
        self.seen = super().collect_observations()

    def collect_observations(self):
        return self.seen


class WorldCoordinates(Roller):
    def collect_observations(self):
        return [800 + 100 * value for value in super().collect_observations()]


class StartsInTheGoal(Roller):
    def on_action_received(self, continuous, discrete):
        self.finish(1.0, True)


class AlreadyBalanced(Balancer):
    first_tilt = 0.0


class BlankCamera(games.Spotter):
    def write_sensors(self, observations):
        observations.add(shape=[1, 20, 20], name="CameraSensor").float_data.data.extend([0.0] * 400)


def load_scene(player):
    for _ in range(player.options.agents):
        globals()[player.options.game](player)


if __name__ == "__main__":
    academy.ignore_ctrl_c()
    parser = academy.unity_arguments()
    parser.add_argument("--game")
    parser.add_argument("--agents", type=int, default=16)
    academy.Academy(parser.parse_known_args()[0]).run(load_scene)
