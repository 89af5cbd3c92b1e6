"""How the cost grows with many behaviors, runs, checkpoints and jobs."""

import json
import shutil
import time
from collections.abc import Iterator
from statistics import median

import yaml
from measuring import Row, call_seconds, ms, scratch_project

from mlagents_mcp.host import processes
from support.runs import PEAKED, write_run
from support.workspace import FOR_EVER, Workspace, until

_REPEATS = 9
_WATCHED_SECONDS = 70  # longer than the time between two of the supervisor's looks at 3,000 checkpoints


def _share_of_a_core(project: Workspace, role: str) -> float:
    (process,) = (one for one in project.processes(role) if "python" in processes.command_line(one)[0])
    time.sleep(10)  # past its start
    before = processes.cpu_seconds(process)
    time.sleep(_WATCHED_SECONDS)
    return (processes.cpu_seconds(process) - before) / _WATCHED_SECONDS


def _behaviors() -> Row:
    with scratch_project() as project:
        for count in (5, 50):
            status, behaviors = {}, {}
            for name in map("Agent{}".format, range(count)):
                run = write_run(project.results / str(count), PEAKED, behavior=name, checkpoints=[2000, 6000, 14000])
                status |= json.loads((run / "run_logs/training_status.json").read_text())
                behaviors |= yaml.safe_load((run / "configuration.yaml").read_text())["behaviors"]
            (run / "run_logs/training_status.json").write_text(json.dumps(status))
            (run / "configuration.yaml").write_text(yaml.safe_dump({"behaviors": behaviors}))
        pairs = [
            [call_seconds(project.server, "get_run_status", run_id=name) for name in ("5", "50")]
            for _ in range(_REPEATS)
        ]
        few, many = map(median, zip(*pairs, strict=True))
        return Row(
            "Status of 50 behaviors",
            f"{many / few:.1f} times that of 5 ({ms(many)}, {ms(few)})",
            "15 times",
            many <= 15 * few,
        )


def _pruning() -> Row:
    with scratch_project() as project:
        write_run(project.results / "0", PEAKED, checkpoints=[2000, 6000, 11000, 14000])
        names = list(map(str, range(1000)))
        for name in names[1:]:
            shutil.copytree(project.results / "0", project.results / name)
        server = project.server
        pairs = [
            (call_seconds(server, "prune_runs", run_ids=names), call_seconds(server, "list_runs", last_n=-1))
            for _ in range(3)
        ]
        pruning, listing = map(median, zip(*pairs, strict=True))
        measured = f"{pruning / listing:.1f} times a full listing ({ms(pruning)}, {ms(listing)})"
        return Row("A prune's dry run of 1,000 runs", measured, "5 times", pruning <= 5 * listing)


def _checkpoints() -> Row:
    with scratch_project() as project:
        write_run(
            project.results / "run", [step / 3000 for step in range(3000)], checkpoints=range(1000, 3_000_001, 1000)
        )
        job = project.job("run", config_path=project.config(keep_checkpoints=9999, checkpoint_interval=10000))
        project.server.ok("resume_training", **job, overrides=FOR_EVER)
        share = _share_of_a_core(project, "supervisor")
        return Row("The supervisor, with 3,000 checkpoints", f"{share:.1%} of a core", "2%", share < 0.02)


def _jobs() -> Row:
    with scratch_project() as project:
        jobs = [project.job(f"job-{number}", overrides=FOR_EVER) for number in range(1000)]
        project.server.ok("start_campaign", name="many", jobs=jobs, max_parallel=1)
        until(lambda: project.status("job-0")["phase"] == "training")
        share = _share_of_a_core(project, "driver")
        return Row("A campaign's driver, with 1,000 jobs", f"{share:.1%} of a core", "2%", share < 0.02)


def measure() -> Iterator[Row]:
    for row in (_behaviors, _pruning, _checkpoints, _jobs):
        yield row()
