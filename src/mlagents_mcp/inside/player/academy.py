"""The game's side of the ML-Agents protocol, in which the trainer is the server and is asked for actions."""

from __future__ import annotations

import argparse
import itertools
import os
import random
import signal
import sys
from typing import Any, Callable

from . import channels
from .agent import Agent

EDITOR_PORT = 5004

_OK = 200
_RESET, _QUIT = 1, 2


class Quit(Exception):
    """Ends the game, because the trainer has said so."""


class Academy:
    """Connects to the trainer, and steps the agents in the order in which Unity does."""

    api_version = "1.5.0"
    package_version = "3.0.0"

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.agents: list[Agent] = []
        self.parameters = channels.EnvironmentParameters(self.log)
        self.stats = channels.StatsRecorder()
        self.random = random.Random()
        self.num_areas = 1
        self.group_ids = itertools.count(1)
        self.step_count = 0
        self.total_step_count = 0
        self.fixed_updates: list[Callable[[], None]] = []
        self.on_environment_reset: list[Callable[[], None]] = []
        self._agent_ids = itertools.count()
        self._waiting: dict[str, list[Agent]] = {}
        self._announced: set[str] = set()
        self._log_file = open(options.log_file or os.devnull, "w", encoding="utf-8", errors="replace")  # noqa: SIM115

    def log(self, text: str) -> None:
        print(text, file=self._log_file, flush=True)

    def run(self, load_scene: Callable[[Academy], object]) -> None:
        import grpc
        from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub

        with grpc.insecure_channel(f"localhost:{self.options.port}", [("grpc.enable_http_proxy", 0)]) as channel:
            self.play(UnityToExternalProtoStub(channel).Exchange, load_scene)

    def play(self, exchange: Callable[[Any], Any], load_scene: Callable[[Academy], object]) -> None:
        """`exchange` sends a message to the trainer, and returns its reply."""
        import grpc
        from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

        self.exchange = exchange
        self.message_type = UnityMessageProto
        self._outgoing = UnityMessageProto(header={"status": _OK})
        try:
            self._connect()
        except (grpc.RpcError, Quit):
            self.log(
                f"Couldn't connect to trainer on port {self.options.port} using API version {self.api_version}. "
                "Will perform inference instead."
            )
            return
        try:
            load_scene(self)
            self._reset()
            while True:
                self.step()
        except grpc.RpcError as error:
            self.log(f"The connection to the trainer ended: {error.code().name}")
        except Quit:
            self.log("Shutting down.")

    def _ask(self, message: Any) -> Any:
        reply = self.exchange(message)
        if reply.header.status != _OK or reply.unity_input.rl_input.command == _QUIT:
            raise Quit
        channels.receive(reply.unity_input.rl_input.side_channel, self.parameters, self.log)
        return reply.unity_input

    def _connect(self) -> None:
        """This comes before any script of the game. So no callback hears the first parameters, or the first reset."""
        hello = self.message_type(header={"status": _OK})
        academy = hello.unity_output.rl_initialization_output
        academy.name = "AcademySingleton"
        academy.communication_version = self.api_version
        academy.package_version = self.package_version
        academy.capabilities.baseRLCapabilities = True
        welcome = self._ask(hello).rl_initialization_input
        self.num_areas = max(1, getattr(welcome, "num_areas", 1))
        self.log(f"Connected to the trainer on port {self.options.port}.")
        self.log(f"seed: {welcome.seed}\nnum_areas: {self.num_areas}")
        self._ask(self.message_type(header={"status": _OK}))
        self.random.seed(welcome.seed)

    def register(self, agent: Agent) -> int:
        self.agents.append(agent)
        return next(self._agent_ids)

    def queue(self, agent: Agent, *, wants_action: bool) -> Any:
        """Returns an empty entry in the next message. A behavior is announced with its first entry, however late."""
        brain = agent.brain
        output = self._outgoing.unity_output
        if brain not in self._announced:
            self._announced.add(brain)
            spec = output.rl_initialization_output.brain_parameters.add(brain_name=brain, is_training=True).action_spec
            spec.num_continuous_actions = agent.continuous_actions
            spec.num_discrete_actions = len(agent.discrete_branches)
            spec.discrete_branch_sizes.extend(agent.discrete_branches)
        if wants_action:
            self._waiting.setdefault(brain, []).append(agent)
        return output.rl_output.agentInfos[brain].value.add()

    def _reset(self) -> None:
        self.step_count = 0
        for listener in self.on_environment_reset:
            listener()
        for agent in list(self.agents):
            agent.reset()

    def step(self) -> None:
        for agent in self.agents:
            agent.before_step(self.step_count)
        self.step_count += 1
        self.total_step_count += 1
        for agent in self.agents:
            agent.send_state()
        if self.agents and self._outgoing.unity_output.rl_output.agentInfos:
            self.decide()
        for agent in list(self.agents):
            if agent.enabled:
                agent.act()
        for fixed_update in self.fixed_updates:
            fixed_update()

    def decide(self) -> None:
        message, waiting = self._outgoing, self._waiting
        self._outgoing = self.message_type(header={"status": _OK})
        self._waiting = {}
        message.unity_output.rl_output.side_channel = self.stats.take()
        order = self._ask(message).rl_input
        if order.command == _RESET:  # the step then goes on, with actions of zero
            self._reset()
            return
        # Actions carry no agent ids. They arrive in the order in which the agents asked for them.
        for brain, agents in waiting.items():
            for agent, action in zip(agents, order.agent_actions[brain].value):
                agent.receive(action)


def unity_arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--mlagents-port", dest="port", type=int, default=EDITOR_PORT)
    parser.add_argument("-logFile", "-logfile", dest="log_file")
    return parser


def ignore_ctrl_c() -> None:
    """A Unity build on Windows has no console, so the Ctrl-C that stops the trainer never reaches it."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
