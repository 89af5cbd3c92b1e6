import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from mlagents_mcp.errors import Failure
from mlagents_mcp.trainer import install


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
