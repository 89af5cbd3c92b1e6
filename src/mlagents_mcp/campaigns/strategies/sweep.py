"""A sweep as a source of jobs: it adds trials as there is room, drops hopeless ones, and confirms the leaders."""

import random
from statistics import fmean

from optuna.trial import TrialState

from mlagents_mcp.campaigns.leaderboard import leaderboard, scores_of, sign_of
from mlagents_mcp.campaigns.planning import seeds_for_confirming, trial_count
from mlagents_mcp.campaigns.records import Campaign, CampaignRecord, Plan, Trial
from mlagents_mcp.campaigns.request import Job, Sweep
from mlagents_mcp.campaigns.space import overrides_for
from mlagents_mcp.campaigns.strategies.search import RUNGS, Search, TrialResult
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.metrics.score import score_key, window_mean
from mlagents_mcp.runs.launch.plan import with_overrides
from mlagents_mcp.runs.launch.request import StopWhen
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings

_RUNG_SUMMARIES = 3


class SweepStrategy:
    def __init__(self, campaign: Campaign, plan: Plan, sweep: Sweep, ledger: CampaignRecord) -> None:
        self._campaign, self._sweep, self._ledger = campaign, sweep, ledger
        source = document.read(campaign.base_config)
        self._base = with_overrides(source, values.expand_dotted(sweep.job.overrides or {}, source.data))
        assert sweep.space
        self._search = Search(sweep.space, self._base.data, sweep.sampler, plan.seed)
        self.job = sweep.job.model_copy(update={"config_path": str(campaign.base_config)})
        self._sign = sign_of(sweep)
        drawn = random.Random(plan.seed).sample(range(1_000_000), 400)
        self._seeds = sweep.seeds if isinstance(sweep.seeds, list) else drawn[: sweep.seeds]
        self._fresh_seeds = [seed for seed in drawn[200:] if seed not in self._seeds][: seeds_for_confirming(sweep)]
        self._judged: dict[int, dict[int, float]] = {}
        self._leader: int | None = None

    def jobs(self) -> list[Job]:
        return [
            self._job_of(trial, run_id)
            for trial in self._ledger.trials
            for run_id in trial.seeds
            if run_id not in self._ledger.results
        ]

    def _job_of(self, trial: Trial, run_id: str) -> Job:
        own = values.expand_dotted(self.job.overrides or {}, self._base.data)
        overrides = values.merge(own, overrides_for(trial.params, self._base.data))
        stop_when = self.job.stop_when
        if self._sweep.stop_early and trial.confirms is None:
            stop_when = (stop_when or StopWhen()).model_copy(update={"broken": True})
        changes = {"run_id": run_id, "seed": trial.seeds[run_id], "overrides": overrides, "stop_when": stop_when}
        return self.job.model_copy(update=changes)

    def rungs(self, run: Run) -> dict[int, float]:
        behavior = run.behavior(None)
        curves = run.curves(behavior)
        series = curves.scalars.get(self._sweep.metric or score_key(curves))
        name = behavior or next(iter(behavior_names(self._base.data)), "")
        length = behavior_settings(self._base.data, name)["max_steps"]
        steps = {rung: rung * length // RUNGS for rung in range(1, RUNGS) if rung * length // RUNGS <= curves.last_step}
        means = {rung: window_mean(series, step, _RUNG_SUMMARIES) for rung, step in steps.items()} if series else {}
        return {rung: self._sign * mean for rung, mean in means.items() if mean is not None}

    def _tried(self, trial: Trial, live: dict[str, Run]) -> TrialResult:
        results = self._ledger.results
        each = [
            results[one].rungs if one in results else self.rungs(live[one]) if one in live else {}
            for one in trial.seeds
        ]
        rungs = {
            rung: fmean(found[rung] for found in each if rung in found)
            for rung in sorted({r for found in each for r in found})
        }
        if scores := scores_of(trial, self._ledger):
            return TrialResult(trial.params, TrialState.COMPLETE, self._sign * fmean(scores.values()), rungs)
        # A trial that failed counts as dropped, so that the sampler learns to keep away from it.
        return TrialResult(trial.params, TrialState.PRUNED if self._is_over(trial) else TrialState.RUNNING, None, rungs)

    def _is_over(self, trial: Trial) -> bool:
        return trial.seeds.keys() <= self._ledger.results.keys()

    @property
    def _searched(self) -> list[Trial]:
        return [trial for trial in self._ledger.trials if trial.confirms is None]

    def hopeless(self, live: dict[str, Run]) -> list[str]:
        """The runs to stop, or never to start."""
        open_trials = [trial for trial in self._searched if not self._is_over(trial)]
        for trial in open_trials if self._sweep.stop_early else []:
            tried = self._tried(trial, live)
            if not trial.dropped and tried.rungs != self._judged.get(trial.number):
                self._judged[trial.number] = dict(tried.rungs)
                finished = [self._tried(other, {}) for other in self._searched if self._is_over(other)]
                trial.dropped = self._search.is_hopeless(tried, finished)
        return [
            run_id
            for trial in open_trials
            if trial.dropped
            for run_id in trial.seeds
            if run_id not in self._ledger.results
        ]

    @property
    def _metric_never_comes(self) -> bool:
        """A misspelled one would otherwise cost every trial."""
        scores = [result.score for result in self._ledger.results.values() if result.succeeded]
        return bool(self._sweep.metric) and len(scores) >= 2 and all(score is None for score in scores)

    @property
    def has_more(self) -> bool:
        searched = self._searched
        if len(searched) < trial_count(self._sweep):
            return not self._metric_never_comes
        unconfirmed = self._sweep.confirm_top and len(searched) == len(self._ledger.trials)
        return bool(unconfirmed and all(map(self._is_over, searched)) and leaderboard(self._sweep, self._ledger))

    def extend(self, live: dict[str, Run]) -> None:
        """Adds the next trial, or after the last the leaders' repeats."""
        trials, searched, name = self._ledger.trials, self._searched, self._campaign.name
        if len(searched) < trial_count(self._sweep):
            params = self._search.suggest([self._tried(trial, live) for trial in searched])
            stem = f"{name}-t{len(searched):03}"
            ids = [stem] if len(self._seeds) == 1 else [f"{stem}-s{index}" for index in range(len(self._seeds))]
            trials.append(Trial(number=len(trials), params=params, seeds=dict(zip(ids, self._seeds, strict=True))))
            return
        for leader in leaderboard(self._sweep, self._ledger)[: self._sweep.confirm_top]:
            seeds = {f"{name}-t{leader.trial:03}-c{index}": seed for index, seed in enumerate(self._fresh_seeds)}
            trials.append(Trial(number=len(trials), params=leader.params, seeds=seeds, confirms=leader.trial))

    def write_best_config(self) -> None:
        standings = leaderboard(self._sweep, self._ledger)
        if standings and standings[0].trial != self._leader:
            best = with_overrides(self._base, overrides_for(standings[0].params, self._base.data))
            write_atomically(self._campaign.best_config, best.text.encode())
            self._leader = standings[0].trial
