"""Keeps the trainer's port off the network. It has no password, and the trainer opens it on every address."""

from __future__ import annotations

import contextlib
import os
from typing import Any

VARIABLE = "MLAGENTS_LISTEN"


def apply() -> None:
    """Only the trainer's own wildcard is replaced, so an address that the user has patched in stays."""
    import grpc

    if os.environ.get(VARIABLE, "").strip().lower() == "all":
        return
    create_server = grpc.server

    def server(*args: Any, **kwargs: Any) -> Any:
        created = create_server(*args, **kwargs)
        add_port = created.add_insecure_port

        def add_insecure_port(address: str) -> Any:
            host, _, port = address.rpartition(":")
            if host != "[::]":
                return add_port(address)
            with contextlib.suppress(RuntimeError):  # the machine may have no IPv6
                add_port(f"[::1]:{port}")
            return add_port(f"127.0.0.1:{port}")

        created.add_insecure_port = add_insecure_port
        return created

    grpc.server = server
