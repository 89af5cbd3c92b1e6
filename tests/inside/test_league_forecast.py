"""The opponent that a league fields in place of the latest policy."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mlagents_mcp

PLUGIN = Path(mlagents_mcp.__file__).with_name("inside") / "plugin"
Forecast = runpy.run_path(str(PLUGIN / "league/forecast.py"))["Forecast"]

BUFFER = 1000
ROCK_PAPER_SCISSORS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
ACTOR = SimpleNamespace(
    named_parameters=lambda: [
        ("logits", SimpleNamespace(requires_grad=True)),
        ("version", SimpleNamespace(requires_grad=False)),
    ]
)


def ghost_with(weights, save_steps=50_000, step=0):
    return SimpleNamespace(
        brain_name="Duelist",
        current_policy_snapshot={"Duelist": weights},
        get_step=step,
        steps_between_save=save_steps,
        trainer=SimpleNamespace(hyperparameters=SimpleNamespace(buffer_size=BUFFER)),
    )


def mix(weights):
    return np.exp(weights["logits"]) / np.exp(weights["logits"]).sum()


def distance_from_the_best_mix(save_steps, share):
    """Meets its forecast in this share of the games, and itself in the rest."""
    latest = {"logits": np.array([1.0, 0.0, 0.0])}
    ghost = ghost_with(latest, save_steps)
    forecast = Forecast(ghost)
    for _ in range(200):
        gains = ROCK_PAPER_SCISSORS @ (share * mix(forecast.weights(ACTOR)) + (1 - share) * mix(latest))
        latest = {"logits": latest["logits"] + 0.3 * gains}
        ghost.current_policy_snapshot["Duelist"] = latest
        ghost.get_step += BUFFER
        forecast.follow()
    return abs(mix(latest) - 1 / 3).max()


@pytest.mark.parametrize("save_steps", [2000, 50_000])
def test_a_policy_settles_against_its_forecast_where_it_would_circle_against_itself(save_steps):
    assert distance_from_the_best_mix(save_steps, share=0) > 0.3
    assert distance_from_the_best_mix(save_steps, share=0.5) < 0.02


def test_after_a_resume_only_learned_weights_move_on_from_what_was_loaded():
    ghost = ghost_with({"logits": 5.0, "variance": 9.0, "version": 2.0}, step=1_000_000)
    forecast = Forecast(ghost)
    ghost.current_policy_snapshot["Duelist"] = {"logits": 6.0, "variance": 1.0, "version": 3.0}
    ghost.get_step += BUFFER
    forecast.follow()
    assert forecast.weights(ACTOR) == {"logits": 7.0, "variance": 1.0, "version": 3.0}
