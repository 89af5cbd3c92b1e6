"""The bundled player, which also serves Gymnasium's tasks, as in `--gym LunarLander-v3`."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "src/mlagents_mcp/inside"))

from player import academy, games
from player.agent import Agent

AGENTS = 16


class GymAgent(Agent):
    """Plays one copy of a task. Its continuous actions reach from -1 to 1, as every ML-Agents policy's do."""

    def __init__(self, player):
        import gymnasium

        super().__init__(player)
        self.options = player.options
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.env = gymnasium.make(self.options.gym, disable_env_checker=True)
        self.behavior_name = self.options.gym.partition("-")[0]
        if isinstance(self.env.action_space, gymnasium.spaces.Discrete):
            self.discrete_branches = (int(self.env.action_space.n),)
        else:
            self.continuous_actions = self.env.action_space.shape[0]
        self.observation, _ = self.env.reset(seed=player.random.getrandbits(31))
        # As with positions in world units beside small angles: sizes from 1,000 down to 0.1, and not centred.
        self.units = np.logspace(3, -1, len(self.observation))
        self.enable()

    def on_episode_begin(self):
        self.observation, _ = self.env.reset()

    def collect_observations(self):
        return ((self.observation + 2) * self.units if self.options.unscaled else self.observation).tolist()

    def on_action_received(self, continuous, discrete):
        action = discrete[0] if self.discrete_branches else np.array(continuous) * self.env.action_space.high
        self.observation, reward, has_ended, has_timed_out, _ = self.env.step(action)
        self.add_reward(float(reward) * self.options.reward_scale)
        if has_ended or has_timed_out:
            self.end_episode(interrupted=not has_ended)


def switches():
    parser = academy.unity_arguments()
    parser.add_argument("--game", choices=games.GAMES)
    parser.add_argument("--gym")
    parser.add_argument("--reward-scale", type=float, default=1.0)
    parser.add_argument("--unscaled", action="store_true")
    parser.add_argument("--speed", type=float, help="the most steps a second")
    return parser


def load_scene(player):
    if player.options.game:
        games.load_scene(player)
    else:
        for _ in range(AGENTS):
            GymAgent(player)
    if player.options.speed:
        decisions = sum(1 / agent.decision_period for agent in player.agents)
        player.fixed_updates.append(lambda: time.sleep(decisions / player.options.speed))


if __name__ == "__main__":
    academy.Academy(switches().parse_known_args()[0]).run(load_scene)
