"""Whether there is room for one more run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.checks.resources import usual_memory
from mlagents_mcp.host.machine import GIB, Machine
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.executors import executor_for
from mlagents_mcp.runs.executors.base import Executor
from mlagents_mcp.runs.executors.local import LocalExecutor
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.store.records import Settings
from mlagents_mcp.runs.view.resources import MeasuredUse
from mlagents_mcp.runs.view.run import Run

_USUAL_RESERVE_GB = 1.0
_OVERBOOKING = 1.15  # measured runs are rarely all at their peak at once


@dataclass(frozen=True)
class ResourceNeeds:
    """What one run takes of the machine."""

    players: int
    memory: int
    executor: Executor = field(default_factory=LocalExecutor)
    memory_held: int = 0  # how much of `memory` a live run has already taken
    measured_cores: float | None = None

    def cores(self, *, tight: bool) -> float:
        """A trainer and its players take turns, so a `tight` fit has a core for each player only."""
        if self.measured_cores is None:
            return self.players + (not tight)
        # A run that was measured on a crowded machine got less than it could use.
        measured = max(1.0, self.measured_cores / _OVERBOOKING)
        return min(measured, self.players) if tight else measured


class ResourceUse:
    """Works out what runs and jobs need, from what runs of their builds have really taken."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.measured = MeasuredUse(project)
        self._planned: tuple[str, Settings] | None = None

    def _needs(self, settings: Settings, held: int = 0) -> ResourceNeeds:
        game = settings.game
        memory = self.measured.memory(game) or usual_memory(game.num_envs)
        return ResourceNeeds(game.num_envs, memory, executor_for(settings), held, self.measured.cores(game))

    def needs_of_runs(self, live: Collection[Run]) -> list[ResourceNeeds]:
        peaks = self.measured.learn(run.id for run in live)
        return [self._needs(run.attempt.settings, peaks.get(run.id, 0)) for run in live if run.attempt]

    def needs_of(self, job: Job) -> ResourceNeeds:
        try:
            if self._planned is None or self._planned[0] != job.run_id:  # a job may wait for hours, so this is kept
                named = job.model_copy(update={"run_id": job.run_id or "trial"})
                self._planned = (job.run_id, launch.plan_force(self._project, named).settings)
            return self._needs(self._planned[1])
        except Failure:  # the launch will fail in the same way, and record why
            return ResourceNeeds(1, usual_memory(1))


def why_wait(
    wanted: ResourceNeeds,
    running: Sequence[ResourceNeeds],
    machine: Machine,
    max_parallel: int | None,
    min_free_gb: float | None,
) -> str | None:
    """Says what the next run has to wait for, or returns None if it can start."""
    limit = max_parallel or wanted.executor.usual_parallel
    if limit and len(running) >= limit:
        return f"one of its {len(running)} runs to end (max_parallel)"
    if not wanted.executor.on_this_machine:
        return None
    here = [one for one in running if one.executor.on_this_machine]
    cores = sum(one.cores(tight=max_parallel is not None) for one in (*here, wanted))
    if here and cores > machine.cores:
        return f"cores: with it, the runs would need about {cores:.3g}, and the machine has {machine.cores}"
    left = machine.memory_free - sum(max(0, one.memory - one.memory_held) for one in here) - wanted.memory
    reserve = _USUAL_RESERVE_GB if min_free_gb is None else min_free_gb
    # With nothing of ours to wait for, only a reserve that the user set is a reason not to try.
    if left < reserve * GIB and (here or min_free_gb):
        return f"memory: the next run takes about {wanted.memory / GIB:.1f} GB, and {reserve:g} GB is to stay free"
    return None
