"""Keeps the Editor connected while trainers and evaluations come and go: `python relay.py FOLDER`.

The Editor greets, and announces each behavior, only once for a press of Play. So this repeats both to each client.
Between two clients it plays by itself, slowly, since the Editor's window freezes while it waits for an answer.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import queue
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

import grpc
import mlagents_envs
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.rpc_utils import behavior_spec_from_proto
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

OK = 200
QUIT = UnityMessageProto(header={"status": 400}).SerializeToString()
IDLE_SECONDS = 0.02
TICK_SECONDS = 0.25
QUIT_SECONDS = 3


def sent_by(channel: Any) -> bytes:
    return bytes(SideChannelManager([channel]).generate_side_channel_messages())


class Client:
    """A trainer or an evaluation, and the behaviors that it has been told of."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.has_begun = False
        self.brains: set[str] = set()


class Relay:
    """Answers the Editor. `game/relay.py` describes its settings and its state."""

    def __init__(self, settings: dict[str, Any], private_folder: str) -> None:
        self.settings = settings
        self.listener = Listener(None if sys.platform == "win32" else os.path.join(private_folder, "relay"))
        self.state: dict[str, Any] = {"address": self.listener.address, "phase": "waiting", "specs": settings["specs"]}
        self.state["changed_at"] = time.time()
        self.lock = threading.Lock()  # held while the Editor waits for an answer
        self.arrivals: queue.SimpleQueue[Client] = queue.SimpleQueue()
        self.client: Client | None = None
        self.hello = b""
        self.brains: dict[str, Any] = {}  # of this press
        self.actions: dict[str, Any] = {}
        self.is_sped_up = False
        self.quiet_seconds = 0.0
        self.is_ending = False
        self.has_quit = threading.Event()

    def change(self, phase: str, **more: Any) -> None:
        """No client outlasts a change, since its episodes do not."""
        self.state = {**self.state, "phase": phase, "changed_at": time.time(), **more}
        self.drop_client()
        while not self.arrivals.empty():
            self.arrivals.get().connection.close()

    def drop_client(self) -> None:
        if self.client:
            self.client.connection.close()
        self.client = None

    def accept_clients(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                connection = self.listener.accept()
                if self.state["phase"] == "playing":
                    connection.send_bytes(self.hello)
                    self.arrivals.put(Client(connection))
                else:
                    connection.close()

    def exchange(self, data: bytes, _context: Any) -> bytes:
        with self.lock:
            reply = self.answer(UnityMessageProto.FromString(data), data)
            self.quiet_seconds = 0.0
            return reply

    def answer(self, message: Any, data: bytes) -> bytes:
        output = message.unity_output
        if self.is_ending:
            self.has_quit.set()
            return QUIT  # type: ignore[no-any-return]
        if message.header.status != OK:
            if self.state["phase"] != "other_scene":
                self.change("stopped")
            return QUIT  # type: ignore[no-any-return]
        if output.rl_initialization_output.communication_version:
            return self.greet(data)
        if not output.HasField("rl_output"):  # the second half of the greeting
            return self.with_parameters(UnityMessageProto(header={"status": OK}))
        if not self.note_brains(output):
            self.change("other_scene")
            return QUIT  # type: ignore[no-any-return]
        if self.state["phase"] != "playing":
            self.change("playing")
        try:
            return self.ask_client(message, data) or self.idle(output.rl_output)
        except (EOFError, OSError):
            self.drop_client()
            return self.idle(output.rl_output)

    def greet(self, data: bytes) -> bytes:
        self.hello = data
        self.brains = {}
        # After the first press, the scene has to show that it is the same one.
        self.change("stopped" if self.state["specs"] else "playing", pressed_at=time.time())
        reply = UnityMessageProto(header={"status": OK})
        welcome = reply.unity_input.rl_initialization_input
        welcome.seed = random.randrange(2**31)
        welcome.communication_version = UnityEnvironment.API_VERSION
        welcome.package_version = mlagents_envs.__version__
        welcome.capabilities.CopyFrom(UnityEnvironment._get_capabilities_proto())
        if hasattr(welcome, "num_areas"):
            welcome.num_areas = self.settings["num_areas"]
        return reply.SerializeToString()  # type: ignore[no-any-return]

    def with_parameters(self, reply: Any) -> bytes:
        """Puts the first values before a client's own, so that none stays as the last client left it."""
        channel = EnvironmentParametersChannel()
        importlib.import_module("game").send_parameters(channel, self.settings["parameters"], random.randrange(2**30))
        reply.unity_input.rl_input.side_channel = sent_by(channel) + reply.unity_input.rl_input.side_channel
        return reply.SerializeToString()  # type: ignore[no-any-return]

    def note_brains(self, output: Any) -> bool:
        """Returns whether they fit those of earlier presses."""
        announced = {brain.brain_name: brain for brain in output.rl_initialization_output.brain_parameters}
        specs = {
            name: behavior_spec_from_proto(brain, agent)
            for name, brain in announced.items()
            for agent in output.rl_output.agentInfos[name].value[:1]
        }
        known = self.state["specs"]
        # Only a behavior that appears late may be one that no press has shown.
        is_strange = bool(known and not self.brains and specs.keys() - known.keys())
        if is_strange or any(known.get(name, repr(spec)) != repr(spec) for name, spec in specs.items()):
            return False
        for name, spec in specs.items():
            self.brains[name] = announced[name]
            self.actions[name] = spec.action_spec
            self.state = {**self.state, "specs": {**self.state["specs"], name: repr(spec)}}
        return True

    def ask_client(self, message: Any, data: bytes) -> bytes | None:
        """Returns None while no client is ready."""
        if self.client is None:
            with contextlib.suppress(queue.Empty):
                self.client = self.arrivals.get(timeout=IDLE_SECONDS)
            return None
        client = self.client
        if not client.has_begun:  # its first message is a reset, which answers this step
            if not client.connection.poll(IDLE_SECONDS):
                return None
            client.has_begun = self.is_sped_up = True
            return self.with_parameters(UnityMessageProto.FromString(client.connection.recv_bytes()))
        output = message.unity_output
        present = output.rl_output.agentInfos
        if len(client.brains) < len(self.brains):
            new = [
                name for name in self.brains if name not in client.brains and name in present and present[name].value
            ]
            output.ClearField("rl_initialization_output")
            output.rl_initialization_output.brain_parameters.extend(self.brains[name] for name in new)
            client.brains.update(new)
            data = message.SerializeToString()
        client.connection.send_bytes(data)
        return client.connection.recv_bytes()  # type: ignore[no-any-return]

    def idle(self, step: Any) -> bytes:
        """Unity passes a masked action on to the game, so only allowed ones are chosen."""
        reply = UnityMessageProto(header={"status": OK})
        reply.unity_input.rl_input.SetInParent()
        engine = EngineConfigurationChannel()
        if self.is_sped_up:  # or each frame would hold many of these waits
            engine.set_configuration_parameters(time_scale=1.0)
            self.is_sped_up = False
        reply.unity_input.rl_input.side_channel = sent_by(engine)
        for name in self.brains.keys() & set(step.agentInfos):
            spec = self.actions[name]
            for agent in (agent for agent in step.agentInfos[name].value if not agent.done):
                action = reply.unity_input.rl_input.agent_actions[name].value.add()
                action.continuous_actions.extend([0.0] * spec.continuous_size)
                masked = list(agent.action_mask)
                for size in spec.discrete_branches:
                    allowed = [choice for choice in range(size) if not any(masked[choice : choice + 1])]
                    action.discrete_actions.append(random.choice(allowed or [0]))
                    masked = masked[size:]
                action.vector_actions_deprecated.extend([*action.continuous_actions, *action.discrete_actions])
        return reply.SerializeToString()  # type: ignore[no-any-return]

    def notice_silence(self) -> None:
        """An Editor that has crashed or is paused says nothing. Ticks are counted, since a machine may sleep."""
        if self.lock.acquire(blocking=False):
            self.quiet_seconds += TICK_SECONDS
            if self.quiet_seconds > self.settings["silent_seconds"] and self.state["phase"] == "playing":
                self.change("silent")
            self.lock.release()


def serve(relay: Relay) -> Any:
    importlib.import_module("plugin.loopback").apply()
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", -1)]
    server = grpc.server(ThreadPoolExecutor(2), options=options)
    methods = {"Exchange": grpc.unary_unary_rpc_method_handler(relay.exchange)}
    service = grpc.method_handlers_generic_handler("communicator_objects.UnityToExternalProto", methods)
    server.add_generic_rpc_handlers([service])
    if not server.add_insecure_port(f"[::]:{relay.settings['port']}"):
        sys.exit("The Editor's port cannot be opened.")
    server.start()
    threading.Thread(target=relay.accept_clients, daemon=True).start()
    return server


def main(folder: Path, private_folder: str) -> None:
    """Runs until the lease is deleted, or has not been renewed for a long time."""
    relay = Relay(json.loads((folder / "settings.json").read_bytes()), private_folder)
    server = serve(relay)
    state_file = folder / "state.json"
    written = None
    renewed_at = unused_seconds = 0.0
    while unused_seconds < relay.settings["lease_seconds"] and (folder / "lease").exists():
        relay.notice_silence()
        unused_seconds = 0.0 if relay.client else unused_seconds + TICK_SECONDS
        with contextlib.suppress(OSError):  # the next tick tries again
            if renewed_at != (folder / "lease").stat().st_mtime:
                renewed_at = (folder / "lease").stat().st_mtime
                unused_seconds = 0.0
            state = relay.state
            if state is not written:
                state_file.with_suffix(".tmp").write_text(json.dumps(state))
                state_file.with_suffix(".tmp").replace(state_file)
                written = state
            os.utime(state_file)
        time.sleep(TICK_SECONDS)
    relay.is_ending = True
    if relay.state["phase"] == "playing":
        relay.has_quit.wait(QUIT_SECONDS)
    server.stop(1).wait(2)
    relay.listener.close()


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory(prefix="mlagents-mcp-") as temporary:  # a socket's path has to be short
        main(Path(sys.argv[1]), temporary)
    os._exit(0)  # a gRPC thread that still waits on a client would hold up a normal exit
