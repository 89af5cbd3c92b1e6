"""Short runs, one after another, that find the fastest device and number of players."""

import time
from collections.abc import Callable

from mlagents_mcp.campaigns.records import AutoPlan, Campaign, CampaignEnd, CampaignRecord, JobResult, SpeedTrial
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.space import overrides_for
from mlagents_mcp.campaigns.speed import fastest, speed_of
from mlagents_mcp.campaigns.status import why_it_failed
from mlagents_mcp.campaigns.strategies.base import Strategy
from mlagents_mcp.host import machine
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document

_ENDLESS = {"max_steps": 10**9, "checkpoint_interval": 10**9, "summary_freq": 250}
_PLAYERS_ON_A_CLUSTER = 8  # its nodes cannot be seen from here
_TRIAL_SHARE = 0.2  # of the time for measuring
_TRIAL_SECONDS = (4.0, 90.0)
_MEASURED = StopRequest(reason="time_limit", detail="Its speed has been measured.")
_THEN = "When that is mended, start a campaign with a new name."


class SpeedStrategy(Strategy):
    """Tries each device with one player, and then doubles the players for as long as that pays and time allows."""

    def __init__(self, campaign: Campaign, plan: AutoPlan, minutes: float, record: CampaignRecord) -> None:
        self._campaign, self._devices, self._minutes, self.record = campaign, plan.devices, minutes, record
        self._seconds = min(max(_TRIAL_SHARE * 60 * minutes, _TRIAL_SECONDS[0]), _TRIAL_SECONDS[1])
        changes = {
            "overrides": overrides_for(_ENDLESS, document.read(campaign.base_config).data),
            "max_minutes": max(minutes, 1.0),
            "stop_when": StopWhen(broken=True),
            "note": f"It measures the speed for campaign {campaign.name}.",
        }
        self._job = plan.job_of(campaign).model_copy(update=changes)

    def jobs(self) -> list[Job]:
        waiting = (one for one in self.record.speed_trials if one.run_id not in self.record.results)
        return [self._job.model_copy(update=one.model_dump(exclude={"speed"})) for one in waiting]

    def _next(self) -> tuple[int, str | None] | None:
        trials = self.record.speed_trials
        best = fastest(trials)
        if best and best.speed:
            cost = (self._seconds + best.speed.overhead_seconds) / 60
            if (len(trials) + 1) * cost > self._minutes:
                return None
        if len(trials) < len(self._devices):
            return 1, self._devices[len(trials)]
        if not (best and best.speed) or trials[-1].num_envs > best.num_envs:
            return None
        if self._job.executor == "slurm" or self._job.slurm:
            fits = 2 * best.num_envs <= _PLAYERS_ON_A_CLUSTER
        else:
            here = machine.measure(self._campaign.project.results)
            fits = 2 * best.num_envs <= here.cores and 2 * best.speed.peak_memory < here.memory_free
        return (2 * best.num_envs, best.torch_device) if fits else None

    def add_jobs(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        if self.jobs() or not (chosen := self._next()):
            return False
        run_id = f"{self._campaign.name}-speed{len(self.record.speed_trials) + 1}"
        self.record.speed_trials.append(SpeedTrial(run_id=run_id, num_envs=chosen[0], torch_device=chosen[1]))
        return True

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        return {run_id: _MEASURED for run_id, run in live.items() if self._is_measured(run)}

    def _is_measured(self, run: Run) -> bool:
        """Steps count only once a trajectory is complete, which in a slow game takes longer than a usual trial."""
        connected_at = run.attempt.connected_at if run.attempt else None
        has_had_time = connected_at is not None and time.time() - connected_at >= self._seconds
        return has_had_time and any(map(run.step, run.behaviors))

    def note_end(self, run: Run, result: JobResult) -> None:
        super().note_end(run, result)
        for trial in self.record.speed_trials:
            if trial.run_id == run.id:
                trial.speed = speed_of(run) if result.succeeded else None

    def ending(self) -> CampaignEnd | None:
        if self._next():
            return None
        if fastest(self.record.speed_trials):
            return CampaignEnd(status="completed", reason="finished")
        cause = why_it_failed(self._campaign.project, self.record.speed_trials[0].run_id, self.record)
        return CampaignEnd(status="failed", reason="finished", detail=f"The build does not train. {cause} {_THEN}")
