"""A campaign that chooses its jobs as it goes, to search for the best settings."""

import random
from collections.abc import Callable
from statistics import fmean
from typing import Any

from optuna.trial import TrialState

from mlagents_mcp.base.codes import EndReason
from mlagents_mcp.campaigns.leaderboard import LeaderboardEntry, baseline_of, leaderboard, lesson_of, scores_of
from mlagents_mcp.campaigns.records import Campaign, CampaignEnd, CampaignPlan, CampaignRecord, JobResult, Trial
from mlagents_mcp.campaigns.request import Job, Sweep
from mlagents_mcp.campaigns.space import overrides_for, own_values
from mlagents_mcp.campaigns.strategies.base import Strategy
from mlagents_mcp.campaigns.strategies.search import Search, TrialResult, is_hopeless, rungs_of
from mlagents_mcp.campaigns.sweep_planning import BASELINE, run_stem, seeds_for_confirming, trial_count
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.score import Score, merit
from mlagents_mcp.runs.game import game_settings
from mlagents_mcp.runs.launch.plan import with_overrides
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.store.records import StopRequest
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings

_DROPPED = StopRequest(reason="stopped_early", detail="Its sweep dropped it: it trailed the runs that finished.")
_CUT_OFF: tuple[EndReason, ...] = ("requested", "interrupted", "lost", "disk_full")


def _without_max_steps(overrides: dict[str, Any]) -> dict[str, Any]:
    """Trials are shortened through the overrides, but the best config is for a whole run."""
    kept = {key: _without_max_steps(value) if isinstance(value, dict) else value for key, value in overrides.items()}
    return {key: value for key, value in kept.items() if key != "max_steps" and (value != {} or not overrides[key])}


class SweepStrategy(Strategy):
    """Trains the user's config, adds trials as there is room, drops hopeless ones, and confirms the leaders."""

    def __init__(self, campaign: Campaign, plan: CampaignPlan, sweep: Sweep, record: CampaignRecord) -> None:
        self._campaign, self._sweep, self.record = campaign, sweep, record
        source = document.read(campaign.base_config)
        overrides = values.expand_dotted(sweep.job.overrides or {}, source.data)
        self._base = with_overrides(source, overrides)
        self._full_length = with_overrides(source, _without_max_steps(overrides))
        assert sweep.space
        self._search = Search(sweep.space, self._base.data, sweep.sampler, plan.seed)
        self._job = sweep.job.model_copy(
            update={"config_path": str(campaign.base_config), "goal": sweep.goal or sweep.job.goal}
        )
        drawn = random.Random(plan.seed).sample(range(1_000_000), 400)
        self._seeds = sweep.seeds if isinstance(sweep.seeds, list) else drawn[: sweep.seeds]
        self._fresh_seeds = [seed for seed in drawn[200:] if seed not in self._seeds][: seeds_for_confirming(sweep)]
        self._judged: dict[int, dict[int, float]] = {}
        self._leader: int | None = None

    def jobs(self) -> list[Job]:
        return [
            self._job_of(trial, run_id)
            for trial in self.record.trials
            for run_id in trial.seeds
            if run_id not in self.record.results
        ]

    def goal_for(self, run_id: str) -> Goal | None:
        return self._sweep.trial_goal

    def _changes_of(self, setting: Trial | LeaderboardEntry) -> dict[str, Any]:
        return {} if setting.baseline else overrides_for(setting.params, self._base.data)

    def _own_values(self) -> dict[str, Any]:
        assert self._sweep.space
        own = own_values(self._sweep.space, self._base.data)
        for key, one in self._sweep.space.items():
            any_value = next((choice for choice in one.choices or () if choice is not None), one.low)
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
        results = self.record.results
        each = [
            results[one].rungs if one in results else self._rungs(live[one]) if one in live else {}
            for one in trial.seeds
        ]
        rungs = {
            rung: fmean(found[rung] for found in each if rung in found)
            for rung in sorted({r for found in each for r in found})
        }
        if scores := scores_of(trial, self.record):
            return TrialResult(
                trial.params,
                TrialState.COMPLETE,
                merit(fmean(scores.values()), lesson_of(scores, self.record), self._sweep.trial_goal),
                rungs,
            )
        # A trial that failed counts as dropped, so that the sampler learns to keep away from it.
        return TrialResult(trial.params, TrialState.PRUNED if self._is_over(trial) else TrialState.RUNNING, None, rungs)

    def _is_over(self, trial: Trial) -> bool:
        return trial.seeds.keys() <= self.record.results.keys()

    @property
    def _searched(self) -> list[Trial]:
        return [trial for trial in self.record.trials if trial.confirms is None and not trial.baseline]

    def to_stop(self, live: dict[str, Run], pending: list[Job]) -> dict[str, StopRequest]:
        open_trials = [trial for trial in self._searched if not self._is_over(trial)]
        for trial in open_trials if self._sweep.stop_early else []:
            tried = self._result_of(trial, live)
            if not trial.dropped and tried.rungs != self._judged.get(trial.number):
                self._judged[trial.number] = dict(tried.rungs)
                finished = [self._result_of(other, {}) for other in self._searched if self._is_over(other)]
                own = baseline_of(self.record)
                trial.dropped = is_hopeless(tried, finished, self._result_of(own, {}) if own else None)
        dropped = (run_id for trial in open_trials if trial.dropped for run_id in trial.seeds)
        return {run_id: _DROPPED for run_id in dropped if run_id not in self.record.results}

    @property
    def _metric_never_comes(self) -> bool:
        """Whether the metric seems misspelled, which would otherwise waste every trial."""
        results = map(self.record.results.get, self.record.trial_ids)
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
        if not self._sweep.confirm_top or not all(map(self._is_over, self.record.trials)):
            return []
        standings = leaderboard(self._sweep, self.record)
        repeated = {trial.confirms for trial in self.record.trials if trial.confirms is not None}
        leaders = [one for one in standings if not one.baseline][: self._sweep.confirm_top]
        own = [one for one in standings if one.baseline and one.trial not in repeated]
        return own if repeated else leaders and leaders + own

    def _runs_of(self, number: int) -> dict[str, int]:
        stem = run_stem(self._campaign.name, number)
        ids = [stem] if len(self._seeds) == 1 else [f"{stem}-s{index}" for index in range(len(self._seeds))]
        return dict(zip(ids, self._seeds, strict=True))

    def _extend(self, live: dict[str, Run]) -> None:
        """Adds the baseline, and then the next trial. After the last one, it adds the runs on fresh seeds."""
        trials, searched = self.record.trials, self._searched
        if not trials:  # so a sweep that release 1.0.0 began goes on without one
            trials.append(
                Trial(number=BASELINE, params=self._own_values(), seeds=self._runs_of(BASELINE), baseline=True)
            )
        elif len(searched) < trial_count(self._sweep):
            params = self._search.suggest([self._result_of(trial, live) for trial in searched])
            trials.append(Trial(number=len(searched), params=params, seeds=self._runs_of(len(searched))))
        else:
            for one in self._to_confirm():
                stem = run_stem(self._campaign.name, one.trial)
                seeds = {f"{stem}-c{index}": seed for index, seed in enumerate(self._fresh_seeds)}
                number = trials[-1].number + 1
                trials.append(
                    Trial(number=number, params=one.params, seeds=seeds, confirms=one.trial, baseline=one.baseline)
                )

    def add_jobs(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        # A trial is chosen only when it can start, so that it profits from every result before it.
        if added := self._has_more and has_room(self._job):
            self._extend(live)
        return added

    def tries_again(self, run_id: str, result: JobResult, run_exists: bool) -> bool:
        """A trial that failed by itself has told the sweep enough, even if its run has been pruned since."""
        return not result.succeeded and (run_exists or result.end_reason in _CUT_OFF)

    def ending(self) -> CampaignEnd | None:
        if self._has_more:
            return None
        if any(trial.dropped or scores_of(trial, self.record) for trial in self._searched):
            return CampaignEnd(status="completed", reason="finished")
        goal = self._sweep.trial_goal
        detail = (
            f"No trial completed with a value of {goal.metric if goal else 'its score'}. Ask diagnose_run about one."
        )
        return CampaignEnd(status="failed", reason="finished", detail=detail)

    def note_end(self, run: Run, result: JobResult) -> None:
        result.rungs = self._rungs(run)
        super().note_end(run, result)
        standings = leaderboard(self._sweep, self.record)
        if standings and standings[0].trial != self._leader:
            best = with_overrides(self._full_length, self._changes_of(standings[0]))
            write_atomically(self._campaign.best_config, best.text.encode())
            self._leader = standings[0].trial
