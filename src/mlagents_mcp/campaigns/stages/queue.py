"""A stage whose jobs are all given at its start."""

from mlagents_mcp.base.codes import status_of
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.leaderboard import leaderboard
from mlagents_mcp.campaigns.planning import parents_of
from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord, JobResult, QueueStage, SweepStage
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.space import overrides_for
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.runs.launch.start import config_of
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import values

_NO_WINNER = StopRequest(reason="skipped", detail="It never started, because the sweep found no values for it.")


class QueueStrategy(Strategy):
    """Runs jobs in the order given, each after its parents have succeeded. Tuned jobs get a sweep's winning values."""

    stage: QueueStage

    def __init__(self, campaign: Campaign, record: CampaignRecord, stage: QueueStage) -> None:
        super().__init__(campaign, record, stage)
        run_ids = set(stage.run_ids)
        self._parents = {job.run_id: parents_of(job, run_ids) for job in stage.jobs}
        self._tuning = record.last(SweepStage)

    def jobs(self) -> list[Job]:
        return [job for job in self.stage.jobs if job.run_id not in self.results]

    def prepared(self, job: Job) -> Job:
        if job.by_clock and self.stage.until:
            return job.model_copy(update={"max_minutes": max(0.01, self.stage.until - self.record.minutes_used)})
        if not (job.tuned and self._tuning):
            return job
        data = config_of(self.campaign.project, job)[2].data
        won = overrides_for(leaderboard(self._tuning, self.results)[0].params, data)
        # What the job itself sets wins, so that a later job can still lower the learning rate.
        return job.model_copy(update={"overrides": values.merge(won, values.expand_dotted(job.overrides or {}, data))})

    def may_start(self, job: Job) -> bool:
        return all(parent in self.results for parent in self._parents[job.run_id])

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        skipped = {job.run_id: _NO_WINNER for job in pending if job.tuned}
        if skipped and self._tuning and leaderboard(self._tuning, self.results):
            skipped = {}
        for job in pending:
            for parent in self._parents[job.run_id]:
                if (result := self.results.get(parent)) and not result.succeeded:
                    how = (
                        "is broken" if status_of(result.end_reason) == "completed" else f"ended as {result.end_reason}"
                    )
                    detail = f"It never started, because {parent!r}, which it comes after, {how}."
                    skipped.setdefault(job.run_id, StopRequest(reason="skipped", detail=detail))
        return skipped

    def note_end(self, run: Run, result: JobResult) -> None:
        super().note_end(run, result)
        if result.refusal and self.stage.until:
            self.stage.decisions.append(f"{run.id} could not be started again. {result.refusal.message}")

    def ending(self) -> CampaignEnd:
        bad = {run_id: self.results[run_id] for run_id in self.stage.run_ids if not self.results[run_id].succeeded}
        # A run that was still being resumed when the time was up has done all that it could.
        is_healing = all(
            run_id in self.record.retries and result.steps and not result.refusal for run_id, result in bad.items()
        )
        if not bad or (self.is_overdue and is_healing):
            return CampaignEnd(status="completed", reason="finished")
        failed = any(result.broken or status_of(result.end_reason) == "failed" for result in bad.values())
        how = "Resume them to their end, or prune them to start anew" if self.stage.until is None else "Mend the cause"
        detail = (
            f"These did not complete: {', '.join(list(bad)[:10])}. {how}; "
            "then start_campaign with this name runs the rest."
        )
        return CampaignEnd(status="failed" if failed else "stopped", reason="finished", detail=detail)
