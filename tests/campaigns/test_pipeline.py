import pytest
import yaml

from mlagents_mcp.campaigns.campaign import Campaign
from support.campaigns import editing, finish, reasons
from support.unity import write_agent_prefab, write_model
from support.workspace import FOR_EVER, codes, snapshot, until

RATE = "hyperparameters.learning_rate"


def rate_of(project, run_id):
    config = yaml.safe_load((project.results / run_id / "configuration.yaml").read_text())
    return config["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"]


@pytest.mark.slow
def test_jobs_get_the_winning_values_and_a_missed_goal_stops_the_chain(project):
    sweep = {
        "job": project.job("", overrides={f"behaviors.Seeker.{RATE}": 1e-7}),
        "space": {RATE: {"choices": [0.001]}},
        "sampler": "grid",
        "stop_early": False,
    }
    jobs = [
        project.job("tuned", tuned=True, require={"at_least": -5}),
        project.job(
            "own", tuned=True, after="tuned", overrides={f"behaviors.Seeker.{RATE}": 0.002}, require={"at_least": 9}
        ),
        project.job("never", after="own"),
    ]
    project.server.ok("start_campaign", name="night", sweep=sweep, jobs=jobs)
    ended = finish(project, "night")
    assert (ended["status"], list(reasons(ended).values())) == (
        "failed",
        [*["max_steps"] * 3, "goal_missed", "skipped"],
    )
    assert (rate_of(project, "tuned"), rate_of(project, "own")) == (0.001, 0.002)
    missed = project.status("own")
    assert (missed["status"], codes(missed)) == ("failed", {"goal_missed"}) and "9 was required" in missed["detail"]
    assert project.ask("export_model", run_id="own")["final_model"]


@pytest.mark.parametrize(
    ("job", "more", "code"),
    [
        ({"tuned": True}, {}, "campaign_invalid"),
        ({"require": {"metric": "Losses/Value Loss"}}, {}, "invalid_argument"),
        ({}, {"ship": {}}, "trainer_opaque"),
        ({"overrides": {"behaviors.Seeker.self_play.window": 5}}, {"ship": {"at_least": 0.5}}, "campaign_invalid"),
    ],
)
def test_what_cannot_work_is_refused_in_the_evening(project, job, more, code):
    assert project.server("start_campaign", name="night", jobs=[project.job("a", **job)], **more)["code"] == code


def test_a_better_model_is_shipped_although_the_driver_is_killed_and_a_worse_one_is_not(trained):
    short, server = {"behaviors.Seeker.max_steps": 500}, trained.server
    jobs = [trained.job("good", init_from="first", overrides=short)]
    assert server("start_campaign", name="night", jobs=jobs, ship={})["code"] == "destination_needed"
    brain = trained.root / "Assets/Brain.onnx"
    write_agent_prefab(trained.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(brain))
    early = trained.ask("export_model", run_id="first", last_n=-1)["checkpoints"][0]["steps"]
    server.ok("deploy_model", run_id="first", checkpoint=early)
    server.ok("start_campaign", name="night", jobs=jobs, ship={"episodes": 60})
    until(
        lambda: trained.processes("evaluation") or trained.ask("get_campaign", name="night")["status"] != "running", 600
    )
    trained.power_cut()
    server.ok("start_campaign", name="night")
    outcome = finish(trained, "night")["outcome"]
    assert (outcome["deployed"], outcome["run_id"], outcome["comparison"]["better"]) == (True, "good", True)
    shipped = brain.read_bytes()
    assert shipped == (trained.results / f"good/Seeker/Seeker-{outcome['step']}.onnx").read_bytes()
    until(lambda: not trained.processes("driver"))
    with editing(Campaign(trained.settings, "night")) as record:  # as if it died just after deploying
        record.ending = record.stages[-1].ending = record.stages[-1].outcome = None
    server.ok("start_campaign", name="night")
    assert finish(trained, "night")["outcome"]["archived"] == outcome["archived"] is not None
    until(lambda: not trained.processes("driver"))
    done = snapshot(Campaign(trained.settings, "night").folder)
    assert server.ok("start_campaign", name="night")["status"] == "completed"
    assert snapshot(Campaign(trained.settings, "night").folder) == done

    server.ok("start_campaign", name="worse", jobs=[trained.job("bad", overrides=short)], ship={"episodes": 60})
    ended = finish(trained, "worse")
    assert (ended["status"], ended["outcome"]["deployed"], brain.read_bytes()) == ("completed", False, shipped)
    assert "worse than" in ended["outcome"]["reason"]
    assert f"`restore --archive-id {outcome['archived']}`" in trained.command("campaign", "status", "night").stdout
    server.ok("restore_archived", archive_id=outcome["archived"])
    assert "since been replaced" in finish(trained, "night")["outcome"]["reason"]


@pytest.mark.slow
def test_a_campaign_that_is_cut_off_in_its_last_job_ends_on_its_time_limit(project):
    project.server.ok("start_campaign", name="night", jobs=[project.job("a", overrides=FOR_EVER)], max_minutes=0.05)
    ended = finish(project, "night")
    assert ended["status"] == "stopped" and "max_minutes" in ended["detail"]
