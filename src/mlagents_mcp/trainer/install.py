"""Installs a pinned CPU trainer, with a Python of its own, into the user's cache."""

import os
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE, STDOUT

from mlagents_mcp.errors import Failure
from mlagents_mcp.host.files import cache_dir, write_atomically
from mlagents_mcp.host.windows import run_hidden

VERSION = "1.1.0"
# mlagents takes no newer Python or numpy. Newer torch breaks its ONNX export, and newer setuptools its import.
_PYTHON, _TORCH, _NUMPY, _SETUPTOOLS = "3.10.12", "2.5.1", "1.23.5", "69.5.1"
# Enough for the trainer and for the downloads that it is unpacked from.
_NEEDED_BYTES = 3 * 10**9

_DISK_FIX = "Free 3 GB on that disk, or set MLAGENTS_CACHE_DIR to a folder on another one. Then try again."
_NETWORK_FIX = (
    "Check the internet connection and try again; finished downloads are kept. "
    "Behind a proxy, set HTTPS_PROXY, and SSL_CERT_FILE if it has its own certificate."
)
_ACCESS_FIX = "Close programs that use that folder, or set MLAGENTS_CACHE_DIR to a folder that you can write to."
_OTHER_FIX = f"Try again. If it fails again, install mlagents {VERSION} into a Python {_PYTHON} environment yourself."
_FIXES = (
    (_DISK_FIX, ("no space left", "not enough space", "disk quota")),
    (_ACCESS_FIX, ("permission denied", "access is denied", "read-only", "another process", "not a directory")),
    (_NETWORK_FIX, ("sending request", "failed to fetch", "failed to download", "dns", "timed out", "certificate")),
)


def installed_prefix() -> Path:
    return cache_dir().absolute() / f"trainer-{VERSION}"


def installed_python() -> Path:
    return installed_prefix() / ("python.exe" if sys.platform == "win32" else "bin/python")


def is_installed() -> bool:
    return _marker().is_file() and installed_python().is_file()


def install(report: Callable[[str], None]) -> Path:
    """Installs the trainer if needed, and returns its folder.

    It blocks for about a minute and runs its own event loop, so async code must call it in a thread.
    """
    if not is_installed():
        try:
            _install_once(report)
        except OSError as error:
            raise _failure("writing its files", str(error)) from error
    return installed_prefix()


def _marker() -> Path:
    return installed_prefix() / ".complete"


def _install_once(report: Callable[[str], None]) -> None:
    from filelock import FileLock, Timeout

    prefix = installed_prefix()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{prefix}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        report("Waiting for another process that is installing the trainer")
        held = lock.acquire()
    with held:
        if not is_installed():
            _build(prefix, report)


def _build(prefix: Path, report: Callable[[str], None]) -> None:
    # An environment contains its own path, so it cannot be moved. It is built in place and marked when complete.
    _marker().unlink(missing_ok=True)
    if prefix.exists():
        shutil.rmtree(prefix)
    free = shutil.disk_usage(prefix.parent).free
    if free < _NEEDED_BYTES:
        message = f"The trainer needs 3 GB in {prefix.parent}, and {free / 1e9:.1f} GB is free."
        raise Failure("install_failed", message, _DISK_FIX)
    report(f"Downloading Python {_PYTHON} and its libraries (1 of 3)")
    _create_environment(prefix)
    report(f"Installing mlagents {VERSION} (2 of 3)")
    _install_packages(prefix)
    report("Checking that the trainer starts (3 of 3)")
    _run("starting it", [str(installed_python()), "-I", "-c", "import mlagents.trainers.learn, onnx"])
    write_atomically(_marker(), b"")
    report(f"Installed the trainer in {prefix}")


def _create_environment(prefix: Path) -> None:
    import asyncio

    import rattler

    specs = [f"python =={_PYTHON}"]
    # PyPI's torch is CPU-only on Windows; on Linux it brings gigabytes of CUDA.
    if sys.platform != "win32":
        specs += [f"pytorch =={_TORCH} cpu_generic*", f"numpy =={_NUMPY}", f"setuptools =={_SETUPTOOLS}"]

    async def create() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(create())
    except Exception as error:  # rattler's exceptions share no narrower base.
        raise _failure("downloading Python", str(error)) from error


def _install_packages(prefix: Path) -> None:
    from uv import find_uv_bin

    command = [find_uv_bin(), "pip", "install", "--python", str(installed_python()), "--color", "never"]
    command += [f"mlagents=={VERSION}", f"torch=={_TORCH}", f"numpy=={_NUMPY}", f"setuptools=={_SETUPTOOLS}"]
    if (sys.platform, platform.machine()) == ("darwin", "arm64"):
        # The grpcio that mlagents asks for has no wheel for Apple silicon.
        (prefix / "overrides.txt").write_text("grpcio==1.47.5\n", encoding="utf-8")
        # A relative path, because uv splits this option at spaces.
        command += ["--override", "overrides.txt"]
    _run("installing mlagents", command)


def _run(step: str, command: list[str]) -> None:
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    result = run_hidden(command, None, cwd=installed_prefix(), env=env, stdout=PIPE, stderr=STDOUT)
    if result.returncode != 0:
        raise _failure(step, result.stdout.decode(errors="replace") or f"exit code {result.returncode}")


def _failure(step: str, cause: str) -> Failure:
    cause = "\n".join(cause.strip().splitlines()[-8:])
    fix = next((fix for fix, signs in _FIXES if any(sign in cause.lower() for sign in signs)), _OTHER_FIX)
    message = f"Installing the trainer in {installed_prefix()} failed while {step}: {cause}"
    return Failure("install_failed", message, fix)
