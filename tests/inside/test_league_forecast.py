"""The opponent that a league fields in place of the latest policy, and how often it gives way to a member."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mlagents_mcp

LEAGUE = Path(mlagents_mcp.__file__).with_name("inside") / "plugin/league"
Forecast = runpy.run_path(str(LEAGUE / "forecast.py"))["Forecast"]
Member = runpy.run_path(str(LEAGUE / "pool.py"))["Member"]

ROCK_PAPER_SCISSORS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
ACTOR = SimpleNamespace(
    named_parameters=lambda: [
        ("logits", SimpleNamespace(requires_grad=True)),
        ("version", SimpleNamespace(requires_grad=False)),
    ]
)


def mix(weights):
    return np.exp(weights["logits"]) / np.exp(weights["logits"]).sum()


def distance_from_the_best_mix(rate, meets_forecast):
    latest = {"logits": np.array([1.0, 0.0, 0.0])}
    forecast = Forecast(latest)
    for _ in range(200):
        gains = ROCK_PAPER_SCISSORS @ mix(forecast.weights(ACTOR) if meets_forecast else latest)
        latest = {"logits": latest["logits"] + rate * gains}
        forecast.follow(latest)
    return abs(mix(latest) - 1 / 3).max()


@pytest.mark.parametrize("rate", [0.1, 0.2], ids=["a circle of 110 updates", "a circle of 55 updates"])
def test_a_policy_settles_against_its_forecast_where_it_would_circle_against_itself(rate):
    assert distance_from_the_best_mix(rate, meets_forecast=False) > 0.3
    assert distance_from_the_best_mix(rate, meets_forecast=True) < 0.02


def test_a_circle_that_is_too_quick_to_forecast_still_gets_smaller():
    circling = distance_from_the_best_mix(0.3, meets_forecast=False)
    assert distance_from_the_best_mix(0.3, meets_forecast=True) < circling / 2


def test_only_learned_weights_move_on_and_steps_between_updates_change_nothing():
    forecast = Forecast({"logits": 5.0, "variance": 9.0, "version": 2.0})
    updated = {"logits": 6.0, "variance": 1.0, "version": 3.0}
    for _ in range(100):
        forecast.follow(updated)
    assert forecast.weights(ACTOR) == {"logits": 7.0, "variance": 1.0, "version": 3.0}


def threat_after(results):
    member = Member({}, None)
    for result in results:
        member.count(result)
    return member.threat


def test_a_member_is_a_full_threat_only_while_it_wins_and_is_always_tried_again():
    assert threat_after([0] * 30) == 1
    assert threat_after([1] * 30) < 0.01
    assert 0.1 < threat_after([]) == threat_after([0.5] * 30) < 0.3
