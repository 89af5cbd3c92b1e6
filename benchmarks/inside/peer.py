"""stable-baselines3's PPO with its own defaults, VecNormalize and a buffer of 2,048 steps, on the same player."""

import numpy as np
import torch
from gymnasium import spaces
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize


def _flat(steps):
    return np.concatenate([sensor.reshape(len(steps), -1) for sensor in steps.obs], axis=1)


class Agents(VecEnv):
    """The agents of a game in which all decide at every step. Gymnasium's tasks keep their own range of actions."""

    def __init__(self, seed, player):
        self.unity = UnityEnvironment(seed=seed)
        self.unity.reset()
        ((self.brain, spec),) = self.unity.behavior_specs.items()
        self.actions = spec.action_spec
        self.render_mode = None
        agent = player.agents[0]
        gym_actions = agent.env.action_space if hasattr(agent, "env") else None
        action_space = gym_actions or spaces.MultiDiscrete(self.actions.discrete_branches)
        agents, size = self.reset().shape
        super().__init__(agents, spaces.Box(-np.inf, np.inf, (size,)), action_space)

    def reset(self):
        return _flat(self.unity.get_steps(self.brain)[0])

    def step_async(self, actions):
        if self.actions.continuous_size:
            self.unity.set_actions(self.brain, ActionTuple(continuous=actions / self.action_space.high))
        else:
            self.unity.set_actions(self.brain, ActionTuple(discrete=actions.reshape(self.num_envs, -1)))

    def step_wait(self):
        self.unity.step()
        deciding, ending = self.unity.get_steps(self.brain)
        rewards = deciding.reward.copy()
        dones = np.zeros(self.num_envs, bool)
        infos = [{} for _ in rewards]
        for index, agent in enumerate(ending.agent_id):
            place = deciding.agent_id_to_index[agent]
            rewards[place] = ending.reward[index]
            dones[place] = True
            infos[place]["terminal_observation"] = _flat(ending)[index]
            infos[place]["TimeLimit.truncated"] = bool(ending.interrupted[index])
        return _flat(deciding), rewards, dones, infos

    def get_attr(self, attr_name, indices=None):
        return [getattr(self, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs

    def close(self):
        self.unity.close()

    def set_attr(self, *_, **__):
        raise NotImplementedError

    env_method = set_attr


def train(steps, seed, player):
    env = VecNormalize(Agents(seed, player))
    # These two change nothing that it learns, and save it a third of its time.
    torch.distributions.Distribution.set_default_validate_args(False)
    policy = {"optimizer_kwargs": {"fused": True, "eps": 1e-5}}
    PPO("MlpPolicy", env, n_steps=2048 // env.num_envs, policy_kwargs=policy, seed=seed, device="cpu").learn(steps)
