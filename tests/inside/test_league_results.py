"""Who has won, in games that are scored in different ways."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import mlagents_mcp

Results = runpy.run_path(str(Path(mlagents_mcp.__file__).with_name("inside") / "plugin/league/results.py"))["Results"]


def game(rewards):
    steps = [SimpleNamespace(reward=reward, group_reward=0) for reward in rewards]
    ends = {"done_reached": True, "all_group_dones_reached": True, "interrupted": False}
    return [SimpleNamespace(agent_id=0, steps=steps, **ends)] if steps else []


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [
        ([-0.1, -0.1, 1], [0, 0, -1], [1]),
        ([0.1] * 20 + [0], [0, 0, 1], [0]),
        ([0, 0, -1], [], [0]),
        ([1, 1, 1, 0], [0, 0, 0, 0], [1]),
        ([1, 1, 1, -0.001], [0, 0, 0, -0.001], [1]),
        ([1, 1, 1, -0.6], [-0.6, -0.6, -0.6, 1], [1]),
        ([1, 1, 1], [1, 1, 1], [0.5]),
        ([1, 1, 1, 0], [], []),
    ],
)
def test_a_last_step_that_stands_out_names_the_winner_and_otherwise_points_do(ours, theirs, result):
    results = Results()
    assert [won for _, won in results.of(results.endings(game(ours)), results.endings(game(theirs)))] == result
