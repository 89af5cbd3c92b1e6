import ctypes
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.host import conda, files, spawn
from mlagents_mcp.host.windows import power
from mlagents_mcp.host.windows import processes as windows
from support.windows import BREAKAWAY_OK, CREATE_SUSPENDED, KILL_ON_CLOSE, put_in_job

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")

AWKWARD = 'a "b" & echo %PATH% ^ é 学\\'

# Prints what it was given, then answers one question to show that it is alive.
CHILD = """
import json, os, pathlib, sys, time
print(json.dumps([os.getpid(), sys.argv[1:], os.getcwd(), os.environ["GIVEN"], sys.stdin.read()]), flush=True)
for _ in range(3000):
    if pathlib.Path("question").exists():
        sys.exit("alive")
    time.sleep(0.02)
"""

SERVER = """
import os, pathlib, sys
from mlagents_mcp.host.windows import processes as windows
env = {**os.environ, "GIVEN": sys.argv[2]}
print(windows.spawn_detached([sys.executable, "-c", *sys.argv[1:]], pathlib.Path(), env, pathlib.Path("log")))
"""

COUNTER = """
import pathlib, time
def until(name):
    while not pathlib.Path(name).exists():
        time.sleep(0.02)
while True:
    try:
        print("waiting", flush=True)
        until("question")
        break
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def lines(log):
    return log.read_text().split("\n")[:-1] if log.exists() else []


def has_ended(pid):
    try:
        psutil.Process(pid).wait(0.05)
    except psutil.NoSuchProcess:
        pass
    except psutil.TimeoutExpired:
        return False
    return True


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my game (é 学) & more"
    folder.mkdir()
    yield folder
    (folder / "question").touch()


@contextmanager
def server_in_jobs(folder, *limits):
    """Runs SERVER as a client would, in jobs from outermost to innermost, and gives what spawn_detached said."""
    command = [sys.executable, "-c", SERVER, CHILD, AWKWARD]
    flags = CREATE_SUSPENDED | windows.NO_WINDOW
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, creationflags=flags) as server:
        jobs = [put_in_job(server.pid, limit) for limit in limits]
        psutil.Process(server.pid).resume()
        said = server.communicate(timeout=60)[0]
    yield {b"True": True, b"False": False}[said.strip()]
    for job in jobs:
        job.Close()


@pytest.mark.windows
@pytest.mark.parametrize(
    ("limits", "can_break_away"),
    [
        pytest.param([], True, id="no client"),
        pytest.param([KILL_ON_CLOSE | BREAKAWAY_OK], True, id="lenient client"),
        pytest.param([KILL_ON_CLOSE], False, id="strict client"),
        pytest.param([KILL_ON_CLOSE, KILL_ON_CLOSE | BREAKAWAY_OK], False, id="lenient job in a strict one"),
    ],
)
def test_a_detached_process_starts_once_and_outlives_the_client_exactly_when_promised(folder, limits, can_break_away):
    log = folder / "log"
    log.write_text("earlier\n")
    with server_in_jobs(folder, *limits) as outlives:
        pid, arguments, cwd, given, typed = json.loads(eventually(lambda: lines(log)[1:])[0])
    assert (arguments, given, typed) == ([AWKWARD], AWKWARD, "")
    assert folder.samefile(cwd)
    # Wine has no WMI service outside the job.
    assert outlives == (can_break_away or not UNDER_WINE)
    if outlives:
        (folder / "question").touch()
    eventually(lambda: has_ended(pid))
    assert lines(log)[0] == "earlier"
    assert lines(log)[2:] == ["alive"] * outlives


@pytest.mark.windows
@pytest.mark.parametrize("route", ["wmi", "plain"])
def test_each_later_route_carries_over_arguments_folder_and_variables(folder, monkeypatch, route):
    ask = windows._ask_starter

    def as_if_in_a_strict_job(run, launch, only_outside_jobs=False):
        return None if only_outside_jobs else ask(run, launch)

    monkeypatch.setattr(windows, "_ask_starter", as_if_in_a_strict_job)
    if route == "wmi":
        monkeypatch.setattr(windows, "_run_as_child", None)
    else:
        monkeypatch.setattr(windows.wmi, "create_process", lambda argv: False)
    log = folder / "log"
    outlives = windows.spawn_detached(
        [sys.executable, "-c", CHILD, AWKWARD], folder, {**os.environ, "GIVEN": AWKWARD}, log
    )
    pid, arguments, cwd, given, typed = json.loads(eventually(lambda: lines(log))[0])
    (folder / "question").touch()
    eventually(lambda: has_ended(pid))
    assert (outlives, arguments, given, typed) == (True, [AWKWARD], AWKWARD, "")
    assert folder.samefile(cwd)


@pytest.mark.windows
def test_a_program_that_is_not_there_is_an_error(folder):
    with pytest.raises(FileNotFoundError) as problem:
        spawn.detach([str(folder / "missing.exe")], folder, os.environ, folder / "log")
    assert f"Could not start {folder / 'missing.exe'}: " in as_failure(problem.value).message


@pytest.mark.windows
def test_interrupt_gives_exactly_one_keyboard_interrupt_even_if_we_were_told_to_ignore_it(folder):
    ctypes.WinDLL("kernel32").SetConsoleCtrlHandler(None, True)
    windows.allow_ctrl_c()
    log = folder / "log"
    with log.open("wb") as output:
        child = subprocess.Popen(
            [sys.executable, "-c", COUNTER],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            creationflags=windows.NO_WINDOW,
        )
    eventually(lambda: lines(log))
    assert windows.interrupt(child.pid)
    eventually(lambda: len(lines(log)) >= 3)
    (folder / "question").touch()
    assert child.wait(60) == 0
    assert lines(log) == ["waiting", "interrupted", "waiting"]
    assert not windows.interrupt(child.pid)


@pytest.mark.windows
def test_interrupt_refuses_a_console_that_the_caller_shares():
    code = "import os; from mlagents_mcp.host import windows; print(windows.interrupt(os.getpid()))"
    said = subprocess.check_output([sys.executable, "-c", code], creationflags=windows.NO_WINDOW, timeout=60)
    assert said.strip() == b"False"


@pytest.mark.windows
def test_sleep_is_held_off_only_inside_keep_awake():
    def system_is_required():
        swap = ctypes.WinDLL("kernel32").SetThreadExecutionState
        state = swap(ctypes.c_uint32(0x80000000))
        swap(state)
        return bool(state & 1)

    with power.keep_awake():
        assert system_is_required()
    assert not system_is_required()


@pytest.mark.windows
def test_a_file_that_we_are_reading_can_be_deleted(folder):
    (model := folder / "model.onnx").write_bytes(b"one\r\n\x1atwo")
    with files.open_shared(model) as file:
        model.unlink()
        assert file.read() == b"one\r\n\x1atwo"
    with pytest.raises(FileNotFoundError, match=r"model\.onnx"):
        files.open_shared(model)


@pytest.fixture
def prefix(folder):
    (folder / "envs/ml agents/etc/conda/activate.d").mkdir(parents=True)
    return folder / "envs/ml agents"


@pytest.mark.windows
def test_batch_files_of_a_conda_prefix_take_effect_in_order(prefix):
    (prefix / "etc/conda/activate.d/1.bat").write_text('@echo noise\n@set "FIRST=one"\n')
    (prefix / "etc/conda/activate.d/2.bat").write_text('@set "SECOND=%FIRST% two"\n')
    env = conda.activated(prefix, None, {**os.environ, "GIVEN": AWKWARD})
    assert (env["SECOND"], env["GIVEN"]) == ("one two", AWKWARD)
    assert {str(prefix), str(prefix / "Scripts"), str(prefix / "Library/bin")} <= set(env["PATH"].split(";"))
    assert not [name for name in env if "ACTIVATION" in name]


@pytest.mark.windows
@pytest.mark.parametrize(("script", "argument"), [("condabin/conda.bat", "%~2"), ("Scripts/activate.bat", "%~1")])
def test_the_batch_file_of_a_conda_installation_gets_the_prefix_as_text(folder, prefix, script, argument):
    (folder / script).parent.mkdir()
    (folder / script).write_text(f'@set "CONDA_PREFIX={argument}"\n@set BY_CONDA=yes\n')
    env = conda.activated(prefix, folder, os.environ)
    assert (env["CONDA_PREFIX"], env["BY_CONDA"]) == (str(prefix), "yes")


@pytest.mark.windows
def test_a_conda_batch_file_that_does_not_activate_is_reported_with_its_words(folder, prefix):
    (folder / "condabin").mkdir()
    (folder / "condabin/conda.bat").write_text("@echo Not a conda environment\n@exit /b 1\n")
    with pytest.raises(Failure, match="Not a conda environment") as failure:
        conda.activated(prefix, folder, os.environ)
    assert failure.value.code == "trainer_missing"
