"""Connects the trainer to a player in the same process, with the protocol's own messages but without a socket."""

import queue
import threading
import time
from collections import defaultdict

from mlagents_envs.communicator import Communicator
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

BIN = 2500


class Line(Communicator):
    """Runs the player in a thread, and records what its agents earn, in the same way whoever learns."""

    def __init__(self, player, load_scene):
        self.player = player
        self.steps = 0
        self.returns = defaultdict(list)
        self.seconds = {}
        self._earned = defaultdict(float)
        self._orders = queue.SimpleQueue()
        self._reports = queue.SimpleQueue()
        self._began = time.thread_time()
        self._thread = threading.Thread(target=player.play, args=(self._ask, load_scene), daemon=True)

    def _ask(self, message):
        for brain in message.unity_output.rl_output.agentInfos.values():
            for agent in brain.value:
                self._record(agent)
        self._reports.put(message.unity_output)
        return self._orders.get()

    def _record(self, agent):
        """A team's episode is scored by its group reward, which a member who has left does not get."""
        self._earned[agent.id] += agent.group_reward if agent.group_id else agent.reward
        if not agent.done:
            self.steps += 1
            return
        earned = self._earned.pop(agent.id)
        if earned or agent.max_step_reached or not agent.group_id:
            self.returns[self.steps // BIN].append(earned)

    def initialize(self, inputs, poll_callback=None):
        self._thread.start()
        hello = self._reports.get()
        self.exchange(inputs)
        return hello

    def exchange(self, inputs, poll_callback=None):
        self.seconds[self.steps // BIN] = time.thread_time() - self._began
        self._orders.put(UnityMessageProto(header={"status": 200}, unity_input=inputs))
        return self._reports.get(timeout=600)

    def curve(self):
        """For each bin: its last step, how many episodes ended in it, their total, and the learner's CPU seconds."""
        return [
            [(index + 1) * BIN, len(self.returns[index]), float(f"{sum(self.returns[index]):.5g}"), round(seconds, 1)]
            for index, seconds in self.seconds.items()
        ]
