"""Finds programs on each operating system, and checks whether this machine can run one."""

import os
import platform
import shlex
import shutil
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

SYSTEM = {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, "Linux")

_MAGIC = {b"MZ": "Windows", b"\x7fELF": "Linux", b"\xcf\xfa\xed\xfe": "macOS", b"\xca\xfe\xba\xbe": "macOS"}
_ELF_PROCESSORS = {0x3E: "x86_64", 0xB7: "aarch64"}


def in_environment(prefix: Path, name: str) -> Path | None:
    """Returns the path of a program in a virtual or conda environment, if it is there."""
    windows = [prefix / "Scripts" / f"{name}.exe", prefix / f"{name}.exe"]
    candidates = windows if sys.platform == "win32" else [prefix / "bin" / name]
    return next((path for path in candidates if os.path.isfile(path)), None)


def split_command(command: str) -> list[str]:
    """Splits a command line into words. The path of an existing file is one word, even with spaces."""
    if os.path.isfile(os.path.expanduser(command)):
        return [command]
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""  # a backslash separates folders
    return list(words)


def why_unrunnable(program: Path) -> tuple[str, str] | None:
    """Returns a cause and its fix if the program certainly cannot start on this machine."""
    with program.open("rb") as file:
        head = file.read(20)
    made_for = next((system for magic, system in _MAGIC.items() if head.startswith(magic)), None)
    rebuild = f"Build for {SYSTEM} in Unity (File > Build Profiles)"
    if not head:
        return "it is an empty file", f"{rebuild}."
    if made_for not in (None, SYSTEM):
        return f"it is a {made_for} program and this is {SYSTEM}", f"{rebuild}."
    if sys.platform != "win32" and not os.access(program, os.X_OK):
        return "it has no execute permission", f"Run: chmod +x {shlex.quote(str(program))}"
    if made_for == "Linux" and len(head) == 20:
        processor = _ELF_PROCESSORS.get(struct.unpack_from("<H", head, 18)[0], "another processor")
        if platform.machine() in _ELF_PROCESSORS.values() and processor != platform.machine():
            return f"it is built for {processor} and this machine is {platform.machine()}", f"{rebuild}."
        if missing := _missing_libraries(program):
            return (
                f"it needs {', '.join(missing)}, which cannot be found",
                "Copy the whole build folder, with UnityPlayer.so and the _Data folder, and install any other library.",
            )
    return None


def why_refused(program: Path) -> tuple[str, str] | None:
    """Returns a cause and its fix if the system is likely to refuse a Unity player that is otherwise sound."""
    xattr = shutil.which("xattr") if SYSTEM == "macOS" else None
    if xattr and b"com.apple.quarantine" in subprocess.run([xattr, program], capture_output=True, check=False).stdout:
        app = next((folder for folder in program.parents if folder.suffix == ".app"), program)
        return "macOS holds it in quarantine", f"If you trust it, run: xattr -cr {shlex.quote(str(app))}"
    # Unity's own player brings its runtime, but native plugins do not.
    if SYSTEM == "Windows" and program.with_name("UnityPlayer.dll").exists():
        folders = (program.parent, Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32"))
        if not any((folder / "vcruntime140.dll").exists() for folder in folders):
            return "the Visual C++ runtime is missing", "Install the Microsoft Visual C++ Redistributable (x64)."
    return None


def _missing_libraries(program: Path) -> list[str]:
    if ldd := shutil.which("ldd"):
        with suppress(OSError, subprocess.TimeoutExpired):
            listing = subprocess.run([ldd, program], stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
            return [os.fsdecode(line.split()[0]) for line in listing.splitlines() if b"=> not found" in line]
    return []
