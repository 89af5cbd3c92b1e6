"""Trains the jobs on its input, one line of JSON each, and stores their curves. It runs in the trainer's Python.

The learning is the real trainer's, with the plugin's speed-ups. To afford hundreds of runs, each is a fork of this
process, so that torch is imported once; the player is in the same process; and no model is exported unless the job has
a folder for its `results`.
"""

import gc
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import gym_player
import torch._dynamo  # or each run's optimizer would import it again
from line import Line
from mlagents.trainers import learn
from mlagents.trainers.env_manager import EnvironmentStep
from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver
from mlagents.trainers.settings import RunOptions
from mlagents.trainers.simple_env_manager import SimpleEnvManager
from mlagents.trainers.stats import StatsWriter
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel
from plugin import league, learning, speedups


class RewardCurves(StatsWriter):
    """Keeps the rewards that the trainer would write for TensorBoard."""

    def __init__(self):
        self.points = {}

    def write_stats(self, category, values, step):
        for key, summary in values.items():
            if key.endswith(("Cumulative Reward", "Win Rate")):
                self.points.setdefault(key, []).append([step, float(summary.aggregated_value)])


class OneGame(SimpleEnvManager):
    """As the trainer's usual manager does, it sends no actions in a step in which nobody has asked for one."""

    def _step(self):
        self.previous_all_action_info = self._take_step(self.previous_step)
        for brain, actions in self.previous_all_action_info.items():
            if len(actions.agent_ids):
                self.env.set_actions(brain, actions.env_action)
        self.env.step()
        self.previous_step = EnvironmentStep(self._generate_all_results(), 0, self.previous_all_action_info, {})
        return [self.previous_step]


def connect(make_environment, *_):
    parameters = EnvironmentParametersChannel()
    return OneGame(make_environment(0, [parameters, StatsSideChannel()]), parameters)


def run_trainer(job):
    curves = RewardCurves()
    applied, _ = speedups.apply("exact")
    for name in {"observations", "actions"}.intersection(applied):
        speedups.module_of(name).apply()
    learning.install(job["learner"], None, lambda *_, **__: None)
    if not job.get("results"):
        TorchModelSaver.export = TorchModelSaver.copy_final_model = lambda *_: None
    if job.get("league"):
        league.install(Path(job["results"], "league"), True)
    learn.SubprocessEnvManager = connect
    learn.register_stats_writer_plugins = lambda _: [curves]
    with tempfile.TemporaryDirectory() as results:
        saving = {"results_dir": job.get("results", results), "force": True}  # a stopped try leaves its folder
        options = RunOptions.from_dict(job["config"] | {"checkpoint_settings": saving})
        learn.run_training(job["seed"], options, 1)
    return curves.points


def train(job):
    torch.set_num_threads(1)
    if job.get("player") == "test":
        sys.path.insert(1, str(Path(__file__).parents[2] / "tests"))
        from support import player as test_player

        player = test_player.Player(test_player.switches().parse_args(job["switches"]))
        line = Line(player, test_player.Player.load_scene)
    else:
        player = gym_player.academy.Academy(gym_player.switches().parse_args(job["switches"]))
        line = Line(player, gym_player.load_scene)
    UnityEnvironment._get_communicator = lambda *_: line
    summaries = {}
    if job["learner"] == "stable-baselines3":
        import peer

        peer.train(job["steps"], job["seed"], player)
    else:
        summaries = run_trainer(job)
    unfinished = Path(job["path"]).with_suffix(".part")
    unfinished.write_text(json.dumps({"curves": summaries, "episodes": line.curve()}))
    unfinished.replace(job["path"])


if __name__ == "__main__":
    # On one core, the trainer and the player take turns much faster.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(sys.argv[1]) % len(cores)]})
    learn.register_trainer_plugins()
    gc.freeze()
    for text in sys.stdin.readlines():
        run = multiprocessing.get_context("fork").Process(target=train, args=(json.loads(text),))
        run.start()
        run.join()
        if run.exitcode:
            sys.exit(f"This job failed: {text}")
