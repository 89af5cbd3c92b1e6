"""Make the installation with `micromamba create -y -p DIR -c conda-forge conda`, and set MLAGENTS_TEST_CONDA=DIR."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host import conda

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="test_windows.py covers Windows")

AWKWARD = 'two\nlines, "é" = $HOME'


@pytest.fixture
def root():
    if not os.environ.get("MLAGENTS_TEST_CONDA"):
        pytest.skip("MLAGENTS_TEST_CONDA is not set")
    return Path(os.environ["MLAGENTS_TEST_CONDA"])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("CONDA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def environment(prefix, **scripts):
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / "conda-meta/history").touch()
    (prefix / "etc/conda/activate.d").mkdir(parents=True)
    for name, text in scripts.items():
        (prefix / f"etc/conda/activate.d/{name}.sh").write_text(text)
    return prefix


def run_conda(root, *arguments):
    subprocess.run([root / "bin/conda", *arguments], check=True, capture_output=True, timeout=120)


@pytest.fixture(params=["conda", "no conda"])
def activator(request):
    return request.getfixturevalue("root") if request.param == "conda" else None


def test_scripts_run_in_order_and_other_variables_are_kept(activator, home):
    first = 'echo noise; export FIRST="$CONDA_PREFIX/lib"; unset DROPPED'
    prefix = environment(home / "my envs/é 学", b='export SECOND="$FIRST/more"; false', a=first)
    env = conda.activated(prefix, activator, {**os.environ, "KEPT": AWKWARD, "DROPPED": "1", "SHLVL": "7"})
    assert env["PATH"].split(":")[0] == str(prefix / "bin")
    assert (env["SECOND"], env["KEPT"], env["SHLVL"]) == (f"{prefix}/lib/more", AWKWARD, "7")
    assert "DROPPED" not in env


def test_variables_set_by_conda_take_effect_with_or_without_it(root, activator, home):
    prefix = environment(home / "with variables")
    run_conda(root, "env", "config", "vars", "set", "--prefix", prefix, "CHOSEN=a b", "GONE=1")
    run_conda(root, "env", "config", "vars", "unset", "--prefix", prefix, "GONE")
    (prefix / "etc/conda/env_vars.d").mkdir(parents=True)
    (prefix / "etc/conda/env_vars.d/package.json").write_text(json.dumps({"CHOSEN": "default", "DECLARED": "yes"}))
    env = conda.activated(prefix, activator, os.environ)
    assert (env["CHOSEN"], env["DECLARED"], env.get("GONE")) == ("a b", "yes", None)


def test_a_path_that_looks_like_a_command_stays_text(activator, home, monkeypatch):
    monkeypatch.chdir(home)
    prefix = environment(home / "it's $(touch ran) `touch ran`; [1]", a='export SEEN="$CONDA_PREFIX"')
    assert conda.activated(prefix, activator, os.environ)["SEEN"] == str(prefix)
    assert not (home / "ran").exists()


def test_a_script_that_gives_up_is_reported_with_its_words(activator, home):
    prefix = environment(home / "broken", a="echo 'CUDA is missing' >&2; exit 1")
    with pytest.raises(Failure, match="CUDA is missing") as failure:
        conda.activated(prefix, activator, os.environ)
    assert failure.value.code == "trainer_missing"


def test_a_folder_that_conda_will_not_activate_is_a_failure(root, home):
    with pytest.raises(Failure, match="Not a conda environment"):
        conda.activated(home, root, os.environ)


def test_an_environment_replaces_the_one_that_is_active(root, home):
    prefix = environment(home / "second")
    env = conda.activated(prefix, root, conda.activated(environment(home / "first"), root, os.environ))
    assert env["CONDA_PREFIX"] == str(prefix)
    assert str(home / "first/bin") not in env["PATH"]


def test_base_is_activated_by_its_own_conda(root):
    env = conda.activated(conda.find_environment(root, "base"), None, os.environ)
    assert (env["CONDA_PREFIX"], env["CONDA_DEFAULT_ENV"]) == (str(root), "base")


def test_a_prefix_with_no_scripts_needs_no_shell(home, monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    prefix = environment(home / "plain")
    assert conda.activated(prefix, None, {"PATH": "/usr/bin"})["PATH"] == f"{prefix}/bin:/usr/bin"


@pytest.mark.parametrize("place", ["miniconda/envs", ".conda/envs", "chosen", "registered"])
def test_an_environment_is_found_by_name_or_path_in_each_usual_place(home, monkeypatch, place):
    prefix = environment(home / place / "ml agents")
    (home / ".conda").mkdir(exist_ok=True)
    (home / ".conda/environments.txt").write_text(f"{home}/removed/ml agents\n{home}/registered/ml agents\n")
    monkeypatch.setenv("CONDA_ENVS_PATH", f"{home}/empty:{home}/chosen")
    for name in ["ml agents", str(prefix), f"~/{place}/ml agents"]:
        assert conda.find_environment(home / "miniconda", name) == prefix
    assert conda.find_environment(home / "miniconda", "other") is None


def test_conda_is_asked_for_a_place_that_only_its_settings_name(root, home):
    prefix = environment(home / "elsewhere/mlagents")
    (home / ".condarc").write_text(f"envs_dirs: [{prefix.parent}]\n")
    assert conda.find_environment(root, "mlagents") == prefix
    assert conda.find_environment(root, "other") is None
