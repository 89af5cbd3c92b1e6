import itertools

import pytest

from mlagents_mcp.evaluation.episodes import SILENT_STEPS, Decision, Ending, Episode, Tally, clusters, settle


def play(tally, next_length, agents=16, new_ids=False):
    """An episode pays 1 if it takes 100 decisions. Returns the episodes that count."""
    ids, playing = itertools.count(), {}
    for tick in range(10_000):
        over = [place for place, (_, start, length) in playing.items() if tick == start + length]
        endings = [Ending(playing[place][0], float(playing[place][2] == 100), 0.0, False) for place in over]
        for place in over if tick else range(agents):
            playing[place] = (next(ids) if new_ids else place, tick, next_length(place))
        tally.add([Decision(agent, 0.0, 0.0, 0) for agent, *_ in playing.values()], endings)
        if (counted := tally.counted()) is not None:
            return counted
    raise AssertionError("It never ended.")


@pytest.mark.parametrize("new_ids", [False, True])
def test_agents_whose_episodes_are_short_get_no_more_than_their_share(new_ids):
    counted = play(Tally(160, 1), lambda place: 100 if place % 2 else 3, new_ids=new_ids)
    assert sorted((one.length, one.reward) for one in counted) == [(3, 0)] * 80 + [(100, 1)] * 80


def test_which_agents_play_the_odd_episodes_is_left_to_the_seed():
    means = [
        sum(one.reward for one in play(Tally(4, seed), lambda place: 100 if place > 7 else 3)) / 4
        for seed in range(100)
    ]
    assert sum(means) / 100 == pytest.approx(0.5, abs=0.06)


def test_an_agent_that_vanished_is_not_waited_for():
    tally = Tally(4, 1)
    tally.add([Decision(0, 0, 0, 0), Decision(1, 0, 0, 0)], [])
    for _ in range(SILENT_STEPS + 1):
        assert tally.counted() is None
        tally.add([Decision(1, 0, 0, 0)], [Ending(1, 3.0, 0, False)])
    assert [one.reward for one in tally.counted()] == [3.0] * 4


def test_a_group_plays_one_game_which_ends_with_its_last_member():
    tally = Tally(1, 1, by_group=True)
    tally.add([Decision(1, 0, 0, 7), Decision(2, 0, 0, 7)], [])
    assert tally.add([Decision(2, 0, 0, 7)], [Ending(1, -5.0, 0, False)]) == []
    (game,) = tally.add([Decision(1, 0, 0, 7), Decision(2, 0, 0, 7)], [Ending(2, 0.0, 1.0, False)])
    assert (game.members, game.final_reward, tally.counted()) == (2, 1.0, [game])


@pytest.mark.parametrize(
    ("ours", "theirs", "results"),
    [
        ([1, -1, 0], [-1, 0, 1], [1, 0, 0.5]),
        ([0, 1], [0, 1], [0, 1]),  # only the winner is paid
        ([-0.01], [-0.01], [0.5]),  # both pay for the time
        ([-1, -1], [1], [0, 0]),
        ([-1], [], [0]),
    ],
)
def test_the_side_with_the_higher_last_reward_wins(ours, theirs, results):
    ours, theirs = ([Episode(final_reward=reward) for reward in side] for side in (ours, theirs))
    timed_out = Episode(final_reward=2, interrupted=True)
    assert settle([*ours, timed_out], theirs) == (not theirs)
    assert [one.result for one in ours] == results and timed_out.result == 0.5


def test_episodes_that_merely_run_out_of_time_together_are_independent():
    varied = [Episode(ended=tick) for tick in range(1, 11)]
    timed_out = [Episode(ended=40, interrupted=True) for _ in range(5)]
    one_arena = [Episode(ended=41, began=3) for _ in range(5)]
    assert len(set(clusters([*varied, *timed_out, *one_arena, Episode(ended=41, began=9)]))) == 17
