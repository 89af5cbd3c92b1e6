"""What every strategy does."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord, JobResult
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run


class Strategy(ABC):
    """Decides which jobs a campaign has, which may start, which to give up, and when it is over."""

    record: CampaignRecord

    @abstractmethod
    def jobs(self) -> list[Job]:
        """Returns the jobs that have no result yet, in the order in which they should start."""

    @abstractmethod
    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        """Returns the runs to stop or never to start, each with the reason."""

    @abstractmethod
    def ending(self) -> CampaignEnd | None:
        """Says how the campaign ends now that no job is open, or returns None if more jobs will come."""

    def goal_for(self, run_id: str) -> Goal | None:
        """Returns what a run is scored on, in place of the usual score."""
        return None

    def prepared(self, job: Job) -> Job:
        """Returns the job as it is to be launched, now that its turn has come."""
        return job

    def may_start(self, job: Job) -> bool:
        return True

    def add_jobs(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        """Is called while no job can start. It may add jobs, and returns whether it did."""
        return False

    def note_end(self, run: Run, result: JobResult) -> None:
        self.record.results[run.id] = result

    def tries_again(self, run_id: str, result: JobResult, run_exists: bool) -> bool:
        """Whether a continued campaign looks at a job again. Its run may have been mended, or pruned to start anew."""
        return not result.succeeded
