"""From what a trainer and its game printed to the reply of diagnose_run."""

import json
import os
import sys
from pathlib import Path

import pytest

from mlagents_mcp.unity.editor_log import editor_logs
from support.samples import SAMPLES, needs_samples
from support.workspace import FAKE_TRAINER, until

TIMEOUT = "Traceback (most recent call last):\nmlagents_envs.exception.UnityTimeOutException: It took too long"
GAVE_UP = "Couldn't connect to trainer on port 5004\n"
NO_PLUGIN = 'IOException: Error loading native library "C:\\Spiele\\Würfel\\grpc_csharp_ext.x64.dll"\n' + GAVE_UP
# R61 is a build whose connection went to a proxy, which a launch now prevents.
REPORTS = [path for path in sorted((SAMPLES / "reports").glob("*.json")) if path.stem != "R61"]


def replay(project, case, **job):
    """Returns the findings of a run, or the refusal of its launch."""
    (project.root / "replay.json").write_text(json.dumps(case), encoding="utf-8")
    config = project.config()
    if case.get("config"):
        (project.root / "config" / config).write_text(case["config"], encoding="utf-8")
    trainer = f'"{sys.executable}" "{FAKE_TRAINER.with_name("replay_trainer.py")}"'
    server = project.serve(MLAGENTS_LEARN=trainer, **case.get("env", {}))
    reply = server("force_training", **project.job("run", config_path=config, **job), wait_timeout=120)
    if not (project.results / "run").exists():
        return [{**reply, "message": reply["error"]}]
    if case["exit"] is None:
        until(lambda: case["console"].strip().splitlines()[-1].strip() in project.log("run"))
    else:
        project.finish("run", server)
    return project.ask("diagnose_run", run_id="run")["findings"]


@needs_samples
@pytest.mark.slow
@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.stem)
def test_a_public_report_gets_its_cause_first(project, path):
    report = json.loads(path.read_text(encoding="utf-8"))
    texts = {key: "\n".join(report.get(key, [])) for key in ("console", "player_log")}
    first, *others = replay(project, report | texts)
    said = f"{first['message']} {first['fix']}".lower()
    assert first["code"] in report["codes"] and any(words in said for words in report["fix_mentions"]), first
    assert not [other for other in others if other["severity"] == "error"]


def test_a_proxy_is_not_blamed_for_a_build_since_its_player_is_told_to_go_around_it(project):
    env = {"https_proxy": "http://me:secret@proxy.invalid", "no_proxy": "", "no_grpc_proxy": ""}
    (finding,) = replay(project, {"console": TIMEOUT, "exit": 1, "player_log": GAVE_UP, "env": env})
    assert finding["code"] == "never_connected" and "proxy" not in str(finding) and "secret" not in str(finding)


def test_the_trainer_is_told_to_go_around_a_proxy(project):
    project.launch_endless("run", project.serve(https_proxy="http://proxy.invalid", no_proxy="work.invalid"))
    seen = {
        name.lower(): value
        for name, value in project.attempt("run").process.find().environ().items()
        if "work." in value
    }
    assert seen["no_proxy"] == "work.invalid,localhost,127.0.0.1"


def test_the_reason_is_found_at_the_start_of_a_long_log(project):
    log = NO_PLUGIN + "".join(f"Tick number {number}\n" for number in range(30_000))
    (finding,) = replay(project, {"console": TIMEOUT, "exit": 1, "player_log": log})
    assert "ASCII" in finding["message"]


@pytest.mark.xdist_group("editor")
@pytest.mark.parametrize("fresh", [True, False])
def test_the_editors_log_counts_only_if_it_was_written_since_the_launch(project, tmp_path, monkeypatch, fresh):
    home = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(tmp_path / "home"))
    for name, value in home.items():
        monkeypatch.setenv(name, value)
    log = editor_logs(project.root)[-1]
    assert log.is_relative_to(Path(home["HOME"]))
    log.parent.mkdir(parents=True)
    log.write_text(NO_PLUGIN, encoding="utf-8")
    os.utime(log, (1, 1))
    case = {"console": TIMEOUT, "exit": 1, "env": home, "files": {str(log): NO_PLUGIN} if fresh else {}}
    (finding,) = replay(project, case, env_path=None)
    assert finding["code"] == "never_connected" and ("ASCII" if fresh else "Play") in finding["message"]


def test_the_word_none_is_not_taken_for_a_missing_file(project):
    config = "behaviors:\n  Seeker:\n    trainer_type: ppo\n    init_path: None\n"
    (refusal,) = replay(project, {"console": "", "exit": 1, "config": config})
    assert refusal["code"] == "init_invalid" and "null" in refusal["fix"]


@needs_samples
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("R84", "trainer_broken", "uninstall tensorflow"),
        ("R89", "never_connected", "xattr -cr"),
        ("R90", "config_invalid", "Upgrade the trainer"),
        ("R92", "script_exception", "Space Size"),
        ("R93", "agent_misconfigured", "Detectable Tags"),
    ],
)
def test_a_report_that_was_once_misread_gets_its_cause_first(project, name, code, said):
    report = json.loads((SAMPLES / f"more-reports/{name}.json").read_text(encoding="utf-8"))
    first, *others = replay(
        project, report | {key: "\n".join(report.get(key, [])) for key in ("console", "player_log")}
    )
    assert first["code"] == code and said in first["fix"], first
    assert not [other for other in others if other["severity"] == "error"]
