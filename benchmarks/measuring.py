"""What the benchmarks share: a scratch project, a clock around MCP calls, and a row of the table."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mlagents_mcp.trainer import install
from support.client import Server
from support.workspace import Workspace


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    met: bool


class _OverStdio(Workspace):
    """A project whose server is a process of its own, as a user's is."""

    @cached_property
    def server(self) -> Server:
        return self.serve()


@contextmanager
def scratch_project(*, real_trainer: bool = False) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        prefix = install.install(print) if real_trainer else None
        with _OverStdio(Path(folder, "project"), prefix, Path(folder, "cache")) as project:
            project.env.pop("PYTHONDONTWRITEBYTECODE", None)
            os.sync()
            yield project


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def call_seconds(server: Server, tool: str, **arguments: Any) -> float:
    """From the client's request until it has the reply and has checked it against the schema."""

    def call() -> None:
        assert "error" not in server.raw(tool, **arguments).structured_content

    return seconds(call)


def ms(duration: float) -> str:
    return f"{1000 * duration:,.1f} ms" if duration < 0.1 else f"{1000 * duration:,.0f} ms"
