import pytest
from optuna.trial import TrialState

from mlagents_mcp.campaigns.stages.search import TrialResult, is_hopeless


def running(*scores):
    return TrialResult({}, TrialState.RUNNING, None, dict(enumerate(scores, 1)))


def finished(*scores):
    return TrialResult({}, TrialState.COMPLETE, scores[-1], dict(enumerate(scores, 1)))


QUICK = finished(2, 4, 6, 8, 9, 10, 10, 10, 10)
POOR = finished(*[1] * 9)
FAILED = TrialResult({}, TrialState.PRUNED, None, QUICK.rungs)


def test_a_trial_is_first_judged_at_three_tenths():
    verdicts = [is_hopeless(running(*[0] * reached), [QUICK, QUICK], QUICK) for reached in range(5)]
    assert verdicts == [False, False, False, True, True]


def test_the_baseline_alone_drops_a_trial_that_lags_by_more_than_a_tenth():
    assert is_hopeless(running(3, 3, 3), [], QUICK)
    assert not is_hopeless(running(5, 5, 5), [], QUICK)
    assert is_hopeless(running(5, 5, 5), [QUICK, QUICK], QUICK)


@pytest.mark.parametrize("baseline", [None, FAILED, running(2, 4, 6)])
def test_without_a_finished_baseline_two_trials_must_finish_first(baseline):
    assert not is_hopeless(running(0, 0, 0), [QUICK, FAILED], baseline)
    assert is_hopeless(running(0, 0, 0), [QUICK, QUICK], baseline)


def test_a_trial_need_only_match_the_median():
    assert not is_hopeless(running(1, 1, 1), [POOR, POOR], QUICK)


def test_a_slow_starter_goes_on_while_its_pace_would_win():
    scores = (0, 1, 2.5, 4, 5.5, 7, 8.5, 10, 11.5)
    assert not any(is_hopeless(running(*scores[:reached]), [QUICK, QUICK], QUICK) for reached in range(10))
    assert is_hopeless(running(0, 1, 2.5, 4, 4, 4), [QUICK, QUICK], QUICK)


def test_one_dip_does_not_drop_a_trial():
    assert not is_hopeless(running(2, 7, 0), [QUICK, QUICK], QUICK)


def test_runs_that_ended_before_a_step_say_nothing_about_it():
    assert not is_hopeless(running(0, 0, 0, 0), [finished(9, 9)] * 2, finished(9, 9))
