import random
from pathlib import Path

import pytest
import yaml

from mlagents_mcp.campaigns.auto import tuned_values
from mlagents_mcp.campaigns.leaderboard import against_baseline, leaderboard
from mlagents_mcp.campaigns.records import JobResult, SweepStage, Trial
from mlagents_mcp.campaigns.request import Dimension, Sweep
from mlagents_mcp.campaigns.space import overrides_for, own_values
from mlagents_mcp.campaigns.sweep_planning import BASELINE
from support.campaigns import finish, reasons

RATE = "hyperparameters.learning_rate"


def swept(first, fresh=None, **options):
    """Both map a trial's number to its seeds' scores. None is a run that failed, and a pair adds the lesson."""
    trials = []
    results = {}
    for kind, scores in (("s", first), ("c", fresh or {})):
        for number, each in scores.items():
            runs = {f"{number}-{kind}{seed}": seed for seed in range(len(each))}
            confirms = number if kind == "c" else None
            trials.append(Trial(number=number, params={}, seeds=runs, confirms=confirms, baseline=number < 0))
            for run_id, one in zip(runs, each, strict=True):
                score, lesson = one if isinstance(one, tuple) else (one, 0)
                reason = "error" if score is None else "max_steps"
                results[run_id] = JobResult(end_reason=reason, score=score, lesson=lesson)
    plan = {"trials": len(first.keys() - {BASELINE}), "confirm_top": len((fresh or {}).keys() - {BASELINE})}
    return SweepStage(sweep=Sweep(job={"config_path": ""}, **plan | options), trials=trials), results


LOW, HIGH = [1, 1.1, 0.9], [5, 5.1, 4.9]


@pytest.mark.parametrize(
    ("first", "fresh", "options", "beaten", "best", "says"),
    [
        ({-1: [1], 0: [5]}, {0: HIGH, -1: LOW}, {}, True, 0, "best.config_path"),
        ({-1: [5], 0: [1]}, {0: LOW, -1: HIGH}, {"metric": "Losses/Value Loss"}, True, 0, "beats"),
        ({-1: [5], 0: [(1, 1)]}, {0: [(one, 1) for one in LOW], -1: HIGH}, {}, True, 0, "in lesson 1"),
        ({-1: LOW, 0: HIGH}, None, {}, None, 0, "confirm_top"),
        ({-1: [1], 0: [5]}, {0: [0, 2, 7], -1: LOW}, {}, None, 0, "more seeds"),
        ({-1: [1], 0: [5]}, {0: [5, None, 5], -1: LOW}, {}, None, 0, "diagnose_run about 0-c1"),
        ({-1: [None], 0: [5]}, {0: HIGH}, {}, None, 0, "diagnose_run about -1-s0"),
        ({-1: [5], 0: [1]}, None, {"trials": 2}, None, -1, "not finished"),
        ({-1: [1], 0: [5]}, None, {"confirm_top": 1}, None, 0, "not finished"),
        ({-1: [1], 0: [1]}, None, {}, False, -1, "your own values"),
        ({-1: [1], 0: [9], 1: [8]}, {0: LOW, -1: HIGH}, {}, False, -1, "your own values"),
        ({-1: [5], 0: [9]}, {0: LOW, -1: [5, None, 5]}, {}, False, -1, "your own values"),
        ({-1: [1], 0: [None]}, None, {}, False, -1, "diagnose_run"),
    ],
)
def test_the_verdict_and_the_winner(first, fresh, options, beaten, best, says):
    stage, results = swept(first, fresh, **options)
    verdict = against_baseline(stage, results)
    assert (verdict.beaten, leaderboard(stage, results)[0].trial) == (beaten, best) and says in verdict.sentence


def test_a_sweep_without_a_baseline_has_no_verdict():
    assert against_baseline(*swept({0: [1]})) is None


NOISES = {
    "normal": lambda rng: rng.gauss(0, 1),
    "skewed": lambda rng: -rng.expovariate(1),
    "learns or not": lambda rng: rng.gauss(rng.random() < 0.5, 0.05),
}


@pytest.mark.parametrize(("worst", "values"), [(0.7, {RATE: 1}), (0, {})])
def test_auto_takes_a_lead_that_is_likely_although_it_is_not_proven(worst, values):
    stage, results = swept({-1: [0], 0: [1]}, {0: [0.94, 0.83, worst], -1: [0.33, 0.33, -0.48]})
    stage.trials[1].params = {RATE: 1}
    taken, sentence = tuned_values(stage, results, out_of_time=False)
    assert against_baseline(stage, results).beaten is None
    assert taken == values and ("probably" in sentence) == bool(values)


def share_of_wins(noise, leaders, lead=0, sweeps=1000):
    rng, wins = random.Random(1), 0
    for _ in range(sweeps):
        fresh = {number: [noise(rng) + lead * (number == 0) for _ in range(3)] for number in range(-1, leaders)}
        wins += against_baseline(*swept({number: [0] for number in fresh}, fresh)).beaten is True
    return wins / sweeps


@pytest.mark.parametrize("leaders", [1, 3])
@pytest.mark.parametrize("noise", NOISES)
def test_a_winner_that_is_only_equal_is_seldom_said_to_beat_the_baseline(noise, leaders):
    assert share_of_wins(NOISES[noise], leaders) <= 0.05


def test_more_leaders_do_not_make_a_false_win_likely_and_a_large_lead_is_seen():
    assert share_of_wins(NOISES["normal"], 10) <= 0.05
    assert share_of_wins(NOISES["normal"], 3, lead=5, sweeps=200) > 0.85


def test_own_values_come_from_the_config_or_the_defaults_and_keep_behaviors_apart():
    config = {
        "behaviors": {"A": {"time_horizon": 8, "hyperparameters": {"learning_rate": "1e-3"}}, "B": {"time_horizon": 8}}
    }
    keys = (RATE, "time_horizon", "hyperparameters.beta", "reward_signals.curiosity.strength")
    own = own_values(dict.fromkeys(keys, Dimension(choices=[1])), config)
    assert own == {f"behaviors.A.{RATE}": 1e-3, f"behaviors.B.{RATE}": 3e-4, keys[1]: 8, keys[2]: 0.005}
    assert overrides_for(own, config)["behaviors"]["B"]["hyperparameters"] == {"learning_rate": 3e-4, "beta": 0.005}


def test_a_dry_run_counts_the_baseline_but_the_limit_does_not(project):
    def planned(**sweep):
        return project.ask("start_campaign", name="s", sweep={"job": project.job(""), **sweep}, dry_run=True)

    assert [run["run_id"] for run in planned(trials=1)["runs"]] == ["s-baseline", "s-t000"]
    assert planned(trials=497, seeds=2, confirm_top=2)["total_runs"] == 1005


@pytest.mark.slow
def test_when_no_trial_is_better_the_users_own_values_are_kept(project):
    job = project.job("", overrides={f"behaviors.Seeker.{RATE}": 0.002, "behaviors.Seeker.max_steps": 1000})
    sweep = {"job": job, "space": {RATE: {"choices": [1e-7]}}, "sampler": "grid"}
    project.server.ok("start_campaign", name="s", sweep=sweep, jobs=[project.job("long", tuned=True)])
    ended = finish(project, "s")
    assert (ended["status"], ended["baseline"]["beaten"]) == ("completed", False)
    assert (ended["best"]["run_id"], ended["best"]["params"]) == ("s-baseline", {RATE: 0.002})
    for path in (Path(ended["best"]["config_path"]), project.results / "long/configuration.yaml"):
        settings = yaml.safe_load(path.read_text())["behaviors"]["Seeker"]
        assert (settings["hyperparameters"]["learning_rate"], settings["max_steps"]) == (0.002, 2000)


@pytest.mark.slow
def test_a_failed_baseline_does_not_end_the_sweep(project):
    job = project.job("", overrides={"env_settings.env_args": ["fail"]})
    sweep = {"job": job, "space": {"env_settings.env_args": {"choices": [[]]}}, "sampler": "grid"}
    project.server.ok("start_campaign", name="s", sweep=sweep)
    ended = finish(project, "s")
    assert (ended["status"], reasons(ended)) == ("completed", {"s-baseline": "error", "s-t000": "max_steps"})
    assert (ended["best"]["run_id"], ended["baseline"]["run_id"]) == ("s-t000", "s-baseline")
    assert ended["baseline"]["beaten"] is None and "score" not in ended["baseline"]
