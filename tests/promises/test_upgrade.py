"""Work that an earlier release began goes on under this one. `old` is that release, and `project` calls this one."""

import json
from pathlib import Path

import pytest
import yaml

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.host import processes
from support.campaigns import finish, reasons
from support.releases import COMMITS, Installation, export_package
from support.unity import write_agent_prefab, write_model
from support.workspace import FOR_EVER, codes, until

pytestmark = pytest.mark.exhaustive

RATE = "hyperparameters.learning_rate"


@pytest.fixture(scope="session", params=COMMITS)
def old_package(request, tmp_path_factory):
    return export_package(COMMITS[request.param], tmp_path_factory.mktemp("release"))


@pytest.fixture
def old(old_package, tmp_path):
    return Installation(tmp_path / "installed", old_package)


def start_chain(old, project):
    """Returns with `a` complete, `b` held at step 1,500 and `c` queued."""
    jobs = [project.job("a"), project.job("b", init_from="a"), project.job("c", init_from="b")]
    project.hold("b", 1500)
    old.call(project, "start_campaign", name="chain", jobs=jobs)
    project.reach("b", 1500)


def start_sweep(old, project):
    """Returns with the first trial complete, the second held at step 1,500 and the third not yet chosen."""
    space = {RATE: {"choices": [0.0003, 0.003, 0.001]}}
    job = project.job("", overrides={f"behaviors.Seeker.{RATE}": 1e-5})
    sweep = {"job": job, "space": space, "sampler": "grid", "stop_early": False}
    project.hold("lr-t001", 1500)
    old.call(project, "start_campaign", name="lr", sweep=sweep, max_parallel=1)
    project.reach("lr-t001", 1500)


def baseline(project):
    """Release 1.0.0 trained none."""
    return [run_id for run_id in project.settings.run_ids() if run_id == "lr-baseline"]


def attempts(project, campaign):
    return {run_id: project.status(run_id).get("attempts", 0) for run_id in reasons(campaign)}


def assert_chain_is_complete(project, attempts_of_b):
    ended = finish(project, "chain")
    assert (ended["status"], reasons(ended)) == ("completed", dict.fromkeys("abc", "max_steps")), ended
    assert attempts(project, ended) == {"a": 1, "b": attempts_of_b, "c": 1}
    parent = project.status("c")["parents"]["Seeker"]
    assert (parent["run_id"], parent["step"]) == ("b", 2000) and not project.ask("restore_archived")["entries"]


def assert_sweep_is_complete(project, attempts_of_second):
    ended = finish(project, "lr")
    assert (ended["status"], set(reasons(ended).values())) == ("completed", {"max_steps"}), ended
    trials = {"lr-t000": 1, "lr-t001": attempts_of_second, "lr-t002": 1}
    assert attempts(project, ended) == dict.fromkeys(baseline(project), 1) | trials
    assert (ended["best"]["run_id"], ended["best"]["params"]) == ("lr-t001", {RATE: 0.003})
    best = yaml.safe_load(Path(ended["best"]["config_path"]).read_text())
    assert best["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"] == 0.003


def watch_stop_and_resume(project, launched):
    server = project.server
    project.reach("run", 500)
    seen = server.ok("get_run_status", run_id="run")
    assert (seen["status"], seen["phase"], seen["pid"]) == ("running", "training", launched["pid"])
    project.reach("run", seen["current_step"] + 500)
    assert "Connected new brain" in project.log("run") and server.ok("cleanup_processes")["total_found"] == 0

    stopped = server.ok("stop_training", run_id="run")
    assert (stopped["end_reason"], stopped["return_code"], stopped["model_saved"]) == ("requested", 0, True)
    assert Path(stopped["models"][0]).exists() and not project.processes("trainer")

    resumed = server.ok("resume_training", run_id="run", extra_steps=500, wait_timeout=600)
    assert (resumed["resumed_from"], resumed["seed"]) == ({"Seeker": stopped["final_step"]}, launched["seed"])
    assert project.finish("run")["end_reason"] == "max_steps" and project.status("run")["attempts"] == 2
    assert project.ask("export_model", run_id="run")["final_step"] >= stopped["final_step"] + 500


def test_a_live_run_is_watched_stopped_and_resumed(old, real):
    launched = old.call(real, "force_training", **real.job("run", overrides=FOR_EVER), wait_timeout=500)
    watch_stop_and_resume(real, launched)


def test_a_supervisor_whose_files_are_replaced_still_saves_its_run(old, project):
    launched = old.call(project, "force_training", **project.job("run", overrides=FOR_EVER))
    old.upgrade()
    watch_stop_and_resume(project, launched)


def test_a_live_chain_is_watched_stopped_and_continued(old, project):
    start_chain(old, project)
    seen = project.server.ok("get_campaign", name="chain")
    assert seen["status"] == "running" and reasons(seen) == {"a": "max_steps", "b": None, "c": None}
    assert [project.status(name)["phase"] for name in "bc"] == ["training", "queued"]
    stopped = project.server.ok("stop_campaign", name="chain")
    assert (stopped["status"], reasons(stopped)) == ("stopped", {"a": "max_steps", "b": "requested", "c": "requested"})
    assert project.ask("export_model", run_id="b")["final_step"] == 1500
    project.release("b")
    project.server.ok("start_campaign", name="chain")
    assert_chain_is_complete(project, attempts_of_b=2)


def test_a_live_sweep_is_watched_stopped_and_continued(old, project):
    start_sweep(old, project)
    seen = project.server.ok("get_campaign", name="lr")
    assert (seen["status"], seen["best"]["run_id"], seen["planned_runs"]) == (
        "running",
        "lr-t000",
        3 + len(baseline(project)),
    )
    stopped = project.server.ok("stop_campaign", name="lr")
    completed = dict.fromkeys([*baseline(project), "lr-t000"], "max_steps")
    assert (stopped["status"], reasons(stopped)) == ("stopped", completed | {"lr-t001": "requested"})
    assert project.ask("export_model", run_id="lr-t001")["final_step"] == 1500
    project.release("lr-t001")
    project.server.ok("start_campaign", name="lr")
    assert_sweep_is_complete(project, attempts_of_second=2)


def test_a_chain_that_the_old_release_stopped_continues_its_live_job_and_its_queued_one(old, project):
    start_chain(old, project)
    assert old.call(project, "stop_campaign", name="chain")["status"] == "stopped"
    project.release("b")
    project.server.ok("start_campaign", name="chain")
    assert_chain_is_complete(project, attempts_of_b=2)
    assert "Resuming training from step 1500" in project.log("b")


def test_jobs_that_the_user_stopped_under_the_old_release_are_not_run_again(old, project):
    jobs = [project.job(name) for name in ("live", "queued", "cut", "last")]
    for name in ("live", "cut"):
        project.hold(name, 1500)
    old.call(project, "start_campaign", name="queue", jobs=jobs, max_parallel=1)
    project.reach("live", 1500)
    for name in ("queued", "live"):
        old.call(project, "stop_training", run_id=name)
    project.reach("cut", 1500)
    old.call(project, "stop_campaign", name="queue")
    for name in ("live", "cut"):
        project.release(name)

    project.server.ok("start_campaign", name="queue")
    ended = finish(project, "queue")
    assert reasons(ended) == {"live": "requested", "queued": "requested", "cut": "max_steps", "last": "max_steps"}
    assert attempts(project, ended) == {"live": 1, "queued": 0, "cut": 2, "last": 1}


@pytest.mark.parametrize(
    ("start", "held", "following", "assert_complete"),
    [
        pytest.param(start_chain, "b", "c", assert_chain_is_complete, id="chain"),
        pytest.param(start_sweep, "lr-t001", "lr-t002", assert_sweep_is_complete, id="sweep"),
    ],
)
def test_an_old_driver_completes_its_campaign_with_new_supervisors(
    old, project, start, held, following, assert_complete
):
    start(old, project)
    driver = project.processes("driver")[0]
    project.hold(following, 500)
    old.upgrade()
    project.release(held)
    project.reach(following, 500)
    assert processes.is_running(driver)
    project.release(following)
    assert_complete(project, 1)
    until(lambda: not project.processes())


@pytest.mark.parametrize("old_package", ["1.1.0"], indirect=True)
def test_what_a_shipping_campaign_stored_opens_whole(old, trained):
    write_agent_prefab(
        trained.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(trained.root / "Assets/Brain.onnx")
    )
    early = trained.ask("export_model", run_id="first", last_n=-1)["checkpoints"][0]["steps"]
    old.call(trained, "deploy_model", run_id="first", checkpoint=early)
    job = trained.job("more", init_from="first", overrides={"behaviors.Seeker.max_steps": 500})
    old.call(trained, "start_campaign", name="night", jobs=[job], ship={"episodes": 50})
    then = old.call(trained, "get_campaign", name="night", wait_timeout=500)["outcome"]
    evaluations = old.call(trained, "export_model", run_id="more")["evaluations"]

    now = trained.ask("get_campaign", name="night")["outcome"]
    assert now["deployed"] and then.pop("comparison").items() <= now.pop("comparison").items() and now == then
    assert trained.ask("export_model", run_id="more")["evaluations"] == evaluations != []
    page = Path(trained.ask("write_report", name="night")["path"]).read_text(encoding="utf-8")
    assert "The model that the game had" in page
    assert "not_better" in codes(trained.ask("deploy_model", run_id="first", checkpoint=early, dry_run=True))


@pytest.mark.parametrize("old_package", ["1.1.0"], indirect=True)
@pytest.mark.parametrize(("held", "stage"), [("speed1", "measuring"), ("baseline", "tuning"), ("main", "training")])
def test_a_night_of_auto_is_followed_and_then_goes_on_under_a_new_driver(old, project, held, stage):
    config = project.config(hyperparameters={"buffer_size": 1024})
    project.hold(f"night-{held}", 3000)  # a sweep may drop any trial by chance, but never its baseline
    old.call(
        project,
        "start_campaign",
        name="night",
        auto={"env_path": project.build(), "config_path": config},
        max_minutes=600,
    )
    ledger = Campaign(project.settings, "night").record_file
    if stage != "measuring":  # given speeds make the plan the same on every machine
        old.call(project, "stop_campaign", name="night")
        rates = {1: 15, 2: 1} if stage == "tuning" else {1: 1, 2: 0.1}
        speeds = {
            n: {"steps_per_second": rate, "overhead_seconds": 10, "episode_steps": 1} for n, rate in rates.items()
        }
        trials = [{"run_id": f"s{n}", "num_envs": n, "torch_device": None, "speed": speeds[n]} for n in rates]
        given = {"speed_trials": trials, "results": {f"s{n}": {"end_reason": "time_limit"} for n in rates}}
        ledger.write_text(json.dumps(json.loads(ledger.read_text()) | given))
        old.call(project, "start_campaign", name="night")
    project.reach(f"night-{held}", 1000)
    then = old.call(project, "get_campaign", name="night", limit=-1)
    now = project.ask("get_campaign", name="night", limit=-1)
    assert (now["status"], now["stage"], now["plan"]) == ("running", stage, then["plan"])
    assert reasons(now).keys() >= reasons(then).keys() and json.loads(ledger.read_text())["format"] == 1

    project.power_cut()
    project.release(f"night-{held}")
    project.server.ok("start_campaign", name="night")
    project.reach(f"night-{held}", 3500)
    stopped = project.server.ok("stop_campaign", name="night")
    assert stopped["plan"][: len(then["plan"])] == then["plan"] and reasons(stopped).keys() >= reasons(then).keys()
    assert project.status(f"night-{held}")["attempts"] == (1 if stage == "measuring" else 2)


@pytest.mark.slurm
def test_a_slurm_job_that_is_pending_at_the_upgrade_runs_to_its_end(old, project, cluster):
    blocker = cluster.occupy()
    launched = old.call(project, "force_training", **project.job("run"), executor="slurm", wait=False)
    old.upgrade()
    seen = project.status("run")
    assert (seen["phase"], seen["slurm_job"]) == ("queued", launched["slurm_job"])
    cluster.cancel(blocker)
    ended = project.finish("run")
    assert (ended["status"], ended["end_reason"], project.status("run")["attempts"]) == ("completed", "max_steps", 1)
    assert project.ask("export_model", run_id="run")["final_step"] == 2000
