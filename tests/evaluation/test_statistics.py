"""Simulations with known truths. Run with -s and MLAGENTS_TEST_TRIALS=500 for the rates in docs/evaluation.md."""

import os
from itertools import count, repeat

import pytest

from mlagents_mcp.evaluation.comparison import compare
from mlagents_mcp.evaluation.judging import Judge
from mlagents_mcp.evaluation.matches import Match, Schedule
from mlagents_mcp.evaluation.ranking import rank
from mlagents_mcp.game.steps import Stat
from mlagents_mcp.metrics.goal import Goal
from support.simulated_play import simulate

TRIALS = int(os.environ.get("MLAGENTS_TEST_TRIALS", "0"))
ALONE = Judge("A", None, in_matches=False)
IN_MATCHES = Judge("A", None, in_matches=True)


@pytest.fixture
def make_play(monkeypatch):
    return simulate(monkeypatch)


def luck_per_episode(rng, launch, skills):
    return [(skills[0] + rng.gauss(0, 1) for _ in count())], {}


def luck_per_round(rng, launch, skills):
    shared = skills[0] + rng.gauss(0, 1)
    return [(shared + rng.gauss(0, 0.3) for _ in count())], {}


def luck_per_launch(rng, launch, skills):
    shared = skills[0] + launch.setdefault("luck", rng.gauss(0, 1))
    return [(shared + rng.gauss(0, 0.3) for _ in count())], {}


def duel(rng, launch, skills):
    result = 1.0 if rng.gauss(skills[0] - skills[1], 1) > 0 else -1.0
    return [repeat(result), repeat(-result)], {}


def share(name, outcomes):
    rate = sum(outcomes) / len(outcomes)
    print(f"{name}: {rate:.1%}")
    return rate


@pytest.mark.exhaustive
@pytest.mark.parametrize("agents", [1, 8, 32, 100] if TRIALS else [1, 32])
@pytest.mark.parametrize("game", [luck_per_episode, luck_per_round, luck_per_launch, duel])
def test_an_equal_model_is_seldom_better_and_a_better_one_is_recognised(make_play, game, agents):
    judge = IN_MATCHES if game is duel else ALONE

    def rate(lead, trials):
        plays = (make_play(game, [lead, 0], seed, agents=agents, teams=1 + judge.in_matches) for seed in range(trials))
        return share(f"{game.__name__}, {agents}, {lead}", [compare(judge, 200, 0, play).is_better for play in plays])

    assert rate(0, TRIALS or 100) <= 0.05
    assert rate(0.5, TRIALS // 5 or 15) >= 0.9


@pytest.mark.exhaustive
@pytest.mark.parametrize("game", [luck_per_episode, luck_per_round, luck_per_launch])
def test_one_models_interval_covers_the_truth(make_play, game):
    def covers(seed):
        (episodes,) = make_play(game, [0], seed, agents=32)([Match(0, None, 100)], Schedule(0))
        low, high = ALONE.measure(episodes).estimate(episodes).interval
        return low <= 0 <= high

    assert 0.92 <= share(f"{game.__name__}, covered", list(map(covers, range(TRIALS or 200)))) <= 0.985


@pytest.mark.exhaustive
def test_the_editors_one_launch_does_not_flatter_either(make_play):
    plays = (make_play(luck_per_round, [0, 0], seed, agents=32, env_path=None) for seed in range(TRIALS or 60))
    assert share("Editor", [compare(ALONE, 200, 0, play).is_better for play in plays]) <= 0.05


def test_a_worse_model_does_not_win_by_spoiling_the_scene_for_the_next(make_play):
    def plundered(rng, launch, skills):
        reward = skills[0] - 5 * launch.get("was_plundered", 0) * (skills[0] == 1)
        launch["was_plundered"] = launch.get("was_plundered") or skills[0] == 0
        return [(reward + rng.gauss(0, 0.1) for _ in count())], {}

    assert compare(ALONE, 200, 0, make_play(plundered, [0, 1], 1)).is_worse


def test_a_few_lucky_episodes_show_nothing(make_play):
    assert not compare(ALONE, 9, 0, make_play(luck_per_episode, [100, 0], 1)).is_better
    assert compare(ALONE, 10, 0, make_play(luck_per_episode, [100, 0], 1)).is_better


def farmable(key, *, only_wins=False):
    """Skill is the chance to finish, which pays less than not finishing."""

    def round_of(rng, launch, skills):
        has_won = rng.random() < skills[0]
        stats = {} if only_wins and not has_won else {key: Stat("AVERAGE", [float(has_won)])}
        return [repeat(1.0 if has_won else 3.0)], stats

    return round_of


@pytest.mark.parametrize("only_wins", [False, True])
def test_a_statistic_of_success_keeps_a_farmer_out_and_as_the_goal_lets_a_winner_in(make_play, only_wins):
    game = farmable("Race/Win", only_wins=only_wins)
    farmer = compare(ALONE, 200, 0, make_play(game, [0, 0.99], 1))
    assert farmer.gain.is_above() and not farmer.is_better and farmer.refusal.code == "goal_diverges"
    winner = compare(ALONE, 200, 0, make_play(game, [0.99, 0], 1))
    assert winner.is_worse and [finding.code for finding in winner.findings] == ["goal_diverges"]
    assert compare(Judge("A", Goal(metric="Race/Win"), False), 200, 0, make_play(game, [0.99, 0], 1)).is_better
    fewer = Judge("A", Goal(metric="Race/Win", direction="min"), False)
    assert compare(fewer, 200, 0, make_play(game, [0.99, 0], 1)).is_worse
    ranking = rank(ALONE, [0, 1], 100, 0, make_play(game, [0, 0.99], 1))
    assert ranking.falls_short_on == {0: "Race/Win"}


def test_any_other_large_change_in_a_statistic_is_a_finding(make_play):
    verdict = compare(ALONE, 200, 0, make_play(farmable("Laps"), [0, 0.99], 1))
    assert verdict.is_better and [finding.code for finding in verdict.findings] == ["play_changed"]
    assert compare(ALONE, 200, 0, make_play(farmable("Laps"), [0.7, 0.9], 1)).findings == []


def silent_at_max_step(key, value):
    """Skill is the chance to come to an end, and only an end sends the statistic. Dawdling pays more."""

    def round_of(rng, launch, skills):
        has_ended = rng.random() < skills[0]
        return [repeat(1.0 if has_ended else 3.0)], {key: Stat("AVERAGE", [value(rng, skills[0])])} if has_ended else {}

    return round_of


@pytest.mark.parametrize("skill", [0, 0.15])
def test_an_episode_that_says_nothing_of_its_success_had_none(make_play, skill):
    game = silent_at_max_step("Cliff/Win", lambda rng, skill: float(skill < 0.5 or rng.random() < 0.7))
    assert compare(ALONE, 100, 0, make_play(game, [skill, 1], 1)).refusal.code == "goal_diverges"
    on_wins = Judge("A", Goal(metric="Cliff/Win"), False)
    assert compare(on_wins, 100, 0, make_play(game, [skill, 1], 1)).is_worse
    assert compare(on_wins, 100, 0, make_play(game, [1, skill], 1)).is_better
    assert rank(ALONE, [0, 1], 100, 0, make_play(game, [skill, 1], 1)).falls_short_on == {0: "Cliff/Win"}


@pytest.mark.parametrize(("key", "goal"), [("LapTime", Goal(metric="LapTime", direction="min")), ("WinRate", None)])
def test_a_mean_over_fewer_episodes_does_not_win(make_play, key, goal):
    game = silent_at_max_step(key, lambda rng, skill: 0.5 * skill if goal else 0.9)
    verdict = compare(Judge("A", goal, False), 200, 0, make_play(game, [0.3, 1], 1))
    assert verdict.gain.is_above() and verdict.refusal.code == "goal_diverges"


def test_a_model_that_fails_more_is_not_accused_of_farming(make_play):
    def round_of(rng, launch, skills):
        has_won = rng.random() < skills[0]
        return [repeat(float(has_won))], {"Race/Win": Stat("AVERAGE", [float(has_won)])}

    verdict = compare(ALONE, 200, 0, make_play(round_of, [0.05, 0.95], 1))
    assert verdict.is_worse and {finding.severity for finding in verdict.findings} == {"info"}


def ranked(make_play, skills, in_matches, seed, log=None):
    play = make_play(duel if in_matches else luck_per_episode, skills, seed, teams=1 + in_matches)

    def logged(matches, schedule):
        if log is not None:
            log.append((matches, schedule))
        return play(matches, schedule)

    return rank(IN_MATCHES if in_matches else ALONE, range(len(skills)), 80, 0, logged)


@pytest.mark.exhaustive
@pytest.mark.parametrize("in_matches", [False, True])
@pytest.mark.parametrize("models", [2, 5] if TRIALS else [3])
def test_the_winner_among_equals_is_not_flattered(make_play, in_matches, models):
    truth = 0.5 * in_matches
    rankings = [ranked(make_play, [0] * models, in_matches, seed) for seed in range(TRIALS or 100)]
    winners = [ranking.places[0].score for ranking in rankings]
    assert sum(score.mean for score in winners) / len(winners) == pytest.approx(truth, abs=0.02)
    assert share("winner covered", [score.interval[0] <= truth <= score.interval[1] for score in winners]) >= 0.92
    assert share("called clear", [not ranking.in_doubt for ranking in rankings]) <= 0.05


@pytest.mark.parametrize("in_matches", [False, True])
def test_episodes_go_to_the_models_that_may_be_the_best(make_play, in_matches):
    rounds = []
    found = ranked(make_play, [-3, 1.0, -3, 1.02], in_matches, 1, rounds)
    assert {place.entrant for place in found.places[:2]} == {1, 3} and found.in_doubt == [found.places[1].entrant]
    later = [match for matches, _ in rounds[1:-1] for match in matches]
    assert {who for match in later for who in (match.entrant, match.opponent)} - {None} == {1, 3}
    assert len({schedule.seed for _, schedule in rounds}) == 4
    assert ranked(make_play, [0, 2, -2], in_matches, 1).in_doubt == []
