"""A goal decides wherever something is called best or better."""

from dataclasses import replace

import pytest

from mlagents_mcp.metrics.goal import Goal, means_success
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.score import Score
from mlagents_mcp.metrics.series import EPISODE_LENGTH, GROUP_REWARD, REWARD, TEAM_REWARD
from mlagents_mcp.runs.options import StopWhen
from mlagents_mcp.runs.supervisor.stop_conditions import condition_met
from mlagents_mcp.runs.view.run import Run
from support.campaigns import finish, reasons
from support.runs import write_run
from support.workspace import codes

RISING = [min(1.0, number / 20) for number in range(40)]
FALLING = [1 - value for value in RISING]
RATE = "hyperparameters.learning_rate"
LEAST_REWARD = {"metric": REWARD, "direction": "min"}  # the fake trainer's reward only rises


@pytest.mark.parametrize(
    "key",
    ["Race/Win", "successRate", "Maze/Solved", "win_rate", "Agent/GamesWon", "MoveToGoal/Success", "Bot/Succeeded"],
)
def test_a_name_that_means_success(key):
    assert means_success(key)


@pytest.mark.parametrize(
    "key",
    ["Wind", "EnemyWins", "TimeToWin", "Window/Size", "Unsolved", "steps_until_success", "Enemy/Wins", "Win/Time"],
)
def test_a_name_that_does_not(key):
    assert not means_success(key)


def test_reward_that_rises_while_wins_fall_is_named_and_no_larger_network_is_advised(project):
    write_run(project.results / "farmer", RISING, extra={"Race/Win": FALLING})
    reply = project.ask("diagnose_run", run_id="farmer")
    assert codes(reply) == {"goal_diverges"} and "plateau" not in codes(reply, "info")
    assert project.ask("diagnose_run", run_id="farmer", goal="Race/Win")["learning"] != "learned"


def test_a_fall_is_learning_where_less_is_better(project):
    write_run(project.results / "careful", [0.5] * 40, extra={"Crashes": FALLING})
    write_run(project.results / "wild", RISING, extra={"Crashes": RISING})
    goal = {"metric": "Crashes", "direction": "min"}
    reply = project.ask("diagnose_run", run_id="careful", goal=goal)
    assert (reply["learning"], reply["judged_on"]) == ("learned", "Crashes") and "to 0" in reply["verdict"]
    compared = project.ask("compare_runs", run_ids=["wild", "careful"], goal=goal)
    assert compared["judged_on"] == "Crashes" and compared["ranking"][0]["run_id"] == "careful"


@pytest.mark.parametrize(("target", "is_met"), [(25, True), (15, False)])
def test_a_target_is_reached_from_above_where_less_is_better(tmp_path, target, is_met):
    write_run(tmp_path, RISING)
    curves = read_curves(tmp_path / "Seeker")
    curves = replace(curves, goal=Goal(metric=EPISODE_LENGTH, direction="min"))
    assert bool(condition_met(StopWhen(at_least=target), curves, 0, {})) == is_met


def test_a_goal_that_is_only_ever_sent_as_one_reaches_no_target_and_is_warned_of(project):
    run = write_run(project.results / "run", RISING, extra={"Finished": [1] * 40})
    curves = replace(read_curves(run / "Seeker"), goal=Goal(metric="Finished"))
    assert not condition_met(StopWhen(at_least=0.95), curves, 0, {})
    reply = project.ask("diagnose_run", run_id="run", goal="Finished")
    assert (reply["learning"], reply["judged_on"], codes(reply)) == ("learned", REWARD, {"config_suspect"})


@pytest.mark.parametrize(("scale", "key"), [(0.001, REWARD), (1, TEAM_REWARD), (1000, GROUP_REWARD)])
def test_a_tiny_reward_does_not_hide_the_other_kind(project, scale, key):
    write_run(project.results / "team", RISING, extra={GROUP_REWARD: [scale * value for value in FALLING]})
    assert Score(Run.named(project.settings, "team").curves("Seeker")).key == key


@pytest.mark.slow
def test_a_run_keeps_its_goal_for_its_best_checkpoint_through_a_resume(project):
    project.train("run", config_path=project.config(max_steps=6000, keep_checkpoints=20), goal=LEAST_REWARD)
    project.server.ok("resume_training", run_id="run", extra_steps=1000)
    project.finish("run")
    assert project.ask("export_model", run_id="run")["best_step"] <= 2000
    assert project.ask("diagnose_run", run_id="run")["learning"] != "learned"


@pytest.mark.exhaustive
def test_a_sweep_and_a_requirement_go_by_the_goal(project):
    space = {RATE: {"choices": [1e-5, 0.01]}}
    sweep = {"job": project.job(""), "space": space, "sampler": "grid", "stop_early": False, "goal": LEAST_REWARD}
    jobs = [project.job("main", tuned=True, goal=LEAST_REWARD, require={"at_least": -0.5})]
    project.server.ok("start_campaign", name="night", sweep=sweep, jobs=jobs)
    ended = finish(project, "night")
    assert ended["best"]["params"] == {RATE: 1e-5} and reasons(ended)["main"] == "max_steps"
