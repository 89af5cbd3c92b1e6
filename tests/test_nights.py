"""A few nights with a mishap. `benchmarks/nights.py` runs a hundred, and also holds them to their time."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mlagents_mcp.host import processes
from support.campaigns import finish
from support.nights import Mishap, run_night
from support.workspace import until


@pytest.mark.slow
def test_a_driver_and_its_watchdog_replace_each_other_and_a_lost_run_is_resumed(project, inbox):
    inbox.answering.set()
    project.env |= inbox.env
    project.hold("a", 1500)
    project.server.ok("start_campaign", name="night", jobs=[project.job("a"), project.job("b", after="a")])
    project.reach("a", 1500)
    for role in ("watchdog", "driver", "supervisor"):
        killed = set(project.processes(role))
        processes.kill(killed)
        assert project.ask("get_campaign", name="night")["status"] == "running"
        until(lambda role=role, killed=killed: set(project.processes(role)) - killed)
    processes.kill(project.processes("supervisor") + project.processes("trainer"))
    until(lambda: project.attempt_number("a") == 2)
    project.release("a")
    assert finish(project, "night")["status"] == "completed"
    until(lambda: not project.processes())
    assert [notice["title"] for notice in inbox.got] == ["Campaign night completed"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals that freeze a process")
def test_a_mishap_does_not_cost_the_night(tmp_path, trainer_prefix, shared_folder, inbox):
    inbox.answering.set()
    mishaps = [
        Mishap("measuring", "trainer", "kill"),
        Mishap("training", "driver", "freeze"),
        Mishap("reporting", "driver", "kill"),
        Mishap("shipping", "evaluation", "crash"),
    ]

    def faults_of(number):
        return run_night(tmp_path / f"night{number}", trainer_prefix, shared_folder / "cache", inbox, mishaps[number])[
            0
        ]

    with ThreadPoolExecutor(len(mishaps)) as pool:
        assert list(pool.map(faults_of, range(len(mishaps)))) == [[]] * len(mishaps)
