"""Noting in a run's journal which weights the trainer loaded, and which it wrote."""

from contextlib import suppress

from mlagents_mcp.host.files import sha256
from mlagents_mcp.runs.store.records import Attempt
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.console import Console


class CheckpointLog:
    """Adds an attempt's checkpoints to the journal with their hashes, unless the plugin in the trainer does that."""

    def __init__(self, store: RunStore, attempt: Attempt) -> None:
        self._store, self._attempt, self._number = store, attempt, attempt.number
        # A supervisor that replaces a dead one goes on where that one stopped.
        noted = [entry for entry in store.journal.entries() if entry.get("attempt") == attempt.number]
        self._loaded = {entry["behavior"] for entry in noted if entry["event"] == "loaded_weights"}
        self._steps = attempt.from_steps | {
            one["behavior"]: one["step"] for one in noted if one["event"] == "checkpoint"
        }

    def note_loaded(self, console: Console) -> None:
        for behavior in () if console.policy_load_errors else sorted(console.loaded - self._loaded):
            self._loaded.add(behavior)
            if self._store.report(self._attempt):
                continue
            self._store.journal.add(
                "loaded_weights", attempt=self._number, behavior=behavior, step=console.resumed_from[behavior]
            )

    def update(self, run: Run) -> None:
        if self._store.report(self._attempt):
            return
        for one in (one for behavior in run.behaviors for one in run.checkpoints(behavior).listed):
            if one.step > self._steps.get(one.behavior, 0) and one.model and one.usable:
                with suppress(FileNotFoundError):  # keep_checkpoints has just deleted it
                    hashes = {path.suffix[1:]: sha256(path) for path in one.files}
                    self._store.journal.add(
                        "checkpoint", attempt=self._number, behavior=one.behavior, step=one.step, sha256=hashes
                    )
                self._steps[one.behavior] = one.step
