import pytest

from mlagents_mcp.campaigns.eta import seconds_left
from mlagents_mcp.campaigns.records import CampaignRecord
from mlagents_mcp.campaigns.request import StartCampaign
from support.campaigns import finish, reasons
from support.runs import write_run
from support.workspace import FOR_EVER, race, until


@pytest.mark.slow
def test_a_stopped_campaign_saves_and_what_its_queue_needs_cannot_be_pruned(project):
    write_run(project.results / "base")
    jobs = [project.job("a", overrides=FOR_EVER), project.job("b", init_from="base")]
    project.server.ok("start_campaign", name="queue", jobs=jobs, max_parallel=1)
    until(lambda: project.status("a").get("latest_step"))
    assert project.status("b")["phase"] == "queued" and "max_parallel" in until(
        lambda: project.ask("get_campaign", name="queue").get("detail")
    )
    assert project.ask("prune_runs", run_ids=["base"], keep="nothing")["code"] == "run_is_needed"
    stopped = project.server.ok("stop_campaign", name="queue")
    assert (stopped["status"], reasons(stopped)) == ("stopped", {"a": "requested", "b": "requested"})
    assert project.ask("export_model", run_id="a")["final_model"]
    until(lambda: not project.processes())


@pytest.mark.slow
def test_max_minutes_ends_a_campaign_with_every_model_saved(project):
    jobs = [project.job(name, overrides=FOR_EVER) for name in "ab"]
    project.server.ok("start_campaign", name="night", jobs=jobs, max_parallel=1)
    project.reach("a", 500)
    # The limit comes with a new driver, or a slow launch could use it up before there is a model.
    project.kill_driver()
    project.server.ok("start_campaign", name="night", max_minutes=0.01)
    ended = finish(project, "night")
    assert (ended["status"], reasons(ended)) == ("stopped", {"a": "interrupted", "b": "interrupted"})
    assert project.ask("export_model", run_id="a")["final_model"]


@pytest.mark.slow
def test_after_a_power_cut_a_campaign_goes_on_from_its_checkpoints(project):
    jobs = [project.job("a"), project.job("b", after="a")]
    project.hold("b", 1500)
    project.server.ok("start_campaign", name="chain", jobs=[*jobs, project.job("c", init_from="b")])
    project.reach("b", 1500)
    project.power_cut()
    project.release("b")
    assert "start_campaign" in project.ask("get_campaign", name="chain")["detail"]
    project.server.ok("start_campaign", name="chain")
    assert finish(project, "chain")["status"] == "completed"
    assert [project.status(name)["attempts"] for name in "abc"] == [1, 2, 1]


@pytest.mark.exhaustive
def test_one_of_several_servers_starts_a_campaign_and_one_continues_it(project):
    campaign = {"name": "night", "jobs": [project.job("run", overrides=FOR_EVER)]}
    assert race(project, "start_campaign", [campaign] * 3).count("") == 1
    until(lambda: project.status("run")["phase"] == "training")
    project.kill_driver()
    assert race(project, "start_campaign", [{"name": "night"}] * 3) == [""] * 3
    drivers = project.processes("driver")
    assert len([one for one in drivers if one.parent() not in drivers]) == 1
    assert project.status("run")["attempts"] == 1


def test_the_time_left_goes_by_the_pace_so_far_and_counts_what_is_still_to_start(project):
    jobs = [project.job("a"), project.job("b", overrides={"behaviors.Seeker.max_steps": 6000})]
    request, record = StartCampaign(name="night", jobs=jobs), CampaignRecord(minutes_used=1)
    assert seconds_left(project.settings, request, record, {"a": 0, "b": 0}) is None
    assert seconds_left(project.settings, request, record, {"a": 1000, "b": 0}) == 7 * 60
    request.max_minutes = 3
    assert seconds_left(project.settings, request, record, {"a": 1000, "b": 0}) == 2 * 60
