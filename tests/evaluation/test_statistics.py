"""Simulations with known truths. Run with -s to see the rates that docs/evaluation.md gives."""

import itertools
import os
import random

import pytest

from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.ranking import rank
from mlagents_mcp.evaluation.scores import mean_score, win_rate

TRIALS = int(os.environ.get("MLAGENTS_TEST_TRIALS", "1000"))
TICKS = itertools.count()
# Each kind of game: how a reward is drawn, its true mean, and how many teammates share it.
GAMES = {
    "normal": (lambda rng: rng.gauss(0, 1), 0, 1),
    "win or lose": (lambda rng: float(rng.random() < 0.8), 0.8, 1),
    "skewed": (lambda rng: rng.expovariate(1), 1, 1),
    "teams of four": (lambda rng: rng.gauss(0, 1), 0, 4),
}


def episodes(count, draw, team=1, key="reward"):
    draws = [(next(TICKS), draw()) for _ in range(count // team)]
    return [Episode(members=1, ended=tick + 1, **{key: value}) for tick, value in draws for _ in range(team)]


def share(name, outcomes):
    rate = sum(outcomes) / len(outcomes)
    print(f"{name}: {rate:.1%}")
    return rate


@pytest.mark.parametrize("game", GAMES)
def test_intervals_cover_the_truth_and_an_equal_model_is_seldom_better(game):
    (draw, truth, team), rng = GAMES[game], random.Random(1)
    scores = [mean_score(episodes(100, lambda: draw(rng), team), False) for _ in range(2 * TRIALS)]
    assert 0.925 <= share(f"{game}, covered", [one.interval[0] <= truth <= one.interval[1] for one in scores]) <= 0.97
    assert share(f"{game}, deployed", [a.beats(b) for a, b in zip(scores[::2], scores[1::2], strict=True)]) <= 0.05


@pytest.mark.parametrize(("wins", "losses"), [(0.5, 0.5), (0.2, 0.2), (0.72, 0.28), (0.95, 0.03)])
def test_win_intervals_cover_the_truth(wins, losses):
    rng, truth = random.Random(1), (1 + wins - losses) / 2
    rates = [
        win_rate(episodes(100, lambda: rng.choices([1, 0, 0.5], [wins, losses, 1 - wins - losses])[0], key="result"))
        for _ in range(TRIALS)
    ]
    assert 0.93 <= share(f"{wins}, covered", [one.interval[0] <= truth <= one.interval[1] for one in rates]) <= 0.998
    assert wins != losses or share(f"{wins}, deployed", [one.is_above(0.5) for one in rates]) <= 0.05


def test_a_few_lucky_episodes_show_nothing():
    assert not mean_score(episodes(3, lambda: 1.0), False).beats(mean_score(episodes(3, lambda: 0.0), False))


def ranked(skills, tournament, rng, log=None):
    log = [] if log is None else log

    def play(matches):
        log.append(matches)
        return [
            episodes(
                one.episodes,
                lambda one=one: float(rng.gauss(skills[one.entrant] - skills[one.opponent], 1) > 0),
                key="result",
            )
            if tournament
            else episodes(one.episodes, lambda one=one: rng.gauss(skills[one.entrant], 1))
            for one in matches
        ]

    return rank(range(len(skills)), tournament, 80, 0, play)


@pytest.mark.parametrize("tournament", [False, True])
@pytest.mark.parametrize("models", [2, 5])
def test_the_winner_among_equals_is_not_flattered(tournament, models):
    rng, truth = random.Random(1), 0.5 * tournament
    rankings = [ranked([0] * models, tournament, rng) for _ in range(TRIALS // 4)]
    winners = [one.places[0].score for one in rankings]
    assert sum(one.mean for one in winners) / len(winners) == pytest.approx(truth, abs=0.02)
    assert share("winner covered", [one.interval[0] <= truth <= one.interval[1] for one in winners]) >= 0.92
    assert share("called clear", [not one.in_doubt for one in rankings]) <= 0.05


@pytest.mark.parametrize("tournament", [False, True])
def test_episodes_go_to_the_models_that_may_be_the_best(tournament):
    rounds = []
    found = ranked([-3, 1.0, -3, 1.02], tournament, random.Random(1), rounds)
    assert {one.entrant for one in found.places[:2]} == {1, 3} and found.in_doubt == [found.places[1].entrant]
    assert {who for matches in rounds[1:-1] for one in matches for who in (one.entrant, one.opponent)} - {None} == {
        1,
        3,
    }
    assert [{one.seed for one in matches} for matches in rounds] == [{0}, {1}, {2}, {3}]
    assert ranked([0, 2, -2], tournament, random.Random(1)).in_doubt == []
