"""What must not change a verdict, and curves that were once misjudged."""

import math
import random
import re
from itertools import accumulate

import pytest

from mlagents_mcp.checks import verdict as judging
from mlagents_mcp.checks.facts import BehaviorFacts
from mlagents_mcp.checks.learning import check_learning
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.metrics.series import ELO, LESSON_PREFIX, REWARD, Curves, Series
from mlagents_mcp.trainer.config.settings import behavior_settings
from support.runs import write_run

SHAPES = {
    "learned": lambda x: min(1, 4 * x),
    "not_learning": lambda x: 0.3,
    "collapsed": lambda x: min(1, 4 * x) if x < 0.6 else 0.1,
}
STEPS = 2_000_000
SEEDS = range(20)


def facts(rewards, every, others=None, curricula=None, **settings):
    steps = range(every, every * len(rewards) + 1, every)
    scalars = {key: Series(steps, values, steps) for key, values in {REWARD: rewards, **(others or {})}.items()}
    own = behavior_settings({"behaviors": {"A": {"max_steps": steps[-1], "summary_freq": every, **settings}}}, "A")
    return BehaviorFacts("A", Curves(scalars, summaries=scalars[REWARD]), own, curricula or {})


def judge(rewards, every=None, *others, **settings):
    verdict = judging.judge_learning(facts(rewards, every or STEPS // len(rewards), *others, **settings))
    if change := re.search(r"went from (\S+) to (\S+?)[.,]?(?: |$)", verdict.sentence):
        has_risen = float(change[2]) > float(change[1])
        assert verdict.learning == "too_early" or has_risen == (verdict.learning == "learned"), verdict.sentence
    if fall := re.search(r"reached (\S+) near .* to (\S+?)\.(?: |$)", verdict.sentence):
        assert float(fall[2]) < float(fall[1])
    return verdict


def noisy(values, deviation, seed=0):
    rng = random.Random(seed)
    return [value + rng.gauss(0, deviation) for value in values]


def curve(label, count, seed):
    return noisy([SHAPES[label](n / count) for n in range(count)], 0.05, seed)


def means(values, size):
    return [sum(values[at : at + size]) / size for at in range(0, len(values), size)]


def agrees(label, *verdicts):
    """Noise alone leaves a flat curve in doubt now and then, which is no wrong answer."""
    return {verdict.learning for verdict in verdicts} <= {label, "too_early" if label == "not_learning" else label}


@pytest.mark.parametrize("count", [60, 130, 400, 3000])
@pytest.mark.parametrize("label", SHAPES)
def test_one_outlier_a_low_first_summary_or_the_scale_changes_nothing(label, count):
    # About one curve of pure noise in fifty looks like a gain or a collapse, which test_verdict.py holds to its rate.
    seeds = [seed for seed in SEEDS if agrees(label, judge(curve(label, count, seed)))]
    assert len(seeds) >= len(SEEDS) - 1
    for seed in seeds:
        rewards = curve(label, count, seed)
        clean = judge(rewards)
        rng = random.Random(seed)
        at = rng.choice([0, 1, count - 1, rng.randrange(count), rng.randrange(count)])
        spiked = [*rewards[:at], rng.choice([-200, -5, 5, 200]), *rewards[at + 1 :]]
        assert agrees(label, judge(spiked), judge([-3, *rewards[1:]])), seed
        assert {judge([scale * reward for reward in rewards]).learning for scale in (1e-3, 1e3)} == {clean.learning}


@pytest.mark.parametrize("label", SHAPES)
def test_a_finer_summary_freq_changes_nothing(label):
    for seed in SEEDS:
        assert agrees(label, *(judge(means(curve(label, 1000, seed), size)) for size in (1, 5, 25))), seed


@pytest.mark.parametrize(
    "rewards",
    [
        noisy([100 + 2 * math.sin(math.pi * n / 399) for n in range(400)], 1),
        [50, *noisy([100 - 0.02 * n for n in range(999)], 3)],
        noisy([-955 if n == 12 else -975 for n in range(60)], 1.5),
    ],
)
def test_a_small_sag_is_no_collapse(rewards):
    assert judge(rewards, 10_000).learning == "not_learning"


def test_one_very_long_episode_is_no_peak():
    rewards = noisy([min(7, 1 + 6 * n / 39) for n in range(300)], 0.5)
    rewards[270] = 200
    assert judge(rewards, 5000).learning == "learned"


def test_self_play_without_elo_is_judged_like_any_run():
    assert judge([-100, -97, -85, -83, -76, -77], 50_000, self_play={"window": 10}).learning == "learned"


def test_too_few_summaries_are_named_as_the_reason_and_the_first_is_not_in_the_score():
    rewards = [-20, 9, 10, 10]
    assert "only 4 summaries" in (sentence := judge(rewards, 50_000).sentence) and "summary_freq" in sentence
    assert Score(facts(rewards, 50_000).curves).final == 10


def test_a_game_that_is_learned_in_its_first_long_summary_is_not_written_off():
    assert judge([-20, *noisy([10] * 9, 0.3)], 50_000).learning == "learned"
    assert "may have learned" in judge([-20, *noisy([10] * 99, 0.3)], 50_000).sentence


def test_a_recovery_is_rising():
    rewards = [*(min(100, -100 + 5 * n) for n in range(110)), *[-300] * 40, *(-300 + 20.5 * n for n in range(1, 21))]
    assert "still rising" in judge(rewards, 10_000).sentence


@pytest.mark.parametrize(
    ("rewards", "learning"),
    [([-60, *noisy([7] * 499, 5)], "not_learning"), (noisy([min(n, 99) for n in range(500)], 5), "learned")],
)
def test_a_slide_of_elo_is_in_the_sentence_and_is_no_plateau(rewards, learning):
    behavior = facts(rewards, 10_000, {ELO: [1200 - 1.4 * n for n in range(500)]}, self_play={"window": 10})
    verdict = judging.judge_learning(behavior)
    assert verdict.learning == learning and "ELO" in verdict.sentence
    assert {finding.code for finding in check_learning(behavior)} - {"not_learning"} == {"elo_regression"}


def test_a_lesson_that_is_never_won_needs_an_easier_one():
    passes = {"completion_criteria": {"behavior": "A", "measure": "reward", "threshold": 0.5}}
    lessons = {f"{LESSON_PREFIX}size": [0] * 7 + [1] * 53}
    behavior = facts([-0.5, 0, 0.2, 0.4, 0.5, 0.6, 0.7, *[-1] * 53], 1000, lessons, {"size": [passes, passes, {}]})
    found = list(check_learning(behavior))
    assert {finding.code for finding in found} == {"not_learning", "lesson_stuck"}
    assert all(finding.fix.startswith("Add an easier lesson") for finding in found)


def test_a_status_judges_each_curve_once(project, monkeypatch):
    write_run(project.results / "run", curve("learned", 40, 0))
    judged = []
    trend_of = judging.trend_of
    monkeypatch.setattr(judging, "trend_of", lambda *given, **more: judged.append(1) or trend_of(*given, **more))
    assert project.ask("get_run_status", run_id="run")["learning"] == "learned" and len(judged) == 1


def test_a_fall_that_is_no_collapse_is_still_named():
    rewards = noisy([min(10, n / 4) if n < 120 else 6 for n in range(200)], 0.3)
    sentence = judge(rewards, 5000).sentence
    assert "It was better near step" in sentence and "now falling" not in sentence


def test_a_flat_curve_that_wanders_is_rarely_taken_for_a_gain_or_a_collapse():
    wrong = 0
    for seed in range(50):
        wandering = accumulate(noisy([0] * 200, 1, seed), lambda level, push: 0.8 * level + push)
        wrong += judge(list(wandering)[50:]).learning in ("learned", "collapsed")
    assert wrong <= 10


@pytest.mark.parametrize(("checkpoints", "advice"), [([50_000, 200_000], "'best'"), ([200_000], "No checkpoint")])
def test_going_back_is_advised_only_if_a_checkpoint_from_before_the_collapse_is_left(project, checkpoints, advice):
    write_run(project.results / "run", curve("collapsed", 200, 0), checkpoints=checkpoints)
    assert advice in project.ask("diagnose_run", run_id="run")["findings"][0]["fix"]
