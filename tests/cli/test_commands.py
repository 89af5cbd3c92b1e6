import csv
import io
import json
import signal
import subprocess
import sys

import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.cli.app import run
from mlagents_mcp.cli.document_commands import read_campaign
from mlagents_mcp.tools.calling import parse_arguments
from mlagents_mcp.tools.catalog import TOOLS
from support.runs import write_run
from support.unity import write_agent_prefab, write_model


@pytest.fixture
def shell(project, monkeypatch, capsys):
    """Runs a command in this process, and gives its exit code and output."""
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.root)

    def command(*words):
        code = run([str(word) for word in words])
        return code, "".join(capsys.readouterr())

    return command


def test_a_run_from_launch_to_the_game(project, shell):
    write_agent_prefab(
        project.root / "Assets/A.prefab", "Seeker", model_guid=write_model(project.root / "Assets/B.onnx")
    )
    config, build = project.config(), project.build()
    for words, said in (
        (["doctor", config, "--env-path", build], "wrapper"),
        (["config", "set", config, "--set", "behaviors.Seeker.max_steps=3e3"], "+    max_steps: 3000"),
        (["config", "show", config], "max_steps: 3000"),
        (["train", config, "[a]", "--env-path", build, "--set", "behaviors.Seeker.time_horizon=9"], "[a]"),
        (["wait", "[a]"], "completed"),
        (["train", config, "007", "--env-path", build, "--init-from", "[a]", "--stop-when", "{broken: yes}"], "007"),
        (["watch", "007"], "3,000/3,000"),
        (["resume", "007", "--extra-steps", "100000000"], "resumed from"),
        (["telemetry", "007"], "memory"),
        (["stop", "007"], "model saved"),
        (["runs"], "requested"),
        (["status", "[a]"], "Seeker-3000.onnx"),
        (["diagnose", "007"], "judged on"),
        (["logs", "[a]", "--contains", "step: 500"], "Step: 500"),
        (["metrics", "[a]"], "Cumulative Reward"),
        (["compare", "[a]", "007"], "time_horizon"),
        (["plot", "[a]", "007", "-o", "curves.png"], "curves.png"),
        (["export", "[a]"], "checkpoint.pt"),
        (["deploy", "[a]"], "B.onnx"),
        (["agents"], "match"),
        (["restore"], "Assets/B.onnx"),
        (["prune", "[a]"], "Nothing was deleted"),
        (["prune", "[a]", "--yes"], "Seeker-1000.pt"),
        (["cleanup"], "total found"),
        (["tensorboard", "status"], "running"),
        (["call", "check_step", '{"run_id": "[a]", "target_step": 5}'], '"reached": true'),
    ):
        code, output = shell(*words)
        assert code == 0 and said in output, (words, output)
    assert (project.root / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_json_is_the_tools_own_reply_and_exit_codes_tell_the_outcome(project, shell):
    write_run(project.results / "early", max_steps=9000)
    assert json.loads(shell("status", "early", "--json")[1]) == project.status("early")
    project.launch_endless("live")
    codes = {
        ("wait", "early"): 1,
        ("status", "absent"): 1,
        ("metrics", "absent"): 1,
        ("status",): 2,
        ("status", "early", "--colour"): 2,
        ("train", "a.yaml", "b", "--overrides", "{"): 2,
        ("wait", "live", "--timeout", "0"): 3,
    }
    assert {words: shell(*words)[0] for words in codes} == codes


def test_csv_has_whole_curves_and_keeps_formulas_as_text(project, shell):
    write_run(project.results / "=run", [-0.5] * 40, behavior="@Agent", extra={'+cmd("x"),y': [1] * 40})
    rows = list(csv.DictReader(io.StringIO(shell("metrics", "=run", "--csv")[1])))
    assert len(rows) == 120 and {(row["run_id"], row["behavior"]) for row in rows} == {("'=run", "'@Agent")}
    assert {row["metric"]: row["value"] for row in rows} == {
        '\'+cmd("x"),y': "1.0",
        "Environment/Cumulative Reward": "-0.5",
        "Environment/Episode Length": "20.0",
    }


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_on_watch_leaves_the_run_going(project):
    project.launch_endless("run")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    watch = project.spawn(sys.executable, "-m", "mlagents_mcp", "watch", **pipes)
    assert "training" in watch.stdout.readline()
    watch.send_signal(signal.SIGINT)
    assert watch.wait(60) == 130 and "Training goes on" in watch.stderr.read()
    assert project.status("run")["status"] == "running"


def test_help_loads_no_tool():
    code = (
        "import sys; from mlagents_mcp.cli.app import run; run(['--help']); print({'mcp', 'pydantic'} & {*sys.modules})"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8").stdout
    assert "install-trainer" in printed and printed.split()[-1] == "set()"


def test_a_campaign_runs_from_a_file(project, shell):
    job = f"config_path: {project.config()}, env_path: {project.build()}"
    (project.root / "night.yaml").write_text(f"jobs:\n- {{run_id: 007, {job}}}\n- {{run_id: no, after: 007, {job}}}\n")
    assert "nothing was started" in shell("campaign", "start", "night.yaml", "--dry-run")[1]
    assert shell("campaign", "start", "night.yaml")[0] == 0
    code, output = shell("campaign", "status", "night", "--wait-timeout", 600, "--json")
    assert (code, [run["run_id"] for run in json.loads(output)["runs"]]) == (0, ["007", "no"])


def test_a_campaign_file_means_what_was_typed(tmp_path):
    path = tmp_path / "tune.yaml"
    text = (
        "\ufeffslurm: {time: 1:30:00, gpus: 1}\r\nsweep:\r\n  job: {config_path: a.yaml, no_graphics: yes}\r\n"
        "  space:\r\n    a: {low: 1e-5, high: 1e-3, log: true}\r\n    b: {choices: [1e-3, 64]}\r\n"
    )
    path.write_bytes(text.encode())
    request = parse_arguments(TOOLS["start_campaign"], read_campaign(path))
    assert (request.name, request.slurm.time, request.sweep.job.no_graphics) == ("tune", "1:30:00", True)
    assert (request.sweep.space["a"].low, request.sweep.space["b"].choices) == (1e-5, [0.001, 64])
    path.write_text("jobs:\n  - run_id: a\n    run_id: b\n")
    with pytest.raises(Failure, match="twice, the second at line 3"):
        read_campaign(path)


def test_advice_names_commands_and_the_keys_of_the_level_that_is_wrong(project, shell):
    write_run(project.results / "run", checkpoints=[1000, 2000, 3000])
    assert "Repeat with --yes" in shell("prune", "run")[1] and "`runs` shows the runs" in shell("status", "x")[1]
    (project.root / "s.yaml").write_text("sweep:\n  job: {config_path: a.yaml}\n  space: {beta: {min: 1, max: 2}}\n")
    assert "space takes: low, high, log, choices" in shell("campaign", "start", "s.yaml")[1]
