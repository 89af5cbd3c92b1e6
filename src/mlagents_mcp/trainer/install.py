"""Installs a pinned trainer, with a Python of its own, into the user's cache."""

import os
import platform
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import cache_dir, cache_file, write_atomically
from mlagents_mcp.host.windows.processes import run_hidden
from mlagents_mcp.trainer import devices
from mlagents_mcp.trainer.releases import NEWEST, PROTOBUF, RELEASES, SETUPTOOLS, CudaTorch, Release

# Enough for the trainer and for the downloads that it is unpacked from.
_NEEDED_GB, _NEEDED_GB_WITH_CUDA = 3, 15

_DISK_FIX = "Free {gb} GB on that disk, or set MLAGENTS_CACHE_DIR to a folder on another one. Then try again."
_NETWORK_FIX = (
    "Check the internet connection and try again; finished downloads are kept. "
    "Behind a proxy, set HTTPS_PROXY, and SSL_CERT_FILE if it has its own certificate."
)
_ACCESS_FIX = "Close programs that use that folder, or set MLAGENTS_CACHE_DIR to a folder that you can write to."
_OTHER_FIX = "Try again. If it fails again, install mlagents {version} into a Python {python} environment yourself."
_FIXES = (
    (_DISK_FIX, ("no space left", "not enough space", "disk quota")),
    (_ACCESS_FIX, ("permission denied", "access is denied", "read-only", "another process", "not a directory")),
    (_NETWORK_FIX, ("sending request", "failed to fetch", "failed to download", "dns", "timed out", "certificate")),
)


@dataclass(frozen=True)
class Installation:
    """One release in the cache, with torch for the CPU or for CUDA."""

    release: Release = NEWEST
    cuda: CudaTorch | None = None

    @property
    def prefix(self) -> Path:
        build = f"-{self.cuda.build}" if self.cuda else ""
        return cache_dir().absolute() / f"trainer-{self.release.version}{build}"

    @property
    def python(self) -> Path:
        return self.prefix / ("python.exe" if sys.platform == "win32" else "bin/python")

    @property
    def marker(self) -> Path:
        return self.prefix / ".complete"

    @property
    def needed_gb(self) -> int:
        return _NEEDED_GB_WITH_CUDA if self.cuda else _NEEDED_GB

    def is_complete(self) -> bool:
        return self.marker.is_file() and self.python.is_file()


def install(
    report: Callable[[str], None], release: Release = NEWEST, cuda: bool = False, project_root: Path | None = None
) -> Path:
    """Installs the trainer if needed, and returns its folder. A project that is named uses it from then on.

    It blocks for a minute or more and runs its own event loop, so async code must call it in a thread.
    """
    wanted = Installation(release, _torch_for_card(release) if cuda else None)
    try:
        if not wanted.is_complete():
            _install_once(wanted, report)
        if project_root:
            _choice_file(project_root).parent.mkdir(exist_ok=True)
            write_atomically(_choice_file(project_root), wanted.prefix.name.encode())
    except OSError as error:
        raise _failure(wanted, "writing its files", str(error)) from error
    return wanted.prefix


def installed_for(project_root: Path) -> Path | None:
    """Returns the trainer that was last installed for this project, or else the newest release that is installed."""
    every = (Installation(release, cuda) for release in RELEASES.values() for cuda in (None, *release.cuda))
    complete = {one.prefix.name: one.prefix for one in every if one.is_complete()}
    try:
        return complete[_choice_file(project_root).read_text(errors="replace")]
    except (OSError, KeyError):
        return next(iter(complete.values()), None)


def has_cuda(project_root: Path) -> bool:
    used = installed_for(project_root)
    return any(Installation(release, cuda).prefix == used for release in RELEASES.values() for cuda in release.cuda)


def usable_card(release: Release) -> devices.Card | None:
    """Returns the machine's first card, if the release can be installed with a torch for it."""
    return next((card for card in devices.cards()[:1] if release.torch_for(card)), None)


def _choice_file(project_root: Path) -> Path:
    return cache_file("chosen-trainers", os.path.normcase(_game_folder(project_root.resolve())), ".txt")


def _game_folder(folder: Path) -> Path:
    """A command may be run in a subfolder of the Unity project whose server is to use the trainer."""
    return next((one for one in (folder, *folder.parents) if os.path.isdir(one / "ProjectSettings")), folder)


def _torch_for_card(release: Release) -> CudaTorch:
    cards = devices.cards()
    if not cards:
        fix = "Install the NVIDIA driver, or install the trainer without CUDA."
        raise Failure(
            "device_unavailable", "nvidia-smi shows no card, so no build of torch can be chosen for one.", fix
        )
    if torch := release.torch_for(cards[0]):
        return torch
    message = f"The {cards[0].name} is newer than any torch that mlagents {release.version} is known to work with."
    raise Failure("device_unavailable", message, "Install the trainer without CUDA.")


def _install_once(wanted: Installation, report: Callable[[str], None]) -> None:
    from filelock import FileLock, Timeout

    wanted.prefix.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{wanted.prefix}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        report("Waiting for another process that is installing the trainer")
        held = lock.acquire()
    with held:
        if not wanted.is_complete():
            _build(wanted, report)


def _build(wanted: Installation, report: Callable[[str], None]) -> None:
    # An environment contains its own path, so it cannot be moved. It is built in place and marked when complete.
    prefix = wanted.prefix
    wanted.marker.unlink(missing_ok=True)
    if prefix.exists():
        shutil.rmtree(prefix)
    free = shutil.disk_usage(prefix.parent).free / 1e9
    if free < wanted.needed_gb:
        message = f"The trainer needs {wanted.needed_gb} GB in {prefix.parent}, and {free:.1f} GB is free."
        raise Failure("install_failed", message, _DISK_FIX.format(gb=wanted.needed_gb))
    report(f"Downloading Python {wanted.release.python} and its libraries (1 of 3)")
    _create_environment(wanted)
    report(f"Installing mlagents {wanted.release.version} (2 of 3)")
    _install_packages(wanted)
    report("Checking that the trainer starts (3 of 3)")
    modules = "mlagents.trainers.learn, onnx" if wanted.release is NEWEST else "mlagents.trainers.learn"
    _run(wanted, "starting it", [str(wanted.python), "-I", "-c", f"import {modules}"])
    write_atomically(wanted.marker, b"")
    report(f"Installed the trainer in {prefix}")


def _takes_torch_from_conda(wanted: Installation) -> bool:
    # PyPI's torch is CPU-only on Windows; on Linux it brings gigabytes of CUDA.
    return sys.platform != "win32" and not wanted.cuda


def _create_environment(wanted: Installation) -> None:
    import asyncio

    import rattler

    release = wanted.release
    specs = [f"python =={release.python}", "pip"]  # the repairs that we advise are pip commands
    if _takes_torch_from_conda(wanted):
        # From torch 2 there is a build without MKL, which is a third of the size.
        build = "cpu_generic*" if release is NEWEST else "cpu*"
        specs += [f"pytorch =={release.torch} {build}", f"numpy =={release.numpy}", f"setuptools =={SETUPTOOLS}"]

    async def create() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, wanted.prefix, show_progress=False)

    try:
        asyncio.run(create())
    except Exception as error:  # rattler's exceptions share no narrower base.
        raise _failure(wanted, "downloading Python", str(error)) from error


def _install_packages(wanted: Installation) -> None:
    from uv import find_uv_bin

    release, cuda = wanted.release, wanted.cuda
    command = [find_uv_bin(), "pip", "install", "--python", str(wanted.python), "--color", "never"]
    command += [f"mlagents=={release.version}", f"numpy=={release.numpy}", f"setuptools=={SETUPTOOLS}", *PROTOBUF]
    command += [f"torch=={cuda.version}", f"--torch-backend={cuda.build}"] if cuda else [f"torch=={release.torch}"]
    overrides = []
    if _takes_torch_from_conda(wanted):
        # conda's build may call itself 1.11.0.post2, and would then be replaced for being too new.
        overrides.append(f"torch=={release.torch}.*")
    if (sys.platform, platform.machine()) == ("darwin", "arm64") and release is NEWEST:
        # The grpcio that mlagents asks for has no wheel for Apple silicon.
        overrides.append("grpcio==1.47.5")
    if overrides:
        (wanted.prefix / "overrides.txt").write_text("\n".join(overrides), encoding="utf-8")
        # A relative path, because uv splits this option at spaces.
        command += ["--override", "overrides.txt"]
    _run(wanted, "installing mlagents", command)


def _run(wanted: Installation, step: str, command: list[str]) -> None:
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    result = run_hidden(command, None, cwd=wanted.prefix, env=env, stdout=PIPE, stderr=STDOUT)
    if result.returncode != 0:
        raise _failure(wanted, step, result.stdout.decode(errors="replace") or f"exit code {result.returncode}")


def _failure(wanted: Installation, step: str, cause: str) -> Failure:
    cause = "\n".join(cause.strip().splitlines()[-8:])
    fix = next((fix for fix, signs in _FIXES if any(sign in cause.lower() for sign in signs)), _OTHER_FIX)
    fix = fix.format(gb=wanted.needed_gb, version=wanted.release.version, python=wanted.release.python)
    return Failure("install_failed", f"Installing the trainer in {wanted.prefix} failed while {step}: {cause}", fix)
