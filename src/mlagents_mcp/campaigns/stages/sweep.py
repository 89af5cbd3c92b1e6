"""A stage that chooses its jobs as it goes, to search for the best settings."""

import random
from collections.abc import Callable
from statistics import fmean
from typing import Any

from optuna.trial import TrialState

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.leaderboard import LeaderboardEntry, baseline_of, leaderboard, lesson_of, scores_of
from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord, JobResult, SweepStage, Trial
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.space import overrides_for, own_values
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.campaigns.stages.search import Search, TrialResult, is_hopeless, rungs_of
from mlagents_mcp.campaigns.sweep_planning import BASELINE, run_stem, seeds_for_confirming, trial_count
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.metrics.score import Score, merit
from mlagents_mcp.runs.game import game_settings
from mlagents_mcp.runs.launch.plan import with_overrides
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings

_DROPPED = StopRequest(reason="stopped_early", detail="Its sweep dropped it: it trailed the runs that finished.")


def _without_max_steps(overrides: dict[str, Any]) -> dict[str, Any]:
    """Trials are shortened through the overrides, but the best config is for a whole run."""
    kept = {key: _without_max_steps(value) if isinstance(value, dict) else value for key, value in overrides.items()}
    return {key: value for key, value in kept.items() if key != "max_steps" and (value != {} or not overrides[key])}


class SweepStrategy(Strategy):
    """Trains the user's config, adds trials as there is room, drops hopeless ones, and confirms the leaders."""

    stage: SweepStage
    when_overdue = StopRequest(reason="stopped_early", detail="Its campaign's time for tuning was over.")

    def __init__(self, campaign: Campaign, record: CampaignRecord, stage: SweepStage) -> None:
        super().__init__(campaign, record, stage)
        self._sweep = sweep = stage.sweep
        seed = campaign.plan().seed
        source = document.read(campaign.base_config)
        overrides = values.expand_dotted(sweep.job.overrides or {}, source.data)
        self._base = with_overrides(source, overrides)
        self._full_length = with_overrides(source, _without_max_steps(overrides))
        assert sweep.space
        self._search = Search(sweep.space, self._base.data, sweep.sampler, seed)
        self._job = sweep.job.model_copy(
            update={"config_path": str(campaign.base_config), "goal": sweep.goal or sweep.job.goal}
        )
        drawn = random.Random(seed).sample(range(1_000_000), 400)
        self._seeds = sweep.seeds if isinstance(sweep.seeds, list) else drawn[: sweep.seeds]
        self._fresh_seeds = [fresh for fresh in drawn[200:] if fresh not in self._seeds][: seeds_for_confirming(sweep)]
        self._judged: dict[int, dict[int, float]] = {}
        self._leader: int | None = None

    def jobs(self) -> list[Job]:
        return [
            self._job_of(trial, run_id)
            for trial in self.stage.trials
            for run_id in trial.seeds
            if run_id not in self.results
        ]

    def _changes_of(self, setting: Trial | LeaderboardEntry) -> dict[str, Any]:
        return {} if setting.baseline else overrides_for(setting.params, self._base.data)

    def _own_values(self) -> dict[str, Any]:
        assert self._sweep.space
        own = own_values(self._sweep.space, self._base.data)
        for key, dimension in self._sweep.space.items():
            any_value = next((choice for choice in dimension.choices or () if choice is not None), dimension.low)
            for argument in game_settings(overrides_for({key: any_value}, self._base.data)):
                if argument in self._job.model_fields_set:  # it wins over the config
                    own[key] = getattr(self._job, argument)
        return own

    def _job_of(self, trial: Trial, run_id: str) -> Job:
        swept = self._changes_of(trial)
        overrides = values.merge(values.expand_dotted(self._job.overrides or {}, self._base.data), swept)
        stop_when = self._job.stop_when
        if self._sweep.stop_early and trial.confirms is None:
            stop_when = (stop_when or StopWhen()).model_copy(update={"broken": True})
        changes = {"run_id": run_id, "seed": trial.seeds[run_id], "overrides": overrides, "stop_when": stop_when}
        # An argument such as num_envs wins over the config, so a swept value has to replace the argument too.
        return self._job.model_copy(update=game_settings(swept) | changes)

    def _rungs(self, run: Run) -> dict[int, float]:
        behavior = run.behavior(None)
        name = behavior or next(iter(behavior_names(self._base.data)), "")
        length = behavior_settings(self._base.data, name)["max_steps"]
        return rungs_of(Score(run.curves(behavior), self._sweep.trial_goal), length)

    def _result_of(self, trial: Trial, live: dict[str, Run]) -> TrialResult:
        each = [self.results[run_id].rungs for run_id in trial.seeds if run_id in self.results]
        each += [self._rungs(live[run_id]) for run_id in trial.seeds if run_id in live]
        rungs = {
            rung: fmean(found[rung] for found in each if rung in found)
            for rung in sorted({r for found in each for r in found})
        }
        if scores := scores_of(trial, self.results):
            return TrialResult(
                trial.params,
                TrialState.COMPLETE,
                merit(fmean(scores.values()), lesson_of(scores, self.results), self._sweep.trial_goal),
                rungs,
            )
        # A trial that failed counts as dropped, so that the sampler learns to keep away from it.
        return TrialResult(trial.params, TrialState.PRUNED if self._is_over(trial) else TrialState.RUNNING, None, rungs)

    def _is_over(self, trial: Trial) -> bool:
        return trial.seeds.keys() <= self.results.keys()

    @property
    def _searched(self) -> list[Trial]:
        return [trial for trial in self.stage.trials if trial.confirms is None and not trial.baseline]

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        open_trials = [trial for trial in self._searched if not self._is_over(trial)]
        for trial in open_trials if self._sweep.stop_early else []:
            tried = self._result_of(trial, live)
            if not trial.dropped and tried.rungs != self._judged.get(trial.number):
                self._judged[trial.number] = dict(tried.rungs)
                finished = [self._result_of(other, {}) for other in self._searched if self._is_over(other)]
                own = baseline_of(self.stage)
                trial.dropped = is_hopeless(tried, finished, self._result_of(own, {}) if own else None)
        dropped = (run_id for trial in open_trials if trial.dropped for run_id in trial.seeds)
        return {run_id: _DROPPED for run_id in dropped if run_id not in self.results}

    @property
    def _metric_never_comes(self) -> bool:
        """Whether the metric seems misspelled, which would otherwise waste every trial."""
        results = map(self.results.get, self.stage.run_ids)
        scores = [result.score for result in results if result and result.succeeded]
        return bool(self._sweep.trial_goal) and len(scores) >= 2 and all(score is None for score in scores)

    @property
    def _has_more(self) -> bool:
        searched = self._searched
        if len(searched) < trial_count(self._sweep):
            return not self._metric_never_comes
        return bool(self._to_confirm())

    def _to_confirm(self) -> list[LeaderboardEntry]:
        """The leaders and the baseline, once the search is over. A baseline that was mended later comes alone."""
        if not self._sweep.confirm_top or not all(map(self._is_over, self.stage.trials)):
            return []
        standings = leaderboard(self.stage, self.results)
        repeated = {trial.confirms for trial in self.stage.trials if trial.confirms is not None}
        leaders = [entry for entry in standings if not entry.baseline][: self._sweep.confirm_top]
        own = [entry for entry in standings if entry.baseline and entry.trial not in repeated]
        return own if repeated else leaders and leaders + own

    def _runs_of(self, number: int) -> dict[str, int]:
        stem = run_stem(self.campaign.name, number)
        ids = [stem] if len(self._seeds) == 1 else [f"{stem}-s{index}" for index in range(len(self._seeds))]
        return dict(zip(ids, self._seeds, strict=True))

    def _extend(self, live: dict[str, Run]) -> None:
        """Adds the baseline, and then the next trial. After the last one, it adds the runs on fresh seeds."""
        trials, searched = self.stage.trials, self._searched
        if not trials:
            trials.append(
                Trial(number=BASELINE, params=self._own_values(), seeds=self._runs_of(BASELINE), baseline=True)
            )
        elif len(searched) < trial_count(self._sweep):
            params = self._search.suggest([self._result_of(trial, live) for trial in searched])
            trials.append(Trial(number=len(searched), params=params, seeds=self._runs_of(len(searched))))
        else:
            for entry in self._to_confirm():
                stem = run_stem(self.campaign.name, entry.trial)
                seeds = {f"{stem}-c{index}": seed for index, seed in enumerate(self._fresh_seeds)}
                number = trials[-1].number + 1
                trials.append(
                    Trial(
                        number=number, params=entry.params, seeds=seeds, confirms=entry.trial, baseline=entry.baseline
                    )
                )

    def advance(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        # A trial is chosen only when it can start, so that it profits from every result before it.
        if added := self._has_more and has_room(self._job):
            self._extend(live)
        return added

    def ending(self) -> CampaignEnd | None:
        if self._has_more and not self.is_overdue:
            return None
        if any(trial.dropped or scores_of(trial, self.results) for trial in self._searched):
            return CampaignEnd(status="completed", reason="finished")
        goal = self._sweep.trial_goal
        detail = (
            f"No trial completed with a value of {goal.metric if goal else 'its score'}. Ask diagnose_run about one."
        )
        return CampaignEnd(status="failed", reason="finished", detail=detail)

    def note_end(self, run: Run, result: JobResult) -> None:
        result.rungs = self._rungs(run)
        super().note_end(run, result)
        standings = leaderboard(self.stage, self.results)
        if standings and standings[0].trial != self._leader:
            best = with_overrides(self._full_length, self._changes_of(standings[0]))
            write_atomically(self.campaign.best_config, best.text.encode())
            self._leader = standings[0].trial
