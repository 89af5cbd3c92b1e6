"""Runs the game for a caller that chooses the actions: `python game.py REQUEST.json`.

The caller pickles a method's name and arguments to standard input, and reads the result from standard output. Torch is
never imported, which saves several seconds.
"""

from __future__ import annotations

import importlib
import json
import logging
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, BinaryIO

QUIT_SECONDS = 3
PICKLE_PROTOCOL = 4  # the newest that every trainer's Python has


class Game:
    """A build or the Editor, driven through the trainer's own `mlagents_envs`."""

    def __init__(self, request: dict[str, Any]) -> None:
        import mlagents_envs
        from mlagents_envs import logging_util

        logging_util.set_log_level(logging.INFO)
        self.request = request
        self.channels_last = mlagents_envs.__version__.startswith("0.")
        self.env: Any = None
        self.communicator: Any = None

    def listen(self) -> None:
        """Opens the port. An Editor that is started before this plays without us."""
        from mlagents_envs.exception import UnityCommunicatorStoppedException
        from mlagents_envs.rpc_communicator import RpcCommunicator

        self.close()
        unity = self.request["unity"]
        if self.request["relay"]:
            relayed = importlib.import_module("plugin.relayed")
            self.communicator = relayed.RelayCommunicator(self.request["relay"], UnityCommunicatorStoppedException)
        else:
            self.communicator = RpcCommunicator(0, unity["base_port"], unity["timeout_wait"])

    def start(self, seed: int) -> dict[str, Any]:
        """Starts the build or waits for the Editor, and returns the first step. Unity takes a seed only now."""
        from mlagents_envs.environment import UnityEnvironment
        from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
        from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
        from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

        engine = EngineConfigurationChannel()
        engine.set_configuration_parameters(**self.request["engine"])
        parameters = EnvironmentParametersChannel()
        self.stats = StatsSideChannel()
        self.new_specs: dict[str, Any] = {}
        # It is kept before it connects, so that a player which never does can still be ended.
        self.env = UnityEnvironment.__new__(UnityEnvironment)
        self.env._get_communicator = lambda *_: self.communicator
        self.env._send_academy_parameters = self.greet
        self.env._update_behavior_specs = self.note_behaviors
        self.env.__init__(seed=seed, side_channels=[engine, parameters, self.stats], **self.request["unity"])
        send_parameters(parameters, self.request["parameters"], seed)
        self.env.reset()
        # The game's scripts have only now registered their callbacks.
        send_parameters(parameters, self.request["parameters"], seed + 1)
        return self.observe()

    def greet(self, parameters: Any) -> Any:
        """UnityEnvironment does not keep the player's versions, and we need them most when it rejects them."""
        output = type(self.env)._send_academy_parameters(self.env, parameters)
        hello = output.rl_initialization_output
        versions = {"api": hello.communication_version, "package": hello.package_version}
        Path(self.request["versions_file"]).write_text(json.dumps(versions))
        return output

    def note_behaviors(self, output: Any) -> None:
        type(self.env)._update_behavior_specs(self.env, output)
        for announced in output.rl_initialization_output.brain_parameters:
            for agent in output.rl_output.agentInfos[announced.brain_name].value[:1]:
                actions = self.env.behavior_specs[announced.brain_name].action_spec
                self.new_specs[announced.brain_name] = {
                    "sensors": [
                        (sensor.name, self.channels_first(tuple(sensor.shape)), bool(sensor.compression_type))
                        for sensor in agent.observations
                    ],
                    "continuous_actions": int(actions.continuous_size),
                    "discrete_branches": tuple(map(int, actions.discrete_branches)),
                }

    def channels_first(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[2], *shape[:2]) if self.channels_last and len(shape) == 3 else shape

    def step(self, actions: dict[str, Any]) -> dict[str, Any]:
        import numpy as np
        from mlagents_envs.base_env import ActionTuple

        for brain, (continuous, discrete) in actions.items():
            self.env.set_actions(brain, ActionTuple(np.array(continuous, np.float32), np.array(discrete, np.int32)))
        self.env.step()
        return self.observe()

    def observations(self, steps: Any) -> list[Any]:
        return [batch.transpose(0, 3, 1, 2) if self.channels_last and batch.ndim == 4 else batch for batch in steps.obs]

    def observe(self) -> dict[str, Any]:
        steps = {}
        for brain in self.env.behavior_specs:
            deciding, ending = self.env.get_steps(brain)
            if len(deciding) or len(ending):
                steps[brain] = (
                    rows(deciding.agent_id, deciding.reward, deciding.group_reward, deciding.group_id),
                    rows(ending.agent_id, ending.reward, ending.group_reward, ending.interrupted),
                    self.observations(deciding),
                    self.observations(ending) if len(ending) else [],
                    deciding.action_mask,
                )
        stats = {
            key: (entries[-1][1].name, [value for value, _ in entries])
            for key, entries in self.stats.get_and_reset_stats().items()
        }
        specs, self.new_specs = self.new_specs, {}
        return {"steps": steps, "stats": stats, "specs": specs}

    def close(self) -> None:
        env, self.env = self.env, None
        if getattr(env, "_loaded", False):
            env._close(QUIT_SECONDS)


def send_parameters(channel: Any, calls: dict[str, Any], seed: int) -> None:
    for number, (name, (method, values)) in enumerate(calls.items()):
        own_seed = [] if method == "set_float_parameter" else [(seed + 2 * number) % 2**31]
        getattr(channel, method)(name, *values, *own_seed)


def rows(*columns: Any) -> list[tuple[Any, ...]]:
    import numpy as np

    return list(zip(*(np.asarray(column).tolist() for column in columns)))


def take_over(number: int, mode: str, replacement: int) -> BinaryIO:
    """Keeps a standard stream for ourselves, so that neither a library nor the player can touch it."""
    stream: Any = os.fdopen(os.dup(number), mode)
    os.dup2(replacement, number)
    return stream  # type: ignore[no-any-return]


def read_calls(calls: BinaryIO, waiting: queue.SimpleQueue[Any], game: Game) -> None:
    """Passes on each call. When the caller is gone, the player is ended even if it has frozen or never connected."""
    try:
        while True:
            waiting.put(pickle.load(calls))
    except (EOFError, OSError, pickle.UnpicklingError):
        player = getattr(game.env, "_process", None)
        waiting.put(None)
        time.sleep(QUIT_SECONDS + 1)
        if player:
            player.kill()
        os._exit(1)


def main(request_path: str) -> None:
    sys.dont_write_bytecode = True
    calls = take_over(0, "rb", os.open(os.devnull, os.O_RDONLY))
    results = take_over(1, "wb", 2)
    importlib.import_module("plugin.loopback").apply()
    game = Game(json.loads(Path(request_path).read_bytes()))
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=read_calls, args=(calls, waiting, game), daemon=True).start()
    try:
        for method, arguments in iter(waiting.get, None):
            pickle.dump(getattr(game, method)(*arguments), results, PICKLE_PROTOCOL)
            results.flush()
    except Exception:
        traceback.print_exc()
    finally:
        game.close()


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)  # a gRPC thread that still waits on a dead player would hold up a normal exit
