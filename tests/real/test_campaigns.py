from pathlib import Path

import yaml

from mlagents_mcp.host import processes
from mlagents_mcp.trainer.demo_project import CONFIG
from support.workspace import until


def test_a_chain_finishes_with_its_server_killed(real):
    server = real.serve()
    jobs = [
        real.job("walk", overrides={"behaviors.Seeker.max_steps": 1000}),
        real.job("run", init_from="walk", overrides={"behaviors.Seeker.max_steps": 500}),
    ]
    assert server.ok("start_campaign", name="chain", jobs=jobs)["status"] == "running"
    server.kill()
    ended = real.server.ok("get_campaign", name="chain", wait_timeout=600)
    assert [ended["status"], *(run["end_reason"] for run in ended["runs"])] == ["completed", "max_steps", "max_steps"]
    assert real.status("run")["parents"]["Seeker"]["run_id"] == "walk" and "Initializing from" in real.log("run")


def test_a_sweep_survives_a_killed_driver(real):
    job = real.job("", overrides={"behaviors.Seeker": {"max_steps": 7000, "summary_freq": 500}})
    (real.root / "config/seeker.yaml").write_text(CONFIG)
    space = {"hyperparameters.learning_rate": {"choices": [0.01, 1e-6, 0.00001]}}
    real.server.ok(
        "start_campaign",
        name="lr",
        sweep={"job": job, "space": space, "sampler": "grid", "stop_early": False},
        max_parallel=1,
    )
    until(lambda: real.ask("get_run_status", run_id="lr-t001").get("phase") == "training", 600)
    processes.kill(real.processes("driver"))
    assert real.server.ok("get_campaign", name="lr")["status"] == "failed"

    real.server.ok("start_campaign", name="lr")
    ended = real.server.ok("get_campaign", name="lr", wait_timeout=600)
    assert ended["status"] == "completed" and [real.status(run["run_id"])["attempts"] for run in ended["runs"]] == [
        1,
        1,
        1,
    ]
    assert not real.server.ok("restore_archived")["entries"]
    assert (ended["best"]["run_id"], ended["best"]["params"]) == ("lr-t000", {"hyperparameters.learning_rate": 0.01})
    best = Path(ended["best"]["config_path"]).read_text()
    assert (
        "# Too low learns slowly" in best
        and yaml.safe_load(best)["behaviors"]["Seeker"]["hyperparameters"]["learning_rate"] == 0.01
    )
