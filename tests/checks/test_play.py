"""The recorder and the rules about play, on episodes that are written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.checks.play.observations import check_observations
from mlagents_mcp.checks.play.plays import Plays
from mlagents_mcp.checks.play.rewards import check_rewards
from mlagents_mcp.game import recorder
from mlagents_mcp.game.steps import BehaviorSpec, Decision, Ending, Sensor, Steps

SPEC = BehaviorSpec((Sensor("Eyes", (4,), False),), 1, ())
LIMIT = 30


def recorded(episodes, observe=lambda values: values):
    """Each episode is a list of rewards. One of `LIMIT` steps has run out of time."""
    listener = recorder.Recorder(SPEC)
    rng = np.random.default_rng(0)
    for rewards in episodes:
        for reward in [0.0, *rewards[:-1]]:
            seen = np.array([observe(rng.uniform(-1, 1, 4))], np.float32)
            listener.add(Steps(SPEC, [Decision(0, reward, 0.0, 0)], [], [seen]), ([[rng.uniform(-1, 1)]], [[]]))
        listener.add(Steps(SPEC, [], [Ending(0, rewards[-1], 0.0, len(rewards) == LIMIT)]), ([], []))
    return listener.finish()


def ending(step, last, lengths=range(4, 24)):
    return [[step] * length + [last] for length in lengths]


def lasting(step):
    return [[step] * LIMIT] * 30


def warned(findings):
    return {finding.code for finding in findings if finding.severity == "warning"}


GAMES = {
    "a goal and a pit": (ending(-0.01, 1) + ending(-0.01, -1), lasting(-0.01), set()),
    "balancing": (ending(0.1, -1), ending(0.1, -1), set()),
    "only time costs": (ending(-0.1, -0.1) + lasting(-0.1), lasting(-0.1), set()),
    "arriving costs by its speed": ([[-0.1] * (3 + n % 9) + [-0.2 - 0.1 * n] for n in range(20)], lasting(-0.1), set()),
    "no reward": (lasting(0.0), lasting(0.0), {"reward_sparse"}),
    "a cost, and never a success": (lasting(-0.01), lasting(-0.01), {"reward_sparse"}),
    "paid for living": (ending(0.2, 1) + lasting(0.2), lasting(0.2), {"reward_farmed"}),
    "costly time": (ending(-0.2, -0.2, [1] * 9) + ending(-0.2, 0.5, range(9, 20)), lasting(-0.2), {"quitting_pays"}),
    "moving costs": ([[-0.1 - 0.001 * n] * LIMIT for n in range(30)], lasting(0.0), {"no_better_than_random"}),
    "it starts in the goal": ([[1.0]] * 30, [[1.0]] * 30, {"reward_pinned"}),
}


@pytest.mark.parametrize("scale", [0.001, 1, 1000])
@pytest.mark.parametrize("game", GAMES)
def test_the_finding_does_not_depend_on_the_size_of_the_reward(game, scale):
    *plays, found = GAMES[game]
    scaled = (recorded([[scale * reward for reward in episode] for episode in play]) for play in plays)
    assert warned(check_rewards(Plays(*scaled))) == found


@pytest.mark.parametrize(
    ("observe", "normalizes", "found"),
    [
        (lambda values: values, False, set()),
        (lambda values: [*values[:3], 0.5], False, set()),
        (lambda values: 0 * values, True, {"observation_constant"}),
        (lambda values: [*values[:2], 0, 0], True, {"observation_constant"}),
        (lambda values: 800 + values, False, {"observation_scale"}),
        (lambda values: 800 + values, True, set()),
    ],
)
def test_observations(observe, normalizes, found):
    assert warned(check_observations(Plays(recorded(lasting(0.0), observe)), normalizes=normalizes)) == found


@given(st.lists(st.lists(st.floats(-9, 9, width=32), min_size=1, max_size=LIMIT), min_size=1, max_size=5))
def test_each_reward_is_recorded_once_in_its_own_episode(episodes):
    assert [list(trace.rewards) for trace in recorded(episodes).ended] == episodes


def test_a_long_recording_stops_growing(monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_REWARDS", 10 * LIMIT)
    recording = recorded(lasting(1.0) * 5)
    assert len(recording.traces) == 10 and len(recording.samples[0]) <= 256
    assert recording.actions[0].counts.sum() == 150 * LIMIT
