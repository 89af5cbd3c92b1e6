"""Running a supervisor on this machine."""

import time
from dataclasses import replace

from mlagents_mcp.base.codes import Phase
from mlagents_mcp.host import processes, spawn
from mlagents_mcp.runs.executors.base import Executor, supervisor_command
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.state import State
from mlagents_mcp.runs.store.records import Attempt
from mlagents_mcp.runs.store.run_store import RunStore

_REMOTE_HEARTBEAT_SECONDS = 180.0  # a network file system may show another machine's writes a minute late
_UNSUPERVISED = (
    "Its supervisor has gone, so max_minutes, stop_when and max_resumes no longer apply. stop_training still saves."
)


class LocalExecutor(Executor):
    """Runs the supervisor as a detached process on the machine that launches it."""

    def submit(self, store: RunStore, attempt: Attempt) -> bool:
        env = spawn.inherited_environment() | attempt.marker("supervisor").variables()
        log = store.files.attempt(attempt.number).supervisor_log
        return spawn.detach(self.command(store, attempt), store.project.root, env, log)

    def command(self, store: RunStore, attempt: Attempt) -> list[str]:
        """A subclass can put a wrapper in front of this."""
        return supervisor_command(store, attempt)

    def poll(self, store: RunStore, attempt: Attempt, running: State, process_table: ProcessTable) -> State | None:
        owner = attempt.supervisor or attempt.launcher
        if owner and not owner.is_local:
            heartbeat = store.heartbeat(attempt)
            fresh = time.time() - (heartbeat.at if heartbeat else attempt.created_at) < _REMOTE_HEARTBEAT_SECONDS
            return replace(running, detail=f"It runs on {owner.host}.") if fresh else None
        if process_table.supervised(attempt):
            return running
        trainer = process_table.trainer(attempt)
        return replace(running, pid=trainer.pid, detail=_UNSUPERVISED) if trainer else None

    def signal(self, store: RunStore, attempt: Attempt, phase: Phase) -> None:
        """A living supervisor finds the request by itself. One that has died is replaced, to carry the stop out."""
        self.replace_supervisor(store, attempt)

    def replace_supervisor(self, store: RunStore, attempt: Attempt, *, is_frozen: bool = False) -> bool:
        """The new one adopts the trainer."""
        owner = attempt.supervisor or attempt.launcher
        has_died = attempt.supervisor and not attempt.supervisor.find()
        if (owner and not owner.is_local) or not (has_died or is_frozen):
            return False
        with store.lock():
            if is_frozen:
                processes.kill_with_marker(attempt.marker("supervisor"))
            record = store.read()
            if processes.with_marker(attempt.marker("supervisor")) or not record or record.attempts[-1].outcome:
                return False
            self.submit(store, attempt)
            time.sleep(0.1)  # gives the new process time to show its marker
        return True
