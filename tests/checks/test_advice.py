"""A fix never asks for what the run's config or facts rule out."""

import pytest

from mlagents_mcp.checks.console import check_console
from mlagents_mcp.checks.facts import BehaviorFacts, GameFacts, RunFacts
from mlagents_mcp.checks.player_logs import cause_before_symptom, check_player_logs
from mlagents_mcp.host import executables
from mlagents_mcp.metrics.series import EMPTY
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.config.settings import behavior_settings
from mlagents_mcp.trainer.console import Console

TRACEBACK = "Traceback (most recent call last):"
CONNECTED = ["[INFO] Connected new brain: Seeker?team=0", "[INFO] Hyperparameters for behavior name Seeker:"]


def found(lines, config=None, failed=True, **game):
    config = config or {"behaviors": {"Seeker": {}}}
    behavior = BehaviorFacts("Seeker", EMPTY, behavior_settings(config, "Seeker"))
    console = Console().feed(lines)
    return check_console(
        RunFacts(console, [behavior], failed=failed, return_code=1, config=config, settings=GameSettings(**game))
    )


@pytest.mark.parametrize(
    ("error", "advice", "helps", "is_so"),
    [
        ("Expected all tensors to be on the same device", "threaded", ({"threaded": True}, {}), ({}, {})),
        ("CUDA error: unknown", "'cpu'", ({}, {}), ({}, {"torch_device": "cpu"})),
        ("NaN action detected", "normalize", ({}, {}), ({"network_settings": {"normalize": True}}, {})),
        ("not enough memory", "num_envs", ({}, {"num_envs": 4}), ({}, {})),
    ],
)
def test_a_setting_is_advised_only_where_it_is_not_set(error, advice, helps, is_so):
    fixes = [
        found([TRACEBACK, f"RuntimeError: {error}"], {"behaviors": {"Seeker": settings}}, **game)[0].fix
        for settings, game in (helps, is_so)
    ]
    assert [advice in fix for fix in fixes] == [True, False]


def test_a_misspelt_section_is_the_cause_when_its_self_play_is_missed():
    config = {"default_settings": {"max_steps": 9}, "behaviors": {"Seekr": {"self_play": {}}}}
    (finding,) = found([*CONNECTED, "[WARNING] Your environment contains multiple teams, but"], config, failed=False)
    assert finding.code == "behavior_mismatch" and "Seekr" in finding.evidence


@pytest.mark.parametrize(("version", "is_named"), [("0.24.0", True), ("1.2.0.dev0", True), ("1.1.0", False)])
def test_an_unknown_failure_begins_with_its_error_and_names_an_untested_trainer(version, is_named):
    (finding,) = found([f"  ml-agents: {version},", TRACEBACK, "OddError: the moon is full"])
    assert "OddError: the moon is full" in finding.message and "not known" in finding.message
    assert (version in finding.message and "install_trainer" in finding.fix) == is_named


def test_any_death_during_import_is_a_broken_trainer():
    frames = ['  File "mlagents-learn", line 5, in <module>', "    from mlagents.trainers.learn import main"]
    assert found([TRACEBACK, *frames, "SyntaxError: invalid syntax"])[0].code == "trainer_broken"


@pytest.mark.parametrize(("caller", "code"), [("SendInfoToBrain", "script_exception"), ("AgentStep", "no_decisions")])
def test_only_an_exception_on_the_way_to_a_decision_explains_that_none_came(caller, code):
    silence = found(["[INFO] Connected to Unity environment", TRACEBACK, "UnityTimeOutException: took too long"])
    log = [
        "NullReferenceException: no object",
        "  at Own.Look () [0x0]",
        f"  at Unity.MLAgents.Agent.{caller} () [0x0]",
    ]
    first = cause_before_symptom([*silence, *check_player_logs([log], whole=True)])[0]
    assert (first.code, first.severity) == (code, "error")


def test_a_missing_runtime_is_found_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(executables, "SYSTEM", "Windows")
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    (tmp_path / "UnityPlayer.dll").touch()
    assert "Visual C++" in executables.why_refused(tmp_path / "Game.exe")[1]
    (tmp_path / "vcruntime140.dll").touch()
    assert executables.why_refused(tmp_path / "Game.exe") is None


def test_an_empty_field_of_a_sensor_is_the_cause_and_cannot_be_left():
    silence = found(["[INFO] Connected to Unity environment", TRACEBACK, "UnityTimeOutException: took too long"])
    log = [
        "NullReferenceException: no object",
        "  at Unity.MLAgents.Sensors.CameraSensor.ObservationToTexture () [0x0]",
    ]
    (cause,) = cause_before_symptom([*silence, *check_player_logs([log], whole=True)])
    assert cause.code == "script_exception" and "empty or wrong field" in cause.fix and "leave it" not in cause.fix


def test_a_crash_in_a_camera_without_graphics_is_not_just_resumed():
    lines = [
        "[INFO] Connected to Unity environment",
        TRACEBACK,
        "UnityEnvironmentException: shut down with return code 9",
    ]
    game = GameFacts(log=["Crash!!!", "UnityEngine.Camera:Render ()"], no_graphics=True)
    (cause,) = check_console(RunFacts(Console().feed(lines), failed=True, game=game))
    assert cause.fix.startswith("Leave no_graphics off")
