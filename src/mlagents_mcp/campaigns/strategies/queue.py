"""A campaign whose jobs are all given at the start."""

from mlagents_mcp.base.codes import status_of
from mlagents_mcp.campaigns.planning import parents_of
from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.strategies.base import Strategy
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run


class QueueStrategy(Strategy):
    """Runs jobs in the order given, each after its parents have succeeded."""

    def __init__(self, jobs: list[Job], record: CampaignRecord) -> None:
        self._jobs, self.record = jobs, record
        run_ids = {job.run_id for job in jobs}
        self._parents = {job.run_id: parents_of(job, run_ids) for job in jobs}

    def jobs(self) -> list[Job]:
        return [job for job in self._jobs if job.run_id not in self.record.results]

    def may_start(self, job: Job) -> bool:
        return all(parent in self.record.results for parent in self._parents[job.run_id])

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        skipped: dict[str, StopRequest] = {}
        for job in pending:
            for parent in self._parents[job.run_id]:
                if (result := self.record.results.get(parent)) and not result.succeeded:
                    how = (
                        "is broken" if status_of(result.end_reason) == "completed" else f"ended as {result.end_reason}"
                    )
                    detail = f"It never started, because {parent!r}, which it comes after, {how}."
                    skipped.setdefault(job.run_id, StopRequest(reason="skipped", detail=detail))
        return skipped

    def ending(self) -> CampaignEnd:
        results = {job.run_id: self.record.results[job.run_id] for job in self._jobs}
        bad = [run_id for run_id, result in results.items() if not result.succeeded]
        if not bad:
            return CampaignEnd(status="completed", reason="finished")
        failed = any(results[run_id].broken or status_of(results[run_id].end_reason) == "failed" for run_id in bad)
        detail = (
            f"These did not complete: {', '.join(bad[:10])}. Resume them to their end, or prune them to start anew; "
            "then start_campaign with this name runs the rest."
        )
        return CampaignEnd(status="failed" if failed else "stopped", reason="finished", detail=detail)
