"""A campaign that tunes first, and then runs its jobs."""

from collections.abc import Callable

from mlagents_mcp.campaigns.leaderboard import leaderboard
from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord, JobResult
from mlagents_mcp.campaigns.request import Job, Sweep
from mlagents_mcp.campaigns.space import overrides_for
from mlagents_mcp.campaigns.strategies.base import Strategy
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.start import config_of
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import values

_NO_WINNER = StopRequest(reason="skipped", detail="It never started, because the sweep found no values for it.")


class PipelineStrategy(Strategy):
    """Sees a sweep to its end, and then a queue, whose tuned jobs get the winning values."""

    def __init__(
        self, project: Project, sweep: Sweep, tuning: Strategy, queue: Strategy, record: CampaignRecord
    ) -> None:
        self._project, self._sweep, self._tuning, self._queue, self.record = project, sweep, tuning, queue, record

    def _owner(self, run_id: str) -> Strategy:
        return self._tuning if run_id in self.record.trial_ids else self._queue

    @property
    def _is_tuned(self) -> bool:
        return not self._tuning.jobs() and self._tuning.ending() is not None

    def jobs(self) -> list[Job]:
        return [*self._tuning.jobs(), *self._queue.jobs()]

    def goal_for(self, run_id: str) -> Goal | None:
        return self._owner(run_id).goal_for(run_id)

    def may_start(self, job: Job) -> bool:
        return self._owner(job.run_id) is self._tuning or (self._queue.may_start(job) and self._is_tuned)

    def prepared(self, job: Job) -> Job:
        if not job.tuned:
            return job
        data = config_of(self._project, job)[2].data
        won = overrides_for(leaderboard(self._sweep, self.record)[0].params, data)
        # What the job itself sets wins, so that a later job can still lower the learning rate.
        return job.model_copy(update={"overrides": values.merge(won, values.expand_dotted(job.overrides or {}, data))})

    def add_jobs(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        return self._tuning.add_jobs(live, has_room)

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        if not self._is_tuned:
            return self._tuning.to_stop(live, pending)
        untunable = [] if leaderboard(self._sweep, self.record) else [job.run_id for job in pending if job.tuned]
        return dict.fromkeys(untunable, _NO_WINNER) | self._queue.to_stop(live, pending)

    def note_end(self, run: Run, result: JobResult) -> None:
        self._owner(run.id).note_end(run, result)

    def tries_again(self, run_id: str, result: JobResult, run_exists: bool) -> bool:
        return self._owner(run_id).tries_again(run_id, result, run_exists)

    def ending(self) -> CampaignEnd | None:
        tuned = self._tuning.ending()
        return self._queue.ending() if tuned and tuned.status == "completed" else tuned
