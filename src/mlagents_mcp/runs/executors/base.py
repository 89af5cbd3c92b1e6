"""What every executor does."""

from abc import ABC, abstractmethod
from typing import ClassVar

from mlagents_mcp.base.codes import Phase
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host import spawn
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.records import Attempt, Settings
from mlagents_mcp.runs.store.run_store import RunStore


class Executor(ABC):
    """Starts a run's supervisor somewhere, and answers for it until it has ended."""

    # Whether this machine's cores, memory, ports and devices are the ones that the run will have.
    on_this_machine: ClassVar[bool] = True
    # How many runs a campaign starts at once without max_parallel. With None, cores and memory decide.
    usual_parallel: ClassVar[int | None] = None

    def check(self, project: Project, settings: Settings, run_id: str) -> None:  # noqa: B027
        """Raises a Failure for a launch that `submit` would refuse. Nothing has been changed yet."""

    @abstractmethod
    def submit(self, store: RunStore, attempt: Attempt) -> bool:
        """Starts `supervisor_command`, and returns whether that will outlive the caller's client."""

    @abstractmethod
    def poll(self, store: RunStore, attempt: Attempt, running: State, process_table: ProcessTable) -> State | None:
        """Returns `running`, with any details added, while the attempt is alive, and None once it is gone."""

    @abstractmethod
    def signal(self, store: RunStore, attempt: Attempt, phase: Phase) -> None:
        """Sees to it that the stop request in the run's folder is acted on. It is called until the run has ended."""

    def replace_supervisor(self, store: RunStore, attempt: Attempt, *, is_frozen: bool = False) -> bool:
        """Starts a supervisor in place of one that has died or frozen, and returns whether it did."""
        return False

    def describe(self, store: RunStore, attempt: Attempt) -> dict[str, str]:
        """Returns keys for the replies of a launch and of get_run_status. Both reply types must declare them."""
        return {}

    def why_unstarted(self, store: RunStore, attempt: Attempt) -> State | None:
        """Explains an attempt that is gone without having started the trainer, if anything tells why."""
        return failed_to_start(store, attempt, "Launch it again, and report this if it recurs.")

    # The supervisor calls the methods below, on the machine where it runs.

    def trainer_command(self, command: list[str]) -> list[str]:
        return command

    def explain_signal(self, warning: bool) -> str:
        """Says why the supervisor got a signal to end, or the `warning` signal that comes before a time limit."""
        return "Its supervisor was told to end, as at a shutdown."

    def why_resubmit(self, warning: bool) -> str | None:
        """After such a signal, says why the run should be submitted again, or returns None if it should not."""
        return None


def supervisor_command(store: RunStore, attempt: Attempt) -> list[str]:
    arguments = (store.project.to_json(), store.files.path.name, attempt.token)
    return spawn.own_module("mlagents_mcp.runs.supervisor", *arguments)


def failed_to_start(store: RunStore, attempt: Attempt, fix: str) -> State | None:
    """The state of an attempt that printed an error before the trainer started. None if it printed nothing."""
    said = last_lines(store.files.attempt(attempt.number).supervisor_log, 600)[0]
    finding = Finding("trainer_crashed", "error", "It ended before the trainer started.", "\n".join(said), fix)
    return State(end_reason="error", findings=(finding,)) if said else None
