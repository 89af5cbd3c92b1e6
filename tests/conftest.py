import ctypes
import os
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.trainer import install
from mlagents_mcp.trainer.releases import RELEASES
from support.cluster import Cluster
from support.inbox import open_inbox
from support.workspace import Workspace

_EXAMPLES = int(os.environ.get("MLAGENTS_TEST_EXAMPLES", "150"))
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=_EXAMPLES, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the tests that are marked exhaustive")


def pytest_sessionstart():
    # Wine starts its desktop for the first process that needs one, and from a supervisor it would inherit a marker.
    if sys.platform == "win32":
        ctypes.WinDLL("user32").GetDesktopWindow()


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    # The two longest tests go first, one to each worker, so that neither worker idles at the end.
    items.sort(key=lambda item: item.path.name != "test_kills.py")
    for item in items:
        if {"trainer_prefix", "older_prefix"} & set(item.fixturenames):
            item.add_marker("real_trainer")
        if any(map(item.get_closest_marker, ("real_trainer", "slurm", "exhaustive"))):
            item.add_marker("slow")
        if item.get_closest_marker("slow") and not item.get_closest_marker("core"):
            item.add_marker("exhaustive")
        if item.get_closest_marker("slurm") and not os.environ.get("MLAGENTS_TEST_SLURM"):
            item.add_marker(pytest.mark.skip(reason="needs a Slurm cluster (.ci/slurm)"))
        if item.get_closest_marker("windows") and sys.platform != "win32":
            item.add_marker(pytest.mark.skip(reason="needs Windows or Wine (.ci/windows)"))
    # Whoever names markers, or a test, gets what they name.
    if not (config.getoption("exhaustive") or config.getoption("markexpr") or any("::" in arg for arg in config.args)):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("exhaustive")])
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


@pytest.fixture(autouse=True)
def own_settings(tmp_path_factory, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MLAGENTS_") and "_TEST_" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    monkeypatch.setenv("MLAGENTS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """One for all workers."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def trainer_prefix():
    return Path(os.environ.get("MLAGENTS_TEST_TRAINER") or install.install(print))


@pytest.fixture(scope="session")
def trainer_python(trainer_prefix):
    return in_environment(trainer_prefix, "python")


@pytest.fixture(scope="session", params=["0.30.0", "0.29.0"])
def older_prefix(request):
    if os.environ.get("MLAGENTS_TEST_TRAINER"):
        pytest.skip("MLAGENTS_TEST_TRAINER names the only trainer to test")
    return install.install(print, RELEASES[request.param])


@pytest.fixture
def older(tmp_path, older_prefix, shared_folder):
    """A project with each real trainer from before 1.0."""
    with Workspace(tmp_path / "project", older_prefix, shared_folder / "cache") as workspace:
        yield workspace


@pytest.fixture
def project(tmp_path):
    """A project with the fake trainer."""
    with Workspace(tmp_path / "project") as workspace:
        yield workspace


@pytest.fixture
def real(tmp_path, trainer_prefix, shared_folder):
    """A project with the real trainer."""
    with Workspace(tmp_path / "project", trainer_prefix, shared_folder / "cache") as workspace:
        yield workspace


@pytest.fixture(scope="session")
def trained_project(trainer_prefix, shared_folder):
    """A project whose run `first` has learned the task. It is trained once, and tests take copies."""
    root = shared_folder / "trained"
    with FileLock(shared_folder / "trained.lock"):
        if not (root / "done").exists():
            with Workspace(root, trainer_prefix, shared_folder / "cache") as workspace:
                config = workspace.config(max_steps=20000, summary_freq=1000, checkpoint_interval=4000)
                workspace.train("first", config_path=config, seed=1)
            (root / "done").touch()
    return root


@pytest.fixture
def trained(real, trained_project):
    real.copy_from(trained_project)
    return real


@pytest.fixture
def cluster():
    assert os.environ.get("MLAGENTS_TEST_SLURM"), "Only a private cluster may be emptied: mark the test `slurm`"
    cluster = Cluster()
    yield cluster
    cluster.empty()


@pytest.fixture
def inbox():
    with open_inbox() as service:
        yield service
