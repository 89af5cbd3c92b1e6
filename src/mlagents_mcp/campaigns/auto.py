"""What an auto campaign does next, as a pure function of its results so far and the time that is left."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.campaigns.budget import (
    LONGEST_EPISODE,
    MEASURING_DEADLINE,
    Budget,
    choosing_seconds,
    measuring_seconds,
)
from mlagents_mcp.campaigns.leaderboard import against_baseline, leaderboard
from mlagents_mcp.campaigns.records import (
    AnyStage,
    AutoPlan,
    CampaignRecord,
    ChooseStage,
    ExplainStage,
    JobResult,
    MeasureStage,
    QueueStage,
    Results,
    ShipStage,
    Start,
    SweepStage,
)
from mlagents_mcp.campaigns.request import Job, Ship, StartCampaign, Sweep
from mlagents_mcp.campaigns.space import default_space, overrides_for
from mlagents_mcp.campaigns.speed import fastest
from mlagents_mcp.campaigns.sweep_planning import run_count
from mlagents_mcp.configs.calibration import Behavior
from mlagents_mcp.configs.template import config_text
from mlagents_mcp.models.request import Explain
from mlagents_mcp.runs.launch.request import InitFrom
from mlagents_mcp.runs.options import RunModel, StopWhen
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, curricula, section

TRIALS = 8

_UPDATES_IN_A_TRIAL = 5
# What wins short trials by luck may ruin a long run, but three seeds rarely prove even a large lead.
_LIKELY_BETTER = 0.9
_SUMMARIES = 100
_CHECKPOINTS = 10
_KEPT_CHECKPOINTS = 16  # as many as a tournament takes
_CHECKPOINT_SECONDS = 600  # the most that a kill may cost
_SPARE_STEPS = 10  # max_steps is this many times the estimate, since it is the clock that ends a run
_PLATEAU_SHARE = 0.2  # of the night's steps
_FEWEST_PLATEAU_STEPS = 50_000  # fewer say too little, and leave too few for another try
_FRESH_NEEDS = 0.35  # of the night
_FRESH_GETS = 0.75  # of what is left
_EXPLAINING_SECONDS = (10, 120)
_WORTH_A_START = 4  # times what it takes to start and save


@dataclass(frozen=True)
class Night:
    """What an auto campaign was given."""

    request: StartCampaign
    config: dict[Any, Any]
    behaviors: list[Behavior]  # empty if the user gave the config
    starts: Sequence[Start] = ()

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [behavior_settings(self.config, name) for name in behavior_names(self.config) or [""]]

    @property
    def has_self_play(self) -> bool:
        return any(settings["self_play"] for settings in self.settings)

    def written(self, start: Start | None, players: int, steps: int) -> tuple["Night", str | None]:
        """Writes the config anew for that start, those copies of the game and that length, unless it is the user's."""
        if not self.behaviors:
            return self, None
        behaviors = [
            replace(behavior, measured=behavior.measured and behavior.measured.times(players))
            for behavior in inheriting(self.behaviors, start)
        ]
        text = config_text(behaviors, None, steps)
        return replace(self, config=yaml.safe_load(text)), text


def inheriting(behaviors: list[Behavior], start: Start | None) -> list[Behavior]:
    networks = start.inherited if start else {}
    return [replace(behavior, inherited=networks.get(behavior.name)) for behavior in behaviors]


def training_run_ids(campaign: str) -> tuple[str, str, str]:
    """The main run, and those that follow if it gets stuck."""
    return f"{campaign}-main", f"{campaign}-fresh", f"{campaign}-final"


def main_run_id(campaign: str) -> str:
    return training_run_ids(campaign)[0]


def first_stage(plan: AutoPlan, config_path: str, minutes: float) -> MeasureStage:
    return MeasureStage(
        job=Job.model_validate({**plan.job, "config_path": config_path}, extra="allow"),
        devices=plan.devices,
        minutes=measuring_seconds(60 * minutes) / 60,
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
    if not (measuring and (best := fastest(measuring.trials))) or isinstance(last, ExplainStage):
        return None
    if isinstance(last, ShipStage):
        return _explaining(night.request, last, record.minutes_used)
    choosing = record.last(ChooseStage)
    start = choosing.chosen if choosing else next(iter(night.starts), None)
    changes = best.model_dump(include={"num_envs", "torch_device"}) | {"init_from": start and start.init_from}
    budget = budget_of(night.request, measuring, len(night.settings))
    planner = _Planner(night, measuring.job.model_copy(update=changes), start, budget, 60 * record.minutes_used)
    if isinstance(last, QueueStage):
        return planner.after_training(record)
    if isinstance(last, SweepStage):
        return planner.after_tuning(last, record.results)
    stage = planner.choosing() if isinstance(last, MeasureStage) and len(night.starts) > 1 else planner.beginning()
    if isinstance(last, MeasureStage):
        device = f" on {best.torch_device}" if best.torch_device else ""
        tried = ", ".join(map(str, sorted({trial.num_envs for trial in measuring.trials})))
        speed = f"at about {budget.speed.steps_per_second:,.0f} steps a second"
        if measuring.job.env_path:
            decision = f"It trains with num_envs {best.num_envs}{device}, {speed}. It tried num_envs {tried}."
        else:
            decision = f"It trains in the Editor{device}, {speed}."
        stage.decisions.insert(0, decision)
    return stage


def _explaining(request: StartCampaign, shipping: ShipStage, now: float) -> ExplainStage | None:
    """It plays for a part of the time that is left, and for a moment if there is none."""
    winner = shipping.winner
    if not (winner and shipping.outcome) or shipping.outcome.failed:
        return None
    least, most = _EXPLAINING_SECONDS
    seconds = min(most, max(least, 60 * ((request.max_minutes or 0) - now) / 4))
    asked = Explain(
        model=RunModel(run_id=winner.run_id, checkpoint=winner.step),
        behavior_name=winner.behavior_name,
        env_path=shipping.env_path,
        goal=shipping.ship.goal,
        timeout=round(seconds),
        wait_timeout=3,
    )
    return ExplainStage(asked=asked, until=now + 1 + 3 * seconds / 60)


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


def _for_each(config: dict[Any, Any], changes: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
    """Returns overrides that change each behavior's own values. `changes` gives dotted keys."""
    names = behavior_names(config)
    changed = {name: values.expand_dotted(changes(behavior_settings(config, name)), {}) for name in names or [""]}
    return {"behaviors": changed} if names else {"default_settings": changed[""]}


def _exploring(settings: dict[str, Any]) -> dict[str, Any]:
    own = settings["hyperparameters"]
    changes: dict[str, Any] = {f"hyperparameters.{key}": 2 * own[key] for key in ("beta", "init_entcoef") if key in own}
    return changes | ({"init_path": None} if settings["init_path"] else {})


def _refining(settings: dict[str, Any]) -> dict[str, Any]:
    own = settings["hyperparameters"]
    changes = {"hyperparameters.learning_rate": own["learning_rate"] / 2}
    if settings["trainer_type"] != "sac":
        changes |= {f"hyperparameters.{key}": 2 * own[key] for key in ("buffer_size", "batch_size")}
    return changes


@dataclass(frozen=True)
class _Planner:
    """Plans the stage that begins at `now`, in seconds. `job` has what all the runs after measuring have in common."""

    night: Night
    job: Job
    start: Start | None
    budget: Budget
    now: float

    def _lengths(self, night: Night, steps: int, max_steps: int) -> dict[str, Any]:
        at_risk = max(1, int(_CHECKPOINT_SECONDS * self.budget.speed.steps_per_second / len(night.settings)))
        intervals = (settings["checkpoint_interval"] for settings in night.settings)
        summaries = (settings["summary_freq"] for settings in night.settings)
        lengths = {
            "max_steps": max_steps,
            "summary_freq": max(1, min(steps // _SUMMARIES, *summaries)),
            "checkpoint_interval": min(steps // _CHECKPOINTS, at_risk, *intervals),
        }
        if all(0 < settings["keep_checkpoints"] < _KEPT_CHECKPOINTS for settings in night.settings):
            lengths["keep_checkpoints"] = _KEPT_CHECKPOINTS
        return overrides_for(lengths, night.config)

    def _training(
        self, night: Night, job: Job, until: float, changes: dict[str, Any], *, may_stall: bool
    ) -> QueueStage:
        steps = self.budget.training_steps(self.now, until)
        patience = int(_PLATEAU_SHARE * self.budget.steps_in(self.budget.seconds))
        # ELO drifts, and a new run would begin its lessons again.
        may_stall = (
            may_stall and patience >= _FEWEST_PLATEAU_STEPS and not (night.has_self_play or curricula(night.config))
        )
        update = {
            "overrides": values.merge(changes, self._lengths(night, steps, _SPARE_STEPS * steps)),
            "by_clock": True,
            "keep_early": True,
            "stop_when": StopWhen(plateau_steps=patience) if may_stall else None,
            "note": f"It is a run of campaign {night.request.name}.",
        }
        decision = f"It trains {job.run_id} for {(until - self.now) / 60:.3g} minutes, which is about {steps:,} steps."
        return QueueStage(jobs=[job.model_copy(update=update)], until=until / 60, decisions=[decision])

    def _main(self, said: list[str], tuned: dict[str, Any], job: Job) -> QueueStage:
        ends = self.budget.training_ends
        night, config = self.night.written(self.start, job.num_envs, self.budget.training_steps(self.now, ends))
        job = job.model_copy(update={"run_id": main_run_id(night.request.name)})
        stage = self._training(night, job, ends, overrides_for(tuned, night.config), may_stall=True)
        return stage.model_copy(update={"config": config, "decisions": [*said, *stage.decisions]})

    def choosing(self) -> ChooseStage:
        until = (self.now + choosing_seconds(self.budget.seconds)) / 60
        return ChooseStage(starts=list(self.night.starts), env_path=self.job.env_path or "", until=until)

    def beginning(self) -> AnyStage:
        """Short trials help a config that was not made for the game, and only while it has learned nothing yet."""
        night = self.night
        if night.behaviors or self.start:
            return self._main([], {}, self.job)
        if night.has_self_play:
            return self._main(["It does not tune, because the ELO of different runs cannot be compared."], {}, self.job)
        sweep = Sweep(job=self.job, trials=TRIALS, confirm_top=1)
        buffers = (own["hyperparameters"]["buffer_size"] for own in night.settings if own["trainer_type"] != "sac")
        needed = _UPDATES_IN_A_TRIAL * max(buffers, default=0)
        if not (steps := self.budget.trial_steps(run_count(sweep), needed, self.now)):
            why = "It does not tune, because the time is too short for trials that tell anything."
            return self._main([why], {}, self.job)
        try:
            sweep.space = default_space(night.config)
        except Failure as failure:
            return self._main([f"It does not tune. {failure.message}"], {}, self.job)
        note = f"It is a trial of campaign {night.request.name}."
        sweep.job = self.job.model_copy(update={"overrides": self._lengths(night, steps, steps), "note": note})
        decision = f"It tries {TRIALS} settings against the config, for {steps:,} steps each."
        return SweepStage(sweep=sweep, until=self.budget.tuning_ends / 60, decisions=[decision])

    def after_tuning(self, tuning: SweepStage, results: Results) -> QueueStage:
        params, why = tuned_values(tuning, results, out_of_time=tuning.is_overdue(self.now / 60))
        winner = next((entry for entry in leaderboard(tuning, results) if params or entry.baseline), None)
        as_tuned = replace(self, night=replace(self.night, behaviors=[]))  # its weights need the trials' network
        if not winner or curricula(self.night.config):
            return as_tuned._main([why], params, self.job)
        job = self.job.model_copy(update={"init_from": winner.best_run})
        return as_tuned._main([why, f"It goes on from the weights of {winner.best_run}."], params, job)

    def after_training(self, record: CampaignRecord) -> AnyStage | None:
        stages = {stage.jobs[0].run_id: stage for stage in record.stages if isinstance(stage, QueueStage)}
        last = record.last(QueueStage)
        assert last
        (job,) = last.jobs
        result = record.results[job.run_id]
        budget = self.budget
        if speed := result.speed:  # it says more than the short runs did, and a trained agent's episodes may be longer
            alone = budget.one_player.model_copy(update={"episode_steps": speed.episode_steps})
            budget = replace(budget, speed=speed, one_player=alone)
        planner = replace(self, budget=budget)
        left = budget.training_ends - self.now
        main_id, fresh_id, final_id = training_run_ids(self.night.request.name)
        has_time = left > _WORTH_A_START * budget.speed.overhead_seconds
        is_stuck = job.run_id == main_id and result.end_reason == "stop_when"
        if has_time and result.end_reason == "max_steps" and result.succeeded and not result.refusal:
            return planner._longer(last, result)
        if is_stuck and left >= _FRESH_NEEDS * budget.seconds:
            return planner._fresh(job, fresh_id, result)
        if has_time and (is_stuck or (job.run_id == fresh_id and result.end_reason != "requested")):
            return planner._final(stages, record.results, final_id)
        return planner._shipping(result)

    def _longer(self, last: QueueStage, result: JobResult) -> QueueStage:
        (job,) = last.jobs
        more = self.budget.training_steps(self.now, self.budget.training_ends)
        longer = overrides_for({"max_steps": result.steps + _SPARE_STEPS * more}, self.night.config)
        job = job.model_copy(update={"overrides": values.merge(job.overrides or {}, longer), "by_clock": True})
        decision = f"{job.run_id} was faster than planned, so it trains on for about {more:,} steps."
        return QueueStage(jobs=[job], config=last.config, until=self.budget.training_ends / 60, decisions=[decision])

    def _fresh(self, main: Job, run_id: str, result: JobResult) -> QueueStage:
        until = self.now + _FRESH_GETS * (self.budget.training_ends - self.now)
        night, config = self.night.written(None, main.num_envs, self.budget.training_steps(self.now, until))
        job = main.model_copy(update={"run_id": run_id, "init_from": None, "seed": -1})
        changes = _for_each(night.config, _exploring)
        if section(night.config, "checkpoint_settings").get("initialize_from"):
            changes["checkpoint_settings"] = {"initialize_from": None}
        stage = self._training(night, job, until, changes, may_stall=True)
        why = f"{main.run_id} was stuck at step {result.steps:,}, so it tries a fresh start that explores more."
        return stage.model_copy(update={"config": config, "decisions": [why, *stage.decisions]})

    def _final(self, stages: dict[str, QueueStage], results: Results, run_id: str) -> QueueStage:
        def merit(candidate: str) -> tuple[bool, bool, float]:
            result = results[candidate]
            return result.succeeded, result.score is not None, result.sign * (result.score or 0.0)

        best = max(stages, key=merit)
        (job,) = stages[best].jobs
        config = stages[best].config
        night = replace(self.night, config=yaml.safe_load(config)) if config else self.night
        changes = job.overrides or {}
        # A rare reward may still be found, and smaller steps would not help with that.
        is_searching = results[best].is_flat and not job.init_from
        if is_searching:
            why = f"No run has learned yet, so it goes on from {best} with the same settings."
        else:
            changes = values.merge(changes, _for_each(values.merge(night.config, changes), _refining))
            how = "has the best score" if len(stages) > 1 else "had stopped improving"
            why = f"{best} {how}, so it refines that with larger batches and smaller steps."
        start = InitFrom(run_id=best, checkpoint="latest" if is_searching else "best")
        job = job.model_copy(update={"run_id": run_id, "init_from": start})
        stage = self._training(night, job, self.budget.training_ends, changes, may_stall=False)
        return stage.model_copy(update={"config": config, "decisions": [why, *stage.decisions]})

    def _shipping(self, result: JobResult) -> ShipStage | None:
        if not (ship := self.night.request.ship):
            return None
        shipping = ShipStage(ship=ship)
        if result.steps and (episodes := self.budget.episodes_that_fit(self.now)) < ship.episodes:
            shipping.episodes_to_rank = episodes
            shipping.decisions = [
                f"To keep within the time, it ranks its models on {episodes} episodes, and not {ship.episodes}. The "
                "comparison with the game's model plays as many as then fit."
            ]
        return shipping
