import time

import pytest

from mlagents_mcp.campaigns.campaign import Campaign
from support.workspace import refused, until


def test_a_slow_game_is_named_as_the_bottleneck_and_a_second_call_joins_and_no_run_is_left(real):
    asked = {"config_path": real.config(), "env_path": real.build("--slow", 0.05), "max_minutes": 0.4}
    first = real.serve()
    for minutes in (60, 0.4):  # the second replaces the first
        assert first.ok("measure_speed", **asked | {"max_minutes": minutes}, wait_timeout=0)["timed_out"]
    assert len(real.processes("driver")) == 1
    first.kill()
    assert real.ask("list_runs")["runs"] == [] == real.ask("get_campaign")["campaigns"]
    measured = real.server.ok("measure_speed", **asked)
    assert measured["bottleneck"] == "environment" and measured["best"] in measured["trials"]
    assert 0 < measured["trials"][0]["steps_per_second"] <= 16 / 0.05 * 1.2
    assert not list(real.root.rglob("*.pt"))


@pytest.mark.slow
def test_a_missing_build_is_refused(project):
    assert refused(project, "measure_speed", config_path=project.config(), env_path="None.x86_64") == "build_missing"


@pytest.mark.slow
def test_a_trial_waits_for_the_first_steps_of_a_slow_game(project):
    project.hold("night-speed1", 0)
    game = {"env_path": project.build(), "config_path": project.config()}
    project.server.ok("start_campaign", name="night", auto=game, max_minutes=3)
    until(lambda: project.status("night-speed1").get("phase") == "training")
    connected_at = until(lambda: project.attempt("night-speed1").connected_at)
    until(lambda: time.time() > connected_at + 7)  # a usual trial has 4 s
    project.release("night-speed1")
    assert until(lambda: Campaign(project.settings, "night").read().stages[0].trials[0].speed).steps_per_second > 0
