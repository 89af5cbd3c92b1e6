"""Replies stay small and cheap however large a run is, and input past a limit is refused under a memory cap."""

import json
import subprocess
import sys

import psutil
import pytest

from mlagents_mcp.metrics.series import REWARD
from mlagents_mcp.tools.shortening import DEFAULT_CHARS, as_text
from support.runs import write_run
from support.workspace import codes

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and memory limits")


def test_default_replies_are_short_say_so_and_give_everything_when_asked(project):
    custom = {f"Game/A statistic with a long name, number {n}": [n] * 3000 for n in range(200)}
    run = write_run(project.results / "run", [n / 3000 for n in range(3000)], extra=custom)
    (run / "run_logs/Player-0.log").write_text("".join(f"Line{n}Exception: {'x' * 5000}\n" for n in range(300)))
    for tool, arguments in (
        ("get_run_status", {}),
        ("get_metrics", {}),
        ("get_metrics", {"metric_keys": list(custom)[:20]}),
        ("get_training_logs", {"source": "player"}),
        ("diagnose_run", {}),
        ("export_model", {}),
        ("wait_for_completion", {}),
    ):
        assert len(as_text(project.ask(tool, run_id="run", **arguments))) < DEFAULT_CHARS, tool
    assert "last_n_lines=-1" in project.ask("get_training_logs", run_id="run", source="player")["shortened"]
    lines = project.ask("get_training_logs", run_id="run", source="player", last_n_lines=-1)["log_lines"]
    assert len(lines) == 300 and max(map(len, lines)) < 2100
    assert len(project.ask("get_metrics", run_id="run", last_n=-1)["metrics"][REWARD]) == 3000
    thinned = project.ask("get_metrics", run_id="run", max_points=50)["metrics"][REWARD]
    assert len(thinned) <= 50 and (thinned[0]["step"], thinned[-1]["step"]) == (1000, 3_000_000)


def test_a_comparison_of_many_runs_keeps_every_entry(project):
    names = [write_run(project.results / f"run-{n}", [n] * 30).name for n in range(25)]
    reply = project.ask("compare_runs", run_ids=names, metric_key=REWARD)
    assert list(reply["comparison"]) == names and len(as_text(reply)) < DEFAULT_CHARS


def test_log_text_comes_without_control_characters(project):
    run = write_run(project.results / "run")
    (run / "run_logs/Player-0.log").write_bytes(b"\xef\xbb\xbf\x1b[31mred\x1b[0m\r\nbad \xff\x00 bytes\r\n")
    assert project.log("run", source="player") == "red\nbad \ufffd bytes"


@linux
def test_a_status_call_reads_only_the_end_of_a_player_log_of_5_gb(project):
    run = write_run(project.results / "run")
    project.status("run")
    with (run / "run_logs/Player-0.log").open("wb") as log:
        log.seek(5 * 10**9)
        log.write(b"\nNullReferenceException: Object reference not set\n")
    before = psutil.Process().io_counters().read_chars
    assert codes(project.status("run")) == {"script_exception"}
    assert psutil.Process().io_counters().read_chars - before < 5 * 2**20


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@linux
@pytest.mark.parametrize("command", [["config", "show"], ["campaign", "start"]], ids=" ".join)
@pytest.mark.parametrize("text", [BOMB, "a: " + "[" * 50_000, None], ids=["aliases", "nesting", "size"])
def test_a_file_past_a_limit_is_refused_under_a_memory_cap(project, command, text):
    path = project.root / "large.yaml"
    with path.open("w") as file:
        file.write(text) if text else file.truncate(4 * 10**9)
    capped = ["sh", "-c", 'ulimit -d 400000; exec "$@"', "sh", sys.executable, "-m", "mlagents_mcp"]
    done = subprocess.run([*capped, *command, path, "--json"], env=project.env, capture_output=True, timeout=120)
    assert json.loads(done.stdout)["code"] == "limit_exceeded" and not done.stderr


def test_a_campaign_past_the_limit_is_refused_before_any_job_is_looked_at(project):
    reply = project.server("start_campaign", name="many", jobs=[{"config_path": "absent.yaml"}] * 1001)
    assert reply["code"] == "invalid_argument" and "at most 1000" in reply["error"]
