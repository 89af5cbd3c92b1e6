"""Short runs, one after another, that find the fastest device and number of players."""

import time
from collections.abc import Callable

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord, JobResult, MeasureStage, SpeedTrial
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.space import overrides_for
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.campaigns.status import why_it_failed
from mlagents_mcp.checks.causes.fixes import NO_EPISODES_FIX
from mlagents_mcp.host import machine
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document

_ENDLESS = {"max_steps": 10**9, "checkpoint_interval": 10**9, "summary_freq": 250}
_PLAYERS_ON_A_CLUSTER = 8  # its nodes cannot be seen from here
_TRIAL_SHARE = 0.2  # of the time for measuring
_TRIAL_SECONDS = (4.0, 90.0)
_MEASURED = StopRequest(reason="time_limit", detail="Its speed has been measured.", timeout=30)


class MeasureStrategy(Strategy):
    """Tries each device with one player, and then doubles the players for as long as that pays and time allows."""

    stage: MeasureStage
    resumes_runs = False  # the build may have been mended since

    def __init__(self, campaign: Campaign, record: CampaignRecord, stage: MeasureStage) -> None:
        super().__init__(campaign, record, stage)
        self._seconds = min(max(_TRIAL_SHARE * 60 * stage.minutes, _TRIAL_SECONDS[0]), _TRIAL_SECONDS[1])
        changes = {
            "overrides": overrides_for(_ENDLESS, document.read(campaign.base_config).data),
            "stop_when": StopWhen(broken=True),
            "opponents": None,
            "note": f"It measures the speed for campaign {campaign.name}.",
        }
        self._job = stage.job.model_copy(update=changes)

    def jobs(self) -> list[Job]:
        waiting = (trial for trial in self.stage.trials if trial.run_id not in self.results)
        return [self._job.model_copy(update=trial.model_dump(exclude={"speed"})) for trial in waiting]

    def _next(self) -> tuple[int, str | None] | None:
        trials = self.stage.trials
        best = fastest(trials)
        if best and best.speed:
            cost = (self._seconds + best.speed.overhead_seconds) / 60
            if self.record.minutes_used + cost > self.stage.minutes:
                return None
        if len(trials) < len(self.stage.devices):
            return 1, self.stage.devices[len(trials)]
        if not (best and best.speed) or trials[-1].num_envs > best.num_envs or not self._job.env_path:
            return None
        if self._job.executor == "slurm" or self._job.slurm:
            fits = 2 * best.num_envs <= _PLAYERS_ON_A_CLUSTER
        else:
            here = machine.measure(self.campaign.project.results)
            fits = 2 * best.num_envs <= here.cores and 2 * best.speed.peak_memory < here.memory_free
        return (2 * best.num_envs, best.torch_device) if fits else None

    def advance(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        if self.jobs() or not (chosen := self._next()):
            return False
        run_id = f"{self.campaign.name}-speed{len(self.stage.trials) + 1}"
        self.stage.trials.append(SpeedTrial(run_id=run_id, num_envs=chosen[0], torch_device=chosen[1]))
        return True

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        return {run_id: _MEASURED for run_id, run in live.items() if self._is_measured(run)}

    def _is_measured(self, run: Run) -> bool:
        """Steps count only once a trajectory is complete, which in a slow game takes longer than a usual trial."""
        connected_at = run.attempt.connected_at if run.attempt else None
        has_had_time = connected_at is not None and time.time() - connected_at >= self._seconds
        steps = sum(map(run.step, run.behaviors))
        return has_had_time and steps > (self.stage.steps_for_an_episode if self._lacks_episode(run) else 0)

    def _lacks_episode(self, run: Run) -> bool:
        is_awaited = self.stage.steps_for_an_episode > 0 and not fastest(self.stage.trials)
        return is_awaited and not any(map(run.rewards, run.behaviors))

    def note_end(self, run: Run, result: JobResult) -> None:
        super().note_end(run, result)
        # A game that keeps crashing after a while can still be trained, a piece at a time.
        is_last_hope = run.id in self.record.retries and not (fastest(self.stage.trials) or result.refusal)
        is_usable = (result.succeeded or is_last_hope) and not self._lacks_episode(run)
        for trial in self.stage.trials:
            if trial.run_id == run.id:
                trial.speed = result.speed if is_usable else None

    def ending(self) -> CampaignEnd | None:
        if self._next() and not (self.is_overdue and self.stage.trials):
            return None
        if fastest(self.stage.trials):
            return CampaignEnd(status="completed", reason="finished")
        run_id = self.stage.trials[0].run_id
        waited = f"{self.record.minutes_used:.3g} minutes"
        if self.results[run_id].end_reason == "requested":
            return CampaignEnd(
                status="stopped", reason="requested", detail=f"{run_id} was stopped before it had measured."
            )
        if not self.results[run_id].succeeded:
            cause = f"The game does not train. {why_it_failed(self.campaign.project, run_id, self.results)}"
        elif steps := self.results[run_id].steps:
            cause = f"No episode ended in {steps:,} steps, so no model could be judged. {NO_EPISODES_FIX}"
        else:
            cause = f"The game is too slow for the time given: the trainer counted no step in {waited}."
        detail = f"{cause} When that is mended, {self.campaign.how_to_continue}"
        return CampaignEnd(status="failed", reason="finished", detail=detail)
