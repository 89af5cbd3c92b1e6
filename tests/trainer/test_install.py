import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.cli.app import run
from mlagents_mcp.trainer import devices, install
from mlagents_mcp.trainer.devices import Card
from mlagents_mcp.trainer.releases import RELEASES
from support.unity import write_manifest

USUAL = install.Installation()


@pytest.fixture
def downloads(monkeypatch):
    """Replaces the steps that need a network, and lists the environments that were made."""
    made = []

    def create(wanted):
        made.append(wanted.prefix)
        wanted.python.parent.mkdir(parents=True)
        wanted.python.touch()

    monkeypatch.setattr(install, "_create_environment", create)
    monkeypatch.setattr(install, "_run", lambda wanted, step, command: None)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**12))
    return made


def test_an_installed_trainer_is_not_installed_again(downloads):
    messages = []
    assert not USUAL.is_complete()
    assert install.install(messages.append) == install.install(pytest.fail) == USUAL.prefix
    assert USUAL.is_complete()
    assert len(downloads) == 1
    assert str(USUAL.prefix) in messages[-1]


def test_an_interrupted_installation_does_not_count_and_is_redone_from_nothing(downloads):
    def interrupt(message):
        if "3 of 3" in message:
            (USUAL.prefix / "half-written").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install.install(interrupt)
    assert not USUAL.is_complete()
    assert not (install.install(print) / "half-written").exists()
    assert USUAL.is_complete()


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


@pytest.mark.parametrize(
    ("package", "flags", "release"),
    [
        ("2.0.1", [], "0.30.0"),
        ("3.0.0-exp.1", [], "1.1.0"),
        ("file:gone", [], "1.1.0"),
        ("2.0.1", ["--release", "0.29.0"], "0.29.0"),
    ],
)
def test_a_project_gets_the_release_for_its_package(downloads, tmp_path, monkeypatch, package, flags, release):
    (tmp_path / "Assets").mkdir()
    write_manifest(tmp_path, package)
    monkeypatch.setenv("MLAGENTS_PROJECT_ROOT", str(tmp_path))
    install.install(print)
    assert run(["install-trainer", *flags]) == 0
    assert install.installed_for(tmp_path).name == f"trainer-{release}"
    assert install.installed_for(tmp_path / "another project") == USUAL.prefix


def test_cuda_is_offered_where_there_is_a_card(downloads, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MLAGENTS_PROJECT_ROOT", str(tmp_path))
    for cards in ([], [Card("RTX 3060", (8, 6))]):
        monkeypatch.setattr(devices, "cards", cards.copy)
        run(["install-trainer"])
        assert ("--cuda" in capsys.readouterr().out) == bool(cards)
    run(["install-trainer", "--cuda"])
    assert install.installed_for(tmp_path).name == "trainer-1.1.0-cu118"


@pytest.mark.parametrize(
    ("release", "capability", "torch"),
    [
        ("1.1.0", (6, 1), ["torch==2.5.1", "--torch-backend=cu118"]),
        ("1.1.0", (12, 0), ["torch==2.8.0", "--torch-backend=cu128"]),
        ("0.30.0", (8, 9), ["torch==1.11.0", "--torch-backend=cu113"]),
    ],
)
def test_the_cuda_build_suits_the_release_and_the_card(downloads, monkeypatch, release, capability, torch):
    commands = []
    monkeypatch.setattr(install, "_run", lambda wanted, step, command: commands.append(command))
    monkeypatch.setattr(devices, "cards", lambda: [Card("Card", capability)])
    install.install(print, RELEASES[release], cuda=True)
    assert [word for word in commands[0] if "torch" in word and "python" not in word] == torch


@pytest.mark.parametrize(("cards", "cause"), [([], "no card"), ([Card("RTX 5070", (12, 0))], "RTX 5070 is newer")])
def test_cuda_is_refused_without_a_card_that_the_release_can_use(downloads, monkeypatch, cards, cause):
    monkeypatch.setattr(devices, "cards", cards.copy)
    with pytest.raises(Failure, match=cause):
        install.install(print, RELEASES["0.30.0"], cuda=True)
    assert downloads == []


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
    assert not USUAL.is_complete()


def test_a_choice_made_in_a_subfolder_holds_for_the_whole_unity_project(tmp_path):
    for folder in ("ProjectSettings", "Assets"):
        (tmp_path / folder).mkdir()
    on_a_card = install.Installation(RELEASES["0.30.0"], RELEASES["0.30.0"].cuda[0])
    for one in (install.Installation(), install.Installation(RELEASES["0.30.0"]), on_a_card):
        one.python.parent.mkdir(parents=True)
        one.python.touch()
        one.marker.touch()
    chosen = install.install(print, RELEASES["0.30.0"], project_root=tmp_path / "Assets")
    assert install.installed_for(tmp_path) == chosen and not install.has_cuda(tmp_path)
