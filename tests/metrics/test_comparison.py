import math

import pytest
from scipy import stats

from mlagents_mcp.metrics.comparison import probability_better, rank
from mlagents_mcp.metrics.estimates import estimate_of
from mlagents_mcp.metrics.goal import Goal, goal_for_metric
from mlagents_mcp.metrics.series import REWARD, Series

MORE_REWARD = Goal(metric=REWARD)


def curve(value, last=1000, every=10, first=None):
    steps = range(first or every, last + 1, every)
    return Series(steps, [value(step) if callable(value) else value for step in steps], steps)


def said(ranking, words):
    return any(words in caveat for caveat in ranking.caveats)


def test_the_interval_is_students():
    assert estimate_of([1, 2, 3]).interval == pytest.approx((2 - 2.4841, 2 + 2.4841), abs=1e-4)
    assert estimate_of([5]).interval is None


def test_the_probability_agrees_with_welchs_test():
    a, b = [1.0, 1.4, 0.9, 1.3], [0.2, 1.1, 0.8]
    assert probability_better(a, b) == pytest.approx(stats.ttest_ind(a, b, equal_var=False, alternative="less").pvalue)
    assert probability_better([1], b) is None
    assert [probability_better([n, n], [1, 1]) for n in (0, 1, 2)] == [0, 0.5, 1]


def test_a_lucky_last_point_does_not_win():
    ranking = rank({"lucky": curve(lambda step: 3 * (step == 1000)), "steady": curve(1)}, None, MORE_REWARD)
    assert ranking.runs == [("steady", 1, 10, 0), ("lucky", 0.3, 10, 0)]
    assert (ranking.step, ranking.window) == (1000, (910, 1000))
    assert said(ranking, "single seed")


def test_runs_are_scored_where_the_shortest_ends():
    ranking = rank({"long": curve(lambda step: step, 9000), "short": curve(lambda step: 2 * step)}, None, MORE_REWARD)
    assert [run.run_id for run in ranking.runs] == ["short", "long"]
    assert said(ranking, "much shorter: short")


def test_the_window_spans_the_same_steps_whatever_the_summary_frequency():
    ranking = rank({"dense": curve(2), "sparse": curve(1, every=50)}, None, MORE_REWARD)
    assert (ranking.window, [run.points for run in ranking.runs]) == ((760, 1000), [25, 5])
    assert not said(ranking, "cannot tell")


def test_a_gap_within_the_noise_is_called_one():
    noisy = {"a": curve(math.sin), "b": curve(math.cos)}
    assert said(rank(noisy, None, MORE_REWARD), "cannot tell")


@pytest.mark.parametrize(("key", "order"), [(REWARD, ["high", "low"]), ("Losses/Value Loss", ["low", "high"])])
def test_groups_are_ranked_with_the_probability_of_being_better(key, order):
    runs = {str(value): curve(value) for value in (1, 2, 3, 11, 12, 13)}
    ranking = rank(runs, {"low": ["1", "2", "3"], "high": ["11", "12", "13"]}, goal_for_metric(key))
    best, worst = ranking.groups
    assert [best.name, worst.name] == order
    assert best.beats[worst.name] == pytest.approx(1 - worst.beats[best.name])
    assert best.beats[worst.name] > 0.99
    assert ranking.caveats == []


def test_close_single_and_empty_groups_get_caveats():
    runs = {str(value): curve(value) for value in (1, 2, 3, 4, 0)}
    ranking = rank(runs, {"a": ["1", "3"], "b": ["2", "4"], "one": ["0"], "none": ["gone"]}, MORE_REWARD)
    assert said(ranking, "cannot tell b and a") and said(ranking, "probability: one") and said(ranking, "scored: none")
    assert ranking.groups[-1] == ("one", 0, None, ["0"], {"a": None, "b": None})


def test_runs_that_cannot_be_scored_are_named_and_spoil_nothing():
    runs = {"a": curve(1), "b": curve(2), "nan": curve(math.nan), "tiny": curve(9, last=2, every=1)}
    ranking = rank(runs, None, MORE_REWARD)
    assert [run.run_id for run in ranking.runs] == ["b", "a"]
    assert said(ranking, f"{REWARD}: nan") and said(ranking, ": tiny")


def test_nothing_is_ranked_without_overlap_or_values():
    apart = rank({"a": curve(1), "b": curve(2, first=2000, last=3000)}, None, MORE_REWARD)
    assert not apart.runs and said(apart, "do not overlap")
    assert not rank({"a": curve(math.nan)}, None, MORE_REWARD).runs


def test_runs_of_one_point_are_ranked_with_doubt():
    ranking = rank({"a": curve(1, last=10), "b": curve(2, last=10)}, None, MORE_REWARD)
    assert ranking.runs == [("b", 2, 1, 0), ("a", 1, 1, 0)]
    assert said(ranking, "cannot tell")


def test_a_whole_run_with_few_summaries_is_ranked():
    assert rank({"coarse": curve(2, every=250), "fine": curve(1)}, None, MORE_REWARD).runs[0].run_id == "coarse"
