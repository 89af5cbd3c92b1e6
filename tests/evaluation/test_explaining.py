"""What explain_model says of games and models, through the real protocol."""

from pathlib import Path

import pytest

from support.builds import make_small_game, player_command
from support.policies import FARMER, FINISHER, TO_TARGET, linear_policy, walker, write_run_of
from support.workspace import codes, until


def explain(project, model, build, behavior="Seeker", **arguments):
    write_run_of(project, "run", model, build, behavior)
    return project.server.ok("explain_model", model="run", **{"episodes": 32} | arguments)


@pytest.mark.parametrize(
    ("game", "found"),
    [
        ("WrongTag", {"reward_sparse"}),
        ("CostlyMoves", {"no_better_than_random"}),
        ("CostlyTime", {"quitting_pays"}),
        ("PaidTooLate", {"reward_after_end"}),
        ("ObservedOnce", {"observation_constant"}),
        ("Balancer", set()),
        ("OnlyTimeCosts", set()),
    ],
)
def test_random_play_names_the_mistake_and_nothing_else(real, game, found):
    reply = real.server.ok("explain_model", model="random", env_path=make_small_game(real, game), timeout=600)
    assert codes(reply) == found and ("showed no mistake" in reply["summary"]) == (not found)


@pytest.mark.core
def test_a_model_that_circles_a_checkpoint_is_told_from_one_that_finishes(real):
    build = make_small_game(real, "NamedParts")
    farming = explain(real, FARMER, build, "Runner")
    assert codes(farming) == {"reward_farmed"} and farming["endings"] == {"ended": 0, "timed_out": 1}
    assert "from scratch" in farming["findings"][0]["fix"]
    assert farming["reward"]["parts"] == {"Checkpoint": pytest.approx(farming["reward"]["mean"], rel=0.1)}
    assert Path(farming["path"]).read_bytes().startswith(b"\x89PNG")
    (real.root / "Finisher.onnx").write_bytes(FINISHER)
    asked = {"model": "Finisher.onnx", "env_path": build, "episodes": 32}
    finishing = real.server.ok("explain_model", **asked)
    assert not codes(finishing) and finishing["custom_stats"]["Race/Win"]["mean"] == 1
    assert [part.type for part in real.server.raw("explain_model", **asked).content] == ["text", "image"]


def test_it_says_which_observations_and_actions_a_model_does_not_use(real):
    reply = explain(real, linear_policy(5 * TO_TARGET * [1, 0]), real.build())
    assert [sensor["ignored"] for sensor in reply["observations"]] == ["1, 3"]
    assert "action_unused" in codes(reply, "info", "warning") and reply["actions"][1]["size"] == 0
    assert reply["best_episode"]["reward"] > reply["reward"]["mean"] > reply["worst_episode"]["reward"]


@pytest.mark.parametrize(("game", "behavior"), [("harvest", "Gatherer"), ("rescue", "Rescuer")])
def test_a_good_model_in_a_match_or_a_team_gets_no_warning(real, game, behavior):
    reply = explain(real, walker(5), real.build("--game", game), behavior)
    assert not codes(reply) and reply["reward"]["mean"] > reply["baselines"]["random"]["reward"]


def test_random_and_idle_play_can_be_ranked_but_not_deployed(real):
    write_run_of(real, "run", walker(5), real.build())
    ranked = real.server.ok("rank_models", models=["idle", "random", "run"], episodes=40)
    assert ranked["ranking"][0]["model"] == "run" and {row["model"] for row in ranked["ranking"]} > {"idle", "random"}
    assert "error" in real.server("deploy_model", run_id="random", destination="Assets/Brain.onnx")


@pytest.mark.xdist_group("editor")
def test_one_press_of_play_is_enough_to_check_a_game(real):
    asked = {"model": "random", "env_path": "", "episodes": 20}
    until(lambda: "Press Play" in real.server.ok("explain_model", **asked, wait_timeout=0.5)["note"])
    editor = real.spawn(*player_command(real.python))
    reply = real.server.ok("explain_model", **asked)
    assert reply["episodes"] >= 20 and reply["baselines"]["idle"]["timed_out"] > 0.5
    editor.wait(60)
