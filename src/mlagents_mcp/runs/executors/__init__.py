"""The places where a supervisor can run. To add one, write a subclass of `Executor` and list it here."""

from typing import TYPE_CHECKING, Literal

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.runs.executors.base import Executor
from mlagents_mcp.runs.executors.local import LocalExecutor
from mlagents_mcp.runs.executors.slurm import SlurmExecutor
from mlagents_mcp.runs.store.records import Settings

EXECUTORS: dict[str, type[Executor]] = {
    "local": LocalExecutor,
    "slurm": SlurmExecutor,
}

if TYPE_CHECKING:
    ExecutorName = str
else:
    ExecutorName = Literal[tuple(EXECUTORS)]  # so that tools and commands offer exactly these


def executor_for(settings: Settings) -> Executor:
    if settings.executor not in EXECUTORS:
        message = f"The run was launched with the executor {settings.executor!r}, which this release does not have."
        raise Failure("format_too_new", message, "Upgrade mlagents-mcp.")
    return EXECUTORS[settings.executor]()
