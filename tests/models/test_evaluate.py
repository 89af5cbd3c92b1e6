import pytest


def test_short_episodes_are_not_counted_more_often_than_they_happen(trained):
    played = trained.server.ok(
        "evaluate_model", run_id="first", env_path=trained.build("--mixed-episodes", name="Mixed"), episodes=32
    )
    assert played["mean_reward"] == pytest.approx(0.5, abs=0.1)


def test_an_evaluation_whose_episodes_never_end_says_so(trained):
    reply = trained.server(
        "evaluate_model", run_id="first", env_path=trained.build("--endless", name="Endless"), timeout=25
    )
    assert reply["code"] == "no_episodes" and not trained.processes()
