import itertools

import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.evaluation import measures
from mlagents_mcp.evaluation.episodes import SILENT_STEPS, Episode, Member, Tally
from mlagents_mcp.evaluation.judging import Judge
from mlagents_mcp.evaluation.shares import Shares, pair_rivals
from mlagents_mcp.game.steps import BehaviorSpec, Decision, Ending, Frame, Stat, Steps
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.series import ELO, REWARD

BRAIN = "A?team=0"


def frame(deciding=(), ending=(), **stats):
    return Frame({BRAIN: Steps(BehaviorSpec((), 1, ()), deciding, ending)}, stats)


def asks(*agents, group=0, group_reward=0.0):
    return [Decision(agent, 0.0, group_reward, group) for agent in agents]


def play(wanted, seed, next_length, agents=16, new_ids=False):
    """An episode pays 1 if it takes 100 decisions. Returns the episodes that count."""
    ids = itertools.count()
    playing = {}
    tally = Tally()
    shares = Shares(tally, [BRAIN], wanted, seed, since=0)
    for tick in range(10_000):
        over = [place for place, (_, start, length) in playing.items() if tick == start + length]
        endings = [Ending(playing[place][0], float(playing[place][2] == 100), 0.0, False) for place in over]
        for place in over if tick else range(agents):
            playing[place] = (next(ids) if new_ids else place, tick, next_length(place))
        shares.add(tally.add(frame(asks(*(agent for agent, *_ in playing.values())), endings)))
        if (counted := shares.counted()) is not None:
            return counted
    raise AssertionError("It never ended.")


@pytest.mark.parametrize("new_ids", [False, True])
def test_agents_whose_episodes_are_short_get_no_more_than_their_share(new_ids):
    counted = play(160, 1, lambda place: 100 if place % 2 else 3, new_ids=new_ids)
    assert sorted((episode.members[0].length, episode.reward) for episode in counted) == [(3, 0)] * 80 + [(100, 1)] * 80


def test_which_agents_play_the_odd_episodes_is_left_to_the_seed():
    rewards = [
        episode.reward for seed in range(100) for episode in play(4, seed, lambda place: 100 if place > 7 else 3)
    ]
    assert sum(rewards) / 400 == pytest.approx(0.5, abs=0.06)


def test_an_agent_that_vanished_is_not_waited_for():
    tally = Tally()
    shares = Shares(tally, [BRAIN], 4, 1, since=0)
    tally.add(frame(asks(0, 1)))
    for _ in range(SILENT_STEPS + 1):
        assert shares.counted() is None
        shares.add(tally.add(frame(asks(1), [Ending(1, 3.0, 0, False)])))
    assert [episode.reward for episode in shares.counted()] == [3.0] * 4


def test_an_episode_that_another_model_began_does_not_count():
    tally = Tally()
    tally.add(frame(asks(0)))
    tally.add(frame([], [Ending(0, 0, 0, False)]))  # it has begun again, and has not asked yet
    tally.add(frame())
    shares = Shares(tally, [BRAIN], 1, 1, since=tally.now)
    tally.add(frame(asks(0)))
    for reward in (1.0, 2.0):
        shares.add(tally.add(frame(asks(0), [Ending(0, reward, 0, False)])))
    assert [episode.reward for episode in shares.counted()] == [2.0]


@pytest.mark.parametrize("dies_in_the_last_step", [False, True])
def test_a_group_gets_its_reward_once_whoever_is_left_to_get_it(dies_in_the_last_step):
    tally = Tally()
    tally.add(frame(asks(1, 2, 3, group=7)))
    assert tally.add(frame(asks(2, 3, group=7, group_reward=0.25), [Ending(1, -5.0, 0.25, False)])) == []
    dead = [Ending(2, 0.0, 0.0, False)]
    if not dies_in_the_last_step:
        tally.add(frame([], [dead.pop()]))
    ((_, episode),) = tally.add(frame(asks(4, 5, 6, group=7), [*dead, Ending(3, 0.5, 1.0, False)]))
    assert (episode.group_reward, episode.last_reward, episode.team_reward) == (1.25, 1.5, -3.25)
    assert measures.all_reward("A", [episode]).value(episode) == (-3.25, 1)


def test_a_group_whose_members_never_end_together_is_judged_by_its_members():
    tally = Tally()
    tally.add(frame(asks(0, 1, group=7)))
    ended = []
    for tick in range(40):
        other = asks(1 - tick % 2, group=7, group_reward=0.5)
        ended += tally.add(frame([*other, *asks(tick % 2, group=7)], [Ending(tick % 2, 1.0, 0.5, False)]))
    episodes = [episode for _, episode in ended]
    assert measures.all_reward("A", episodes).value(episodes[1]) == (40, 20)


def test_a_statistic_sent_at_an_ending_belongs_to_that_episode_and_others_are_shared():
    tally = Tally()
    tally.add(frame(asks(0, 1)))
    tally.add(frame(asks(0, 1), Hits=Stat("SUM", [1.0])))
    ((_, first),) = tally.add(frame(asks(1), [Ending(0, 0, 0, False)], Win=Stat("AVERAGE", [1.0])))
    ((_, second),) = tally.add(frame([], [Ending(1, 0, 0, True)], Win=Stat("AVERAGE", [0.0, float("nan")])))
    values = [
        [measures.statistic(key, [first, second]).value(own) for own in (first, second)] for key in ("Win", "Hits")
    ]
    assert values == [[(1, 1), (0, 1)], [(0.5, 1), (0.5, 1)]]


def side(last, earlier=0.0, largest_step=0.1):
    """`earlier` is what it had earned before its last step."""
    members = [Member(BRAIN, earlier + last)]
    return Episode(members, last_reward=last, lowest_step_reward=-0.01, highest_step_reward=largest_step)


def results(ours, theirs, goal=None):
    pair_rivals(ours, theirs)
    measure = Judge("A", goal and Goal(metric=goal), in_matches=True).measure(ours)
    return [measure.value(episode)[0] for episode in ours]


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([1, -1, 0], [-1, 0, 1], [1, 0, 0.5]),
        ([0, 1], [0, 1], [0, 1]),  # only the winner is paid
        ([1, -0.01], [-1, -0.02], [1, 0.5]),  # time ran out, and both paid for it
        ([-1, -1], [1], [0, 0]),
    ],
)
def test_a_last_step_that_stands_out_names_the_winner(ours, theirs, expected):
    assert results([side(last) for last in ours], [side(last, earlier=5) for last in theirs]) == expected


def test_a_match_on_points_is_judged_on_the_whole_match():
    idle = side(-0.001, earlier=0.2, largest_step=1)
    busy = side(-0.002, earlier=3.8, largest_step=1)
    assert (results([idle], [busy]), results([busy], [idle])) == ([0], [1])
    assert results([idle], [busy], ELO) == [1]


def test_points_do_not_decide_if_the_match_ends_by_paying_the_side_with_fewer():
    farmers = [side(0, earlier=4, largest_step=1) for _ in range(12)]
    finishers = [side(1, earlier=1, largest_step=1) for _ in range(12)]
    with pytest.raises(Failure) as refused:
        results(farmers, finishers)
    assert refused.value.code == "no_winner" and results(farmers, finishers, ELO) == [0] * 12


def test_a_game_with_nothing_but_costs_has_no_winner_unless_the_goal_says_so():
    still = side(-0.001, earlier=-0.1, largest_step=0)
    moving = side(-0.002, earlier=-0.3, largest_step=0)
    with pytest.raises(Failure) as refused:
        results([still], [moving])
    assert refused.value.code == "no_winner" and results([still], [moving], REWARD) == [1]
