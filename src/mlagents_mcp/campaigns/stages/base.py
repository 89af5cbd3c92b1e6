"""What the strategy of every stage does."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord, JobResult, Stage
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run


class Strategy(ABC):
    """Decides which jobs a stage has, which may start, which to give up, and when it is over."""

    when_overdue = StopRequest(reason="time_limit", detail="The rest of its campaign's time was for what came next.")
    resumes_runs = True  # or else one that was cut off begins again

    def __init__(self, campaign: Campaign, record: CampaignRecord, stage: Stage) -> None:
        self.campaign = campaign
        self.record = record
        self.results = record.results
        self.stage = stage

    @property
    def is_overdue(self) -> bool:
        return self.stage.is_overdue(self.record.minutes_used)

    @abstractmethod
    def ending(self) -> CampaignEnd | None:
        """Says how the stage ends now that no job is open, or returns None if more work will come."""

    def jobs(self) -> list[Job]:
        """Returns the jobs that have no result yet, in the order in which they should start."""
        return []

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        """Returns the runs to stop or never to start, each with the reason."""
        return {}

    def prepared(self, job: Job) -> Job:
        """Returns the job as it is to be launched, now that its turn has come."""
        return job

    def may_start(self, job: Job) -> bool:
        return True

    def advance(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        """Is called while no job can start. Returns whether it has added jobs."""
        return False

    def note_end(self, run: Run, result: JobResult) -> None:
        self.results[run.id] = result

    def cancel(self) -> None:  # noqa: B027
        """Ends any work that is not a run."""
