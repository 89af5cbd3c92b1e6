"""What we bring to the trainer's side: its installation, launchers, the demo project and the scripts it runs."""

import itertools
import json
import shutil
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from mlagents_mcp.errors import Failure
from mlagents_mcp.host import launcher
from mlagents_mcp.models import evaluate
from mlagents_mcp.trainer import demo_project, install, probe

PYTHON = Path(sys.executable)
AWKWARD = ["two words", "é", 'it\'s "quoted"', "$(echo no)", "%PATH%", "back\\slash", ""]


@pytest.fixture
def downloads(monkeypatch):
    """Replaces the steps that need a network, and lists the environments that were made."""
    made = []

    def create(prefix):
        made.append(prefix)
        install.installed_python().parent.mkdir(parents=True)
        install.installed_python().touch()

    monkeypatch.setattr(install, "_create_environment", create)
    monkeypatch.setattr(install, "_run", lambda step, command: None)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**12))
    return made


def test_an_installed_trainer_is_not_installed_again(downloads):
    messages = []
    assert not install.is_installed()
    assert install.install(messages.append) == install.install(pytest.fail) == install.installed_prefix()
    assert install.is_installed()
    assert len(downloads) == 1
    assert str(install.installed_prefix()) in messages[-1]


def test_an_interrupted_installation_does_not_count_and_is_redone_from_nothing(downloads):
    def interrupt(message):
        if "3 of 3" in message:
            (install.installed_prefix() / "half-written").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install.install(interrupt)
    assert not install.is_installed()
    assert not (install.install(print) / "half-written").exists()
    assert install.is_installed()


def test_a_second_installer_waits_for_the_first_and_uses_its_work(downloads):
    started, waiting = threading.Event(), threading.Event()

    def hold(message):
        started.set()
        assert waiting.wait(30)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(install.install, hold)
        assert started.wait(30)
        assert install.install(lambda message: waiting.set()) == first.result()
    assert len(downloads) == 1


def test_a_full_disk_is_refused_before_any_download(downloads, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5 * 10**8))
    with pytest.raises(Failure, match=r"0\.5 GB is free") as raised:
        install.install(print)
    assert raised.value.code == "install_failed"
    assert downloads == []


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        ("error sending request for url", "internet connection"),
        ("failed to fetch torch: No space left on device", "Free 3 GB"),
        ("failed to fetch torch: Permission denied", "can write to"),
        ("something new", "yourself"),
    ],
)
def test_a_failed_download_gives_its_cause_and_a_fix_to_match(monkeypatch, cause, advice):
    async def solve(*args, **kwargs):
        raise RuntimeError(cause)

    monkeypatch.setattr("rattler.solve", solve)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**12))
    with pytest.raises(Failure, match=cause) as raised:
        install.install(print)
    assert advice in raised.value.fix
    assert not install.is_installed()


@pytest.fixture
def echo(tmp_path):
    script = tmp_path / "é $(x) it's" / "echo.py"
    script.parent.mkdir()
    script.write_text("import json, sys\nprint(json.dumps(sys.argv[1:]))\nsys.exit(7)\n")
    return script


def test_a_launcher_passes_arguments_as_text_and_returns_the_exit_code(echo):
    build = launcher.write_launcher(echo.with_name("Game v1.2"), PYTHON, echo, AWKWARD)
    program = build / "Contents" / "MacOS" / "Game v1.2" if build.is_dir() else build
    result = subprocess.run([program, *AWKWARD], capture_output=True)
    assert build.stem == "Game v1.2"
    assert (json.loads(result.stdout), result.returncode) == (AWKWARD * 2, 7)


def test_a_windows_launcher_is_a_program_whose_zipped_script_runs_ours(echo, monkeypatch):
    monkeypatch.setattr(launcher, "sys", SimpleNamespace(platform="win32"))
    build = launcher.write_launcher(echo.with_name("Game"), PYTHON, echo, AWKWARD)
    assert (build.name, build.read_bytes()[:2], zipfile.is_zipfile(build)) == ("Game.exe", b"MZ", True)
    assert json.loads(subprocess.run([PYTHON, build, "more"], capture_output=True).stdout) == [*AWKWARD, "more"]


def test_a_mac_launcher_is_a_bundle(echo, monkeypatch):
    monkeypatch.setattr(launcher, "sys", SimpleNamespace(platform="darwin"))
    build = launcher.write_launcher(echo.with_name("Game"), PYTHON, echo)
    assert build.name == "Game.app"
    assert (build / "Contents" / "MacOS" / "Game").is_file()


def test_the_demo_project_mends_its_build_and_keeps_an_edited_config(tmp_path):
    demo = demo_project.create(tmp_path, PYTHON)
    config = tmp_path / demo.config_path
    assert list(yaml.safe_load(config.read_bytes())["behaviors"]) == [demo.behavior_name]
    config.write_text("mine")
    shutil.rmtree(tmp_path / "builds")
    assert demo_project.create(tmp_path, PYTHON) == demo
    assert config.read_text() == "mine"
    assert (tmp_path / demo.env_path).exists()


def ask_probe(folder, **request):
    (folder / "request.json").write_text(json.dumps(request))
    subprocess.run([PYTHON, probe.__file__, "request.json", "reply.json"], cwd=folder, capture_output=True)
    return json.loads((folder / "reply.json").read_text())


@pytest.mark.parametrize(
    ("source", "said"), [("raise TypeError('bad register')", "bad register"), ("import os; os._exit(9)", "ended")]
)
def test_the_probe_knows_versions_when_the_import_fails_or_crashes(tmp_path, monkeypatch, source, said):
    for name in ("mlagents", "mlagents-0.28.0.dist-info"):
        (tmp_path / name).mkdir()
    (tmp_path / "mlagents" / "__init__.py").write_text(source)
    (tmp_path / "mlagents-0.28.0.dist-info" / "METADATA").write_text("Name: mlagents\nVersion: 0.28.0\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    reply = ask_probe(tmp_path, task="environment")
    assert reply["versions"]["mlagents"] == "0.28.0"
    assert said in reply["import_error"]
    assert reply["source_folders"] == [str((tmp_path / "mlagents").resolve())]
    assert not (tmp_path / "mlagents" / "__pycache__").exists()


def steps(rewards):
    size = len(rewards)
    return SimpleNamespace(
        agent_id=list(rewards), reward=list(rewards.values()), group_reward=[0.0] * size, interrupted=[False] * size
    )


def play_mix(recorder, ticks, brain="Seeker?team=0"):
    """Sixteen agents, whose episodes in turn take 2 decisions for nothing and 100 for a reward of 1."""
    lengths, playing = itertools.cycle([2, 100]), {}
    for tick in range(ticks):
        ended = {agent: float(length == 100) for agent, (start, length) in playing.items() if tick == start + length}
        playing.update({agent: (tick, next(lengths)) for agent in (ended if tick else range(16))})
        recorder.add(brain, 0, steps(dict.fromkeys(playing, 0.0)), steps(ended))


def test_short_episodes_are_not_over_counted():
    recorder = evaluate.Recorder("Seeker", 20)
    play_mix(recorder, 50)
    assert {key: recorder.progress()[key] for key in ("open", "longest_open", "done")} == {
        "open": 10,
        "longest_open": 50,
        "done": False,
    }
    recorder = evaluate.Recorder("Seeker", 20)
    play_mix(recorder, 300)
    assert [(each["length"], each["reward"]) for each in recorder.progress()["episodes"]] == [(2, 0), (100, 1)] * 10


def test_a_reset_does_not_favour_the_short_episodes_that_ended_before_it():
    recorder = evaluate.Recorder("Seeker", 21)
    play_mix(recorder, 50)
    recorder.cut()
    play_mix(recorder, 300)
    assert recorder.progress()["done"]
    assert sum(each["reward"] for each in recorder.progress()["episodes"]) == 10


def test_only_the_lowest_team_of_the_chosen_behavior_counts():
    recorder = evaluate.Recorder("Seeker", 4)
    play_mix(recorder, 300, "Seeker?team=2")
    play_mix(recorder, 300, "Hider?team=0")
    play_mix(recorder, 1, "Seeker?team=1")
    progress = recorder.progress()
    assert (progress["episodes"], progress["teams"], progress["behaviors"]) == ([], [1, 2], ["Hider", "Seeker"])


def test_the_episode_of_an_agent_that_vanished_is_replaced():
    recorder = evaluate.Recorder("Seeker", 1)
    recorder.add("Seeker?team=0", 0, steps({0: 0.0}), steps({}))
    for _ in range(evaluate.SILENT_STEPS + 5):
        recorder.add("Seeker?team=0", 0, steps({1: 0.0}), steps({1: 3.0}))
    progress = recorder.progress()
    assert (progress["done"], progress["vanished"], progress["episodes"][0]["reward"]) == (True, 1, 3.0)
