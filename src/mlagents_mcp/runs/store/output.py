"""What trainers have written into a run's folder."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from mlagents_mcp.metrics.event_file import host_and_pid, launch_order
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.score import with_team_reward
from mlagents_mcp.metrics.series import Curves
from mlagents_mcp.runs.store.checkpoints import Checkpoints
from mlagents_mcp.runs.store.lineage import OurLaunches, saved_at_exit
from mlagents_mcp.runs.store.records import Attempt, Heartbeat, RunRecord
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.trainer.results import SavedBehavior, event_files, read_status

_HEARTBEAT_SECONDS = 2.0  # the longest that a supervisor can have lived after its last heartbeat


class TrainerOutput:
    """One read of the trainer's files in a run, which everything that looks at that run shares."""

    def __init__(self, store: RunStore, record: RunRecord | None) -> None:
        self.files, self._store, self._record = store.files, store, record
        self.goal = record.goal if record else None
        self._curves: dict[str, Curves] = {}
        self._checkpoints: dict[str, Checkpoints] = {}

    @cached_property
    def behaviors(self) -> list[str]:
        return self.files.behaviors()

    @cached_property
    def status(self) -> dict[str, SavedBehavior]:
        return read_status(self.files)

    @cached_property
    def event_files(self) -> dict[str, str]:
        return event_files(self.files.path)

    def curves(self, behavior: str) -> Curves:
        if behavior not in self._curves:
            curves = with_team_reward(read_curves(self.files.path / behavior))
            self._curves[behavior] = replace(curves, build_changes=self._build_changes(behavior), goal=self.goal)
        return self._curves[behavior]

    def judge_on(self, goal: Goal) -> None:
        self.goal = goal
        self._curves.clear()
        self._checkpoints.clear()

    def _build_changes(self, behavior: str) -> list[int]:
        kept = [
            one for one in (self._record.attempts if self._record else []) if not (one.outcome and one.outcome.undone)
        ]
        hashed = (one for one in kept if one.settings.build_hash)
        changed = [new for old, new in pairwise(hashed) if old.settings.build_hash != new.settings.build_hash]
        return [one.from_steps[behavior] for one in changed if behavior in one.from_steps]

    def checkpoints(self, behavior: str) -> Checkpoints:
        if behavior not in self._checkpoints:
            saved = self.status.get(behavior, SavedBehavior())
            self._checkpoints[behavior] = Checkpoints(self.files, behavior, self.curves(behavior), saved, self._ours)
        return self._checkpoints[behavior]

    @cached_property
    def _ours(self) -> OurLaunches:
        if not self._record or self.trained_by_hand_since:
            return "unknown"
        if self._record.only_ours:
            return "all"
        last = self._record.attempts[-1] if self._record.attempts else None
        return "last" if last and self.event_files_since(last) else "unknown"

    @cached_property
    def exited(self) -> bool:
        """Whether the trainer that was started last exited in order, as its status file shows."""
        if not self.status:
            return False
        # A behavior that only the last launch had is missing from the status file of the launch before.
        times = [time for saved in self.status.values() for time in saved.times.values()]
        others = (launch_order(name)[0] for name, behavior in self.event_files.items() if behavior not in self.status)
        listed = [name for name in self.status if name in self.behaviors] or list(self.status)
        return max(others, default=0) <= max(times) and all(
            saved_at_exit(self.curves(one), self.status[one]) for one in listed
        )

    def event_files_since(self, attempt: Attempt) -> list[str]:
        """Returns the event files that were not there before the attempt."""
        if attempt.earlier_event_files is None:  # release 1.0.0 did not record them
            return [name for name in self.event_files if launch_order(name)[0] >= int(attempt.created_at)]
        return [name for name in self.event_files if name not in attempt.earlier_event_files]

    @cached_property
    def trained_by_hand_since(self) -> bool:
        """Whether someone has started the trainer here since our last attempt."""
        if not (self._record and self._record.attempts):
            return bool(self.event_files)
        attempt = self._record.attempts[-1]
        if attempt.outcome and attempt.outcome.event_files is not None:
            return not self.event_files.keys() <= set(attempt.outcome.event_files)
        new = self.event_files_since(attempt)
        if report := self._store.report(attempt):
            return any(host_and_pid(name)[1] != report.pid for name in new)
        # Without the plugin, an event file is ours if one of our processes wrote it, or if we were alive at the time.
        heartbeat = self._store.heartbeat(attempt) or Heartbeat()
        pids = {one.pid for one in (attempt.process, *heartbeat.family) if one}
        began, ended = (
            int(attempt.created_at),
            attempt.outcome.ended_at if attempt.outcome else heartbeat.at + _HEARTBEAT_SECONDS,
        )
        ours = (host_and_pid(name)[1] in pids or began <= launch_order(name)[0] <= ended for name in new)
        return not all(ours) or len(new) > len({self.event_files[name] for name in new})
