"""Kills at random moments. MLAGENTS_TEST_KILLS sets how many for each trainer, and MLAGENTS_TEST_SEED which.

Each operation is a generator: it sets the scene, yields the call that is to be disturbed, and then checks what
must have survived.
"""

import os
import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from mlagents_mcp.host import processes
from mlagents_mcp.trainer.weights import read_weights
from support.unity import write_agent_prefab, write_model
from support.workspace import ENDLESS, free_port, snapshot, until

OF_A_RUN = ("server", "supervisor", "trainer", "worker", "player")


class Scene:
    """`run` is an ended run with a checkpoint whenever an operation begins."""

    def __init__(self, project, rng):
        self.project, self.rng, self.ask = project, rng, project.ask
        self.run, self.brain = project.results / "run", project.root / "Assets/Brain.onnx"
        write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(self.brain))
        project.config(max_steps=ENDLESS, checkpoint_interval=500, summary_freq=200, keep_checkpoints=4)
        # Always the same port, so that one left stuck would refuse the next launch.
        self.job = project.job("run", base_port=free_port())
        self.names = (f"new-{number}" for number in range(10**6))
        self.retrain()

    def retrain(self):
        self.project.launch_endless(**self.job)
        assert self.ask("stop_training", run_id="run")["model_saved"]

    def step(self):
        return read_weights(Path(self.ask("export_model", run_id="run")["init_path"])).step

    def archived(self):
        return list((self.project.settings.store / "archive").glob("*/content"))

    def launch(self):
        yield "force_training", self.job | {"run_id": next(self.names), "init_from": "run"}

    def force(self):
        before = snapshot(self.run)
        yield "force_training", self.job
        assert before in [snapshot(folder) for folder in (self.run, *self.archived()) if folder.is_dir()]
        if not self.ask("export_model", run_id="run").get("final_model"):
            self.retrain()

    def stop(self):
        before = self.step()
        self.project.server.ok("resume_training", run_id="run", base_port=self.job["base_port"], wait_timeout=600)
        latest = until(lambda: (step := self.step_while_live()) > before and step)
        yield "stop_training", {"run_id": "run"}
        assert self.step() >= latest

    def step_while_live(self):
        return max((one["steps"] for one in self.project.status("run")["checkpoints"][:-1]), default=0)

    def resume(self):
        before = self.step()
        yield "resume_training", {"run_id": "run", "base_port": self.job["base_port"]}
        assert self.step() >= before and self.ask("export_model", run_id="run")["latest_model"]

    def campaign(self):
        first, second, name = next(self.names), next(self.names), next(self.names)
        short = self.job | {"overrides": {"behaviors.Seeker.max_steps": 1000}}
        jobs = [short | {"run_id": first}, short | {"run_id": second, "init_from": first}]
        yield "start_campaign", {"name": name, "jobs": jobs}
        if self.ask("get_campaign", name=name).get("code") == "campaign_not_found":
            return
        finished = [one for one in (first, second) if self.project.status(one).get("status") == "completed"]
        for _ in range(2):  # the first may find its driver alive, and about to learn that a run was lost
            self.project.server.ok("start_campaign", name=name)
            ended = self.ask("get_campaign", name=name, wait_timeout=600)
        assert ended["status"] == "completed", ended
        assert all(self.project.status(one)["attempts"] == 1 for one in finished)

    def deploy(self):
        write_model(self.brain, salt=self.rng.random())
        old, meta = self.brain.read_bytes(), Path(f"{self.brain}.meta").read_bytes()
        new = Path(self.ask("export_model", run_id="run")["latest_model"]).read_bytes()
        yield "deploy_model", {"run_id": "run", "checkpoint": "latest"}
        assert self.brain.read_bytes() in (old, new) and Path(f"{self.brain}.meta").read_bytes() == meta
        assert old in [path.read_bytes() for path in (self.brain, *self.archived()) if path.is_file()]
        write_model(self.brain)

    def prune(self):
        before, keep = self.step(), self.rng.choice(["final", "weights"])
        exported = self.ask("export_model", run_id="run")
        archived = set(self.archived())
        yield "prune_runs", {"run_ids": ["run"], "keep": keep, "dry_run": False}
        if keep == "final":
            after = self.ask("export_model", run_id="run")
            assert self.step() == before and all(after[key] == exported[key] for key in ("final_step", "best_step"))
            return
        # The models were to go, and a kill may leave some of them gone and the weights not yet parked.
        folders = [self.run, *set(self.archived()) - archived]
        kept = {weights.step for folder in folders for path in folder.rglob("*.pt") if (weights := read_weights(path))}
        assert {before, exported["best_step"] or before} <= kept
        self.retrain()

    def edit(self):
        path = self.project.root / "config/seeker.yaml"
        call = {"config_path": path.name, "updates": {"behaviors.Seeker.time_horizon": self.rng.randint(65, 999)}}
        lines = path.read_text().splitlines()
        yield "update_config", call
        changed = [new for old, new in zip(lines, path.read_text().splitlines(), strict=True) if old != new]
        assert changed in ([], [f"    time_horizon: {call['updates']['behaviors.Seeker.time_horizon']}"])


VICTIMS = {
    **dict.fromkeys(("launch", "force", "stop", "resume"), OF_A_RUN),
    **dict.fromkeys(("deploy", "prune", "edit"), ("server",)),
    "campaign": ("driver", "server", "driver", "supervisor"),
}


def find(project, server, victim):
    if victim == "server":
        return server.process
    if victim in ("supervisor", "driver"):
        return next(iter(project.processes(victim)), None)
    with suppress(psutil.Error):
        family = project.processes("trainer")
        if victim == "trainer":
            return next((one for one in family if one.parent() not in family), None)
        return next((one.parent() if victim == "worker" else one for one in project.players()), None)
    return None


def says_the_truth(project):
    for run in project.ask("list_runs", last_n=4)["runs"]:
        attempt = project.attempt(run["run_id"]) if run["config_path"] and run["phase"] != "queued" else None
        alive = attempt and any(one and one.find() for one in (attempt.supervisor, attempt.process))
        if attempt and (run["status"] == "running") != bool(alive):
            return False
        assert run["status"] != "completed" or run["current_step"] >= run["max_steps"]
    return True


def recover(project):
    """As a user would: look, stop what runs, and clean up."""
    until(lambda: says_the_truth(project), 90)

    def all_gone():
        for run in project.ask("list_runs", status_filter="running")["runs"]:
            project.ask("stop_training", run_id=run["run_id"], timeout=5)
        assert not project.ask("cleanup_processes")["failed"]
        return not project.processes()

    until(all_gone)


def disturb(scene, name, victim, seconds):
    """Gives how long the call took when there is no victim, and otherwise whether one was killed."""
    project, operation = scene.project, getattr(scene, name)()
    tool, arguments = next(operation)
    server = project.serve() if victim == "server" else project.server
    # So that the moments fall in the work, and not in a new server's imports.
    server(
        tool, **arguments | ({"dry_run": True} if name in ("deploy", "prune", "edit") else {"run_id": "", "name": ""})
    )
    began, call = time.monotonic(), server.begin(tool, **arguments)
    if victim is None:
        call.result(600)
        if name == "campaign":
            project.ask("get_campaign", name=arguments["name"], wait_timeout=600)
        outcome = time.monotonic() - began
    else:
        time.sleep(scene.rng.uniform(0, seconds))
        while not (process := find(project, server, victim)) and time.monotonic() < began + 2 * seconds:
            time.sleep(0.01)
        outcome = bool(process and processes.is_running(process) and not processes.kill([process]))
        if victim == "server":
            server.close()
        else:
            assert call.result(600).content
    if name != "campaign":  # which is continued instead
        recover(project)
    next(operation, None)
    recover(project)
    return outcome


def kill_at_random(project, usual):
    wanted = int(os.environ.get("MLAGENTS_TEST_KILLS", usual))
    rng = random.Random(os.environ.get("MLAGENTS_TEST_SEED", "1"))
    scene, seconds, kills = Scene(project, rng), {}, Counter()
    pairs = [(name, victim) for name, victims in VICTIMS.items() for victim in victims]
    for name, victim in (pair for _ in range(wanted) for pair in rng.sample(pairs, len(pairs))):
        seconds[name] = seconds.get(name) or disturb(scene, name, None, 0)
        print(f"{name}: {victim}")
        kills[victim] += disturb(scene, name, victim, seconds[name])
        if kills.total() == wanted:
            break
    print(f"{kills.total()} kills: {dict(kills)}")
    assert kills.total() == wanted
    scene.retrain()


@pytest.mark.exhaustive
def test_nothing_is_lost_to_kills_with_the_fake_trainer(project):
    kill_at_random(project, 24)


def test_nothing_is_lost_to_kills_with_the_real_trainer(real):
    kill_at_random(real, 6)
