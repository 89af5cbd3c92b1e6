import math
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.metrics.score import Score, lessons
from mlagents_mcp.metrics.series import ELO, EMPTY, GROUP_REWARD, LESSON_PREFIX, REWARD, Curves, Launch, Series
from mlagents_mcp.metrics.summaries import mean_around, steps_per_second, thin, window_mean


def series(*values):
    steps = [100 * (n + 1) for n in range(len(values))]
    return Series(steps, values, steps)


def paced(seconds, first_steps=(100,)):
    summaries = Series(range(100, 100 * len(seconds) + 101, 100), (), list(accumulate(seconds, initial=0)))
    return Curves(summaries=summaries, launches=[Launch(0, n, n, 0, "", 1, 0, False, "") for n in first_steps])


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({}, REWARD),
        ({REWARD: 1, GROUP_REWARD: 1, ELO: 1200}, ELO),
        ({REWARD: 1, GROUP_REWARD: -1}, GROUP_REWARD),
        ({REWARD: 0, GROUP_REWARD: 0}, GROUP_REWARD),
        ({REWARD: 1, GROUP_REWARD: 0}, REWARD),
    ],
)
def test_the_score_is_the_metric_that_carries_the_signal(values, key):
    assert Score(Curves({tag: series(0, value) for tag, value in values.items()})).key == key


def test_a_window_takes_the_last_finite_values_up_to_its_step():
    curve = series(1, 2, math.nan, 4, math.inf, 100)
    assert window_mean(curve, 599, points=2) == 3
    assert window_mean(curve, points=2) == 52
    assert window_mean(curve, 99) is None


def test_a_centred_window_reaches_a_little_past_the_data():
    curve = series(1, 2, 3, 4, 5, 6, 7)
    assert [mean_around(curve, step, points=3) for step in (390, 410, 0, 790, 5000)] == [4, 4, 2, 6, None]
    assert mean_around(series(math.nan), 100) is mean_around(series(), 100) is None


@given(st.lists(st.floats(width=32), min_size=1, max_size=60), st.integers(1, 30))
def test_thinning_keeps_the_ends_and_extremes_within_the_limit(values, limit):
    curve = series(*values)
    kept = thin(curve, limit)
    steps = [step for step, _ in kept]
    assert len(kept) <= limit and steps == sorted(set(steps)) and steps[-1] == curve.steps[-1]
    assert all(value is values[step // 100 - 1] for step, value in kept)
    assert limit < 2 or steps[0] == 100
    if limit >= 4 and (finite := list(filter(math.isfinite, values))):
        assert {min(finite), max(finite)} <= {value for _, value in kept}


@pytest.mark.parametrize(
    ("curves", "pace"),
    [
        (EMPTY, None),
        (paced([]), None),
        (paced([0, 0]), None),
        (paced([10, 10, 30_000, 10]), 10),
        (paced([1, 19, 1, 19]), 10),
        (paced([1] * 50 + [10] * 10), 10),
        (paced([1, 1, 2, 10], first_steps=(100, 400)), 10),
        (paced([1, 1], first_steps=(100, None)), None),
    ],
)
def test_the_pace_is_recent_within_one_launch_and_without_a_pause(curves, pace):
    assert steps_per_second(curves) == pace


def test_lessons_are_each_parameters_latest():
    assert lessons(Curves({LESSON_PREFIX + "wall/height": series(0, 2), REWARD: series(1)})) == {"wall/height": 2}
