"""What an auto campaign does next, as a pure function of its results so far and the time that is left."""

from dataclasses import dataclass, replace
from typing import Any

import yaml

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.campaigns.budget import LONGEST_EPISODE, MEASURING_DEADLINE, MEASURING_SHARE, Budget
from mlagents_mcp.campaigns.leaderboard import against_baseline, leaderboard
from mlagents_mcp.campaigns.records import (
    AnyStage,
    AutoPlan,
    CampaignRecord,
    JobResult,
    MeasureStage,
    QueueStage,
    Results,
    ShipStage,
    SweepStage,
)
from mlagents_mcp.campaigns.request import Job, Ship, StartCampaign, Sweep
from mlagents_mcp.campaigns.space import default_space, overrides_for
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.campaigns.sweep_planning import run_count
from mlagents_mcp.configs.template import Behavior, config_text
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings

TRIALS = 8

_UPDATES_IN_A_TRIAL = 5
_SIZED_FOR_TRIALS = 10  # a config that is written for a far longer run would make too few updates in a trial
# What wins short trials by luck may ruin a long run, but three seeds rarely prove even a large lead.
_LIKELY_BETTER = 0.9
_SUMMARIES = 50
_CHECKPOINTS = 10
_CHECKPOINT_SECONDS = 600  # the most that a kill may cost
_WORTH_TRAINING_ON = 0.2  # of the steps so far


@dataclass(frozen=True)
class Night:
    """What an auto campaign was given."""

    request: StartCampaign
    config: dict[Any, Any]
    behaviors: list[Behavior]  # empty if the user gave the config

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [behavior_settings(self.config, name) for name in behavior_names(self.config) or [""]]

    def sized_for(self, steps: int) -> tuple["Night", str | None]:
        """Writes the config anew for a run of that length, unless it is the user's."""
        if not self.behaviors:
            return self, None
        text = config_text(self.behaviors, None, steps)
        return replace(self, config=yaml.safe_load(text)), text


def main_run_id(campaign: str) -> str:
    return f"{campaign}-main"


def first_stage(plan: AutoPlan, config_path: str, minutes: float) -> MeasureStage:
    return MeasureStage(
        job=Job.model_validate({**plan.job, "config_path": config_path}, extra="allow"),
        devices=plan.devices,
        minutes=MEASURING_SHARE * minutes,
        until=MEASURING_DEADLINE * minutes,
        steps_for_an_episode=LONGEST_EPISODE * plan.agents,
    )


def budget_of(request: StartCampaign, measuring: MeasureStage, behaviors: int) -> Budget:
    best = fastest(measuring.trials)
    alone = fastest([trial for trial in measuring.trials if trial.num_envs == 1])
    assert best and best.speed and alone and alone.speed and request.max_minutes
    return Budget(60 * request.max_minutes, best.speed, alone.speed, behaviors, (request.ship or Ship()).episodes)


def next_stage(night: Night, record: CampaignRecord) -> AnyStage | None:
    """Returns None when the night is over. All the stages in the record have ended."""
    measuring = record.last(MeasureStage)
    last = record.stages[-1]
    if not (measuring and fastest(measuring.trials)) or isinstance(last, ShipStage):
        return None
    budget = budget_of(night.request, measuring, len(night.settings))
    now = 60 * record.minutes_used
    if isinstance(last, MeasureStage):
        return _after_measuring(night, measuring, budget, now)
    if isinstance(last, SweepStage):
        params, why = tuned_values(last, record.results, out_of_time=last.is_overdue(record.minutes_used))
        return _training(night, measuring, budget, now, [why], params)
    return _after_training(night, last, record.results[last.jobs[0].run_id], budget, now)


def tuned_values(tuning: SweepStage, results: Results, *, out_of_time: bool) -> tuple[dict[str, Any], str]:
    """Returns the values that the main run takes from the sweep, and a sentence that says why."""
    verdict = against_baseline(tuning, results)
    if verdict and verdict.chance >= _LIKELY_BETTER:
        params = leaderboard(tuning, results)[0].params
        listed = ", ".join(f"{key.rpartition('.')[2]} {value}" for key, value in params.items())
        beat = "beat" if verdict.beaten else "probably beat"
        return params, f"On fresh seeds, these values {beat} the config, so it uses them: {listed}."
    if out_of_time:
        why = "The time for tuning ran out before a setting had won"
    elif any(trial.confirms is not None for trial in tuning.trials):
        why = "No setting led clearly enough on fresh seeds"
    else:
        why = "No setting was good enough to finish its trial"
    return {}, f"{why}, so it keeps the config's values."


def _job_of(night: Night, measuring: MeasureStage, steps: int, params: dict[str, Any], **changes: Any) -> Job:
    best = fastest(measuring.trials)
    assert best and best.speed
    steps_at_risk = max(1, int(_CHECKPOINT_SECONDS * best.speed.steps_per_second / len(night.settings)))
    intervals = (settings["checkpoint_interval"] for settings in night.settings)
    lengths = {
        "max_steps": steps,
        "summary_freq": max(1, min(steps // _SUMMARIES, *(settings["summary_freq"] for settings in night.settings))),
        "checkpoint_interval": min(steps // _CHECKPOINTS, steps_at_risk, *intervals),
    }
    changes |= best.model_dump(include={"num_envs", "torch_device"})
    return measuring.job.model_copy(update={"overrides": overrides_for(params | lengths, night.config), **changes})


def _after_measuring(night: Night, measuring: MeasureStage, budget: Budget, now: float) -> AnyStage:
    best = fastest(measuring.trials)
    assert best
    device = f" on {best.torch_device}" if best.torch_device else ""
    tried = ", ".join(map(str, sorted({trial.num_envs for trial in measuring.trials})))
    measured = (
        f"It trains with num_envs {best.num_envs}{device}, at about {budget.speed.steps_per_second:,.0f} steps a "
        f"second. It tried num_envs {tried}."
    )

    def untuned(why: str) -> QueueStage:
        return _training(night, measuring, budget, now, [measured, why], None)

    if any(settings["self_play"] for settings in night.settings):
        return untuned("It does not tune, because the ELO of different runs cannot be compared.")
    sweep = Sweep(job=measuring.job, trials=TRIALS, confirm_top=1)
    buffers = (own["hyperparameters"]["buffer_size"] for own in night.settings if own["trainer_type"] != "sac")
    needed = 0 if night.behaviors else _UPDATES_IN_A_TRIAL * max(buffers, default=0)
    if not (steps := budget.trial_steps(run_count(sweep), needed, now)):
        return untuned("It does not tune, because the time is too short for trials that tell anything.")
    sized, config = night.sized_for(_SIZED_FOR_TRIALS * steps)
    try:
        sweep.space = default_space(sized.config)
    except Failure as failure:
        return untuned(f"It does not tune. {failure.message}")
    sweep.job = _job_of(sized, measuring, steps, {}, note=f"It is a trial of campaign {night.request.name}.")
    decisions = [measured, f"It tries {TRIALS} settings against the config, for {steps:,} steps each."]
    return SweepStage(sweep=sweep, config=config, until=budget.tuning_ends / 60, decisions=decisions)


def _training(
    night: Night, measuring: MeasureStage, budget: Budget, now: float, said: list[str], tuned: dict[str, Any] | None
) -> QueueStage:
    """`tuned` is None if there was no sweep. After one, the config stays as the trials had it."""
    steps = budget.training_steps(now)
    night, config = night.sized_for(steps) if tuned is None else (night, None)
    name = night.request.name
    note = f"It is the main run of campaign {name}."
    job = _job_of(night, measuring, steps, tuned or {}, run_id=main_run_id(name), note=note)
    decision = f"It trains {job.run_id} for {steps:,} steps, or until the time is up."
    return QueueStage(jobs=[job], config=config, until=budget.training_ends / 60, decisions=[*said, decision])


def _after_training(night: Night, last: QueueStage, result: JobResult, budget: Budget, now: float) -> AnyStage | None:
    if speed := result.speed:  # it says more than the short runs did, and a trained agent's episodes may be longer
        alone = budget.one_player.model_copy(update={"episode_steps": speed.episode_steps})
        budget = replace(budget, speed=speed, one_player=alone)
    more = budget.steps_in(budget.training_ends - now)
    can_go_on = result.end_reason == "max_steps" and result.succeeded and not result.refusal
    if can_go_on and more > _WORTH_TRAINING_ON * result.steps:
        (job,) = last.jobs
        longer = overrides_for({"max_steps": result.steps + more}, night.config)
        job = job.model_copy(update={"overrides": values.merge(job.overrides or {}, longer)})
        decision = f"{job.run_id} was faster than planned, so it trains on for {more:,} steps."
        return QueueStage(jobs=[job], until=budget.training_ends / 60, decisions=[decision])
    if not (ship := night.request.ship):
        return None
    shipping = ShipStage(ship=ship)
    if result.steps and (episodes := budget.episodes_that_fit(now)) < ship.episodes:
        shipping.episodes_to_rank = episodes
        shipping.decisions = [
            f"To keep within the time, it ranks its models on {episodes} episodes, and not {ship.episodes}. The "
            "comparison with the game's model plays as many as then fit."
        ]
    return shipping
