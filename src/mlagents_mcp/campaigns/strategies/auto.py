"""A campaign that writes its own plan: it measures the speed, tunes if there is time, and trains with the rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.campaigns.auto_planning import TRIALS, main_run_id
from mlagents_mcp.campaigns.budget import MEASURING_SHARE, Budget
from mlagents_mcp.campaigns.leaderboard import against_baseline, leaderboard
from mlagents_mcp.campaigns.records import Campaign, CampaignEnd, CampaignPlan, CampaignRecord, JobResult
from mlagents_mcp.campaigns.request import Job, Ship, StartCampaign, Sweep
from mlagents_mcp.campaigns.space import default_space, overrides_for
from mlagents_mcp.campaigns.speed import fastest, speed_of
from mlagents_mcp.campaigns.strategies.base import Strategy
from mlagents_mcp.campaigns.strategies.queue import QueueStrategy
from mlagents_mcp.campaigns.strategies.speed import SpeedStrategy
from mlagents_mcp.campaigns.strategies.sweep import SweepStrategy
from mlagents_mcp.campaigns.sweep_planning import run_count
from mlagents_mcp.configs.template import config_text
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings

_UPDATES_IN_A_TRIAL = 5
_SIZED_FOR_TRIALS = 10  # a config that is written for a far longer run would make too few updates in a trial
# What wins short trials by luck may ruin a long run, but three seeds rarely prove even a large lead.
_LIKELY_BETTER = 0.9
_SUMMARIES, _CHECKPOINTS, _RESUMES = 50, 10, 3
_TUNING_IS_OVER = StopRequest(reason="stopped_early", detail="Its campaign's time for tuning was over.")
_TRAINING_IS_OVER = StopRequest(reason="time_limit", detail="The rest of its campaign's time was for shipping.")


def tuned_values(sweep: Sweep, record: CampaignRecord, *, out_of_time: bool) -> tuple[dict[str, Any], str]:
    """Returns the values that the main run takes from the sweep, and a sentence that says why."""
    verdict = against_baseline(sweep, record)
    if not verdict or verdict.chance < _LIKELY_BETTER:
        why = "The time for tuning ran out before a setting won" if out_of_time else "No setting led clearly enough"
        return {}, f"{why} on fresh seeds, so it keeps the config's values."
    params = leaderboard(sweep, record)[0].params
    listed = ", ".join(f"{key.rpartition('.')[2]} {value}" for key, value in params.items())
    beat = "beat" if verdict.beaten else "probably beat"
    return params, f"On fresh seeds, these values {beat} the config, so it uses them: {listed}."


class AutoStrategy(Strategy):
    """Runs three strategies in turn. Each decision goes into the plan, from which a new driver learns the stage."""

    def __init__(self, campaign: Campaign, plan: CampaignPlan, request: StartCampaign, record: CampaignRecord) -> None:
        assert plan.auto and request.max_minutes
        self._campaign, self._plan, self._auto, self._request, self.record = campaign, plan, plan.auto, request, record
        self._seconds = 60 * request.max_minutes
        self._job = plan.auto.job_of(campaign)
        self._stage = self._current_stage()

    def _current_stage(self) -> Strategy:
        self._config = document.read(self._campaign.base_config).data
        if self._request.jobs:
            return QueueStrategy(self._request.jobs, self.record)
        if self._request.sweep:
            return SweepStrategy(self._campaign, self._plan, self._request.sweep, self.record)
        minutes = MEASURING_SHARE * self._seconds / 60
        return SpeedStrategy(self._campaign, self._auto, minutes, self.record)

    @property
    def _now(self) -> float:
        return 60 * self.record.minutes_used

    @property
    def _budget(self) -> Budget:
        trials = self.record.speed_trials
        best, alone = fastest(trials), fastest([one for one in trials if one.num_envs == 1])
        assert best and best.speed and alone and alone.speed
        episodes = (self._request.ship or Ship()).episodes
        return Budget(self._seconds, best.speed, alone.speed, len(behavior_names(self._config)) or 1, episodes)

    @property
    def _overdue(self) -> StopRequest | None:
        if self._request.jobs:
            return _TRAINING_IS_OVER if self._now >= self._budget.training_ends else None
        return _TUNING_IS_OVER if self._request.sweep and self._now >= self._budget.tuning_ends else None

    def _decide(self, *sentences: str, **arguments: Any) -> None:
        for name, value in arguments.items():
            setattr(self._request, name, value)
        self._plan.arguments |= self._request.model_dump(mode="json", exclude_unset=True, include=set(arguments))
        self._auto.decisions += sentences
        self.record.save(self._campaign.record_file)  # a new driver needs what the decision was made from
        self._plan.save(self._campaign.plan_file)
        self._stage = self._current_stage()

    def _write_config(self, steps: int) -> None:
        if self._auto.behaviors:
            write_atomically(self._campaign.base_config, config_text(self._auto.behaviors, None, steps).encode())
            self._config = document.read(self._campaign.base_config).data

    def _job_of(self, steps: int, params: dict[str, Any], **changes: Any) -> Job:
        best = fastest(self.record.speed_trials)
        assert best
        lengths = {
            "max_steps": steps,
            "summary_freq": max(1, min(steps // _SUMMARIES, *(one["summary_freq"] for one in self._settings))),
            "checkpoint_interval": min(steps // _CHECKPOINTS, *(one["checkpoint_interval"] for one in self._settings)),
        }
        changes |= best.model_dump(include={"num_envs", "torch_device"})
        return self._job.model_copy(update={"overrides": overrides_for(params | lengths, self._config), **changes})

    @property
    def _settings(self) -> list[dict[str, Any]]:
        return [behavior_settings(self._config, name) for name in behavior_names(self._config) or [""]]

    def _after_measuring(self) -> None:
        best = fastest(self.record.speed_trials)
        assert best and best.speed
        device = f" on {best.torch_device}" if best.torch_device else ""
        tried = ", ".join(map(str, sorted({one.num_envs for one in self.record.speed_trials})))
        measured = (
            f"It trains with num_envs {best.num_envs}{device}, at about {best.speed.steps_per_second:,.0f} steps a "
            f"second. It tried num_envs {tried}."
        )
        sweep = Sweep(job=self._job, trials=TRIALS, confirm_top=1)
        buffers = (one["hyperparameters"]["buffer_size"] for one in self._settings if one["trainer_type"] != "sac")
        needed = 0 if self._auto.behaviors else _UPDATES_IN_A_TRIAL * max(buffers, default=0)
        if any(one["self_play"] for one in self._settings):
            self._train(measured, "It does not tune, because the ELO of different runs cannot be compared.")
        elif not (steps := self._budget.trial_steps(run_count(sweep), needed)):
            self._train(measured, "It does not tune, because the time is too short for trials that tell anything.")
        else:
            self._write_config(_SIZED_FOR_TRIALS * steps)
            try:
                sweep.space = default_space(self._config)
            except Failure as failure:
                self._train(measured, f"It does not tune. {failure.message}")
                return
            sweep.job = self._job_of(steps, {}, note=f"It is a trial of campaign {self._campaign.name}.")
            self._decide(
                measured, f"It tries {TRIALS} settings against the config, for {steps:,} steps each.", sweep=sweep
            )

    def _after_tuning(self, sweep: Sweep) -> None:
        params, self._auto.tuning = tuned_values(sweep, self.record, out_of_time=bool(self._overdue))
        self._train(self._auto.tuning, params=params)

    def _train(self, *sentences: str, params: dict[str, Any] | None = None) -> None:
        steps, name = self._budget.training_steps(self._now), self._campaign.name
        if not self._request.sweep:
            self._write_config(steps)
        note = f"It is the main run of campaign {name}."
        job = self._job_of(steps, params or {}, run_id=main_run_id(name), max_resumes=_RESUMES, note=note)
        self._decide(*sentences, f"It trains {job.run_id} for {steps:,} steps, or until the time is up.", jobs=[job])

    def _fit_episodes(self, run: Run, ship: Ship) -> None:
        """A trained agent's episodes may be much longer than those that the time was planned for."""
        budget, trained = self._budget, speed_of(run)
        if trained:
            budget = replace(
                budget, one_player=budget.one_player.model_copy(update={"episode_steps": trained.episode_steps})
            )
        if (episodes := budget.episodes_that_fit(self._now)) < ship.episodes:
            self.record.episodes_to_rank = episodes
            self._decide(
                f"It ranks its models on {episodes} episodes, and not {ship.episodes}, to keep within the time."
            )

    def jobs(self) -> list[Job]:
        return self._stage.jobs()

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        if request := self._overdue:
            return dict.fromkeys([*live, *(job.run_id for job in pending)], request)
        return self._stage.to_stop(live, pending)

    def add_jobs(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        if self._request.jobs or self.jobs() or not (self._overdue or self._stage.ending()):
            return not self._overdue and self._stage.add_jobs(live, has_room)
        if self._request.sweep:
            self._after_tuning(self._request.sweep)
        else:
            self._after_measuring()
        return True

    def note_end(self, run: Run, result: JobResult) -> None:
        self._stage.note_end(run, result)
        if self._request.jobs and result.steps and result.end_reason == _TRAINING_IS_OVER.reason:
            self._decide(
                f"{run.id} used up its time before its steps, and was saved and stopped near step {result.steps:,}."
            )
        if self._request.jobs and self._request.ship and result.steps:
            self._fit_episodes(run, self._request.ship)

    def tries_again(self, run_id: str, result: JobResult, run_exists: bool) -> bool:
        """Only the present stage is taken up again."""
        if self._request.jobs:
            is_present = run_id == self._request.jobs[0].run_id
        else:
            is_present = not self._request.sweep or run_id in self.record.trial_ids
        return is_present and self._stage.tries_again(run_id, result, run_exists)

    def ending(self) -> CampaignEnd | None:
        if self._request.jobs:
            return self._stage.ending()
        return None if fastest(self.record.speed_trials) else self._stage.ending()
