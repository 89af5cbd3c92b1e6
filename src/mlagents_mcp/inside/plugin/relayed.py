"""Reaches the Editor through `inside/relay.py`, in place of the port that a trainer opens."""

from __future__ import annotations

from multiprocessing.connection import Client
from typing import Any

VARIABLE = "MLAGENTS_MCP_RELAY"


class RelayCommunicator:
    """Has the methods of `RpcCommunicator`. When the Editor has gone, it raises `on_loss`."""

    def __init__(self, address: str, on_loss: type[BaseException]) -> None:
        from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

        self.address = address
        self.on_loss = on_loss
        self.message_type = UnityMessageProto
        self.connection: Any = None

    def initialize(self, *_: Any) -> Any:
        try:
            self.connection = Client(self.address)
            return self.message_type.FromString(self.connection.recv_bytes()).unity_output
        except (EOFError, OSError, ValueError):  # Windows takes the address of a relay that has gone for no pipe's
            raise self.on_loss from None

    def exchange(self, inputs: Any, *_: Any) -> Any:
        message = self.message_type(header={"status": 200}, unity_input=inputs)
        try:
            self.connection.send_bytes(message.SerializeToString())
            return self.message_type.FromString(self.connection.recv_bytes()).unity_output
        except (EOFError, OSError):
            raise self.on_loss from None

    def close(self) -> None:
        if self.connection:
            self.connection.close()


def apply(address: str) -> None:
    """After any other exception, the trainer would wait for Play again with its model unsaved."""
    from mlagents_envs.environment import UnityEnvironment

    UnityEnvironment._get_communicator = lambda *_: RelayCommunicator(address, KeyboardInterrupt)
