"""Works out which program the trainer starts for an `env_path`, including the ways it mangles the path."""

import glob
import os
from pathlib import Path

from mlagents_mcp.host.executables import SYSTEM

SUFFIXES = (".app", ".exe", ".x86_64", ".x86")


def launched_program(root: Path, env_path: str) -> Path | None:
    """Returns what the trainer would start. It deletes each suffix anywhere in the path, and globs the rest."""
    stem = os.path.expanduser(env_path).strip()
    for suffix in SUFFIXES:
        stem = stem.replace(suffix, "")
    patterns = {
        "Linux": [f"{stem}.x86_64", f"{stem}.x86", stem],
        "macOS": [f"{stem}.app/Contents/MacOS/{os.path.basename(stem)}", f"{stem}.app/Contents/MacOS/*"],
        "Windows": [f"{stem}.exe", f"{stem}/*.exe"],
    }[SYSTEM]
    found = (root / match for pattern in patterns for match in glob.glob(pattern, root_dir=root))
    return next((path for path in found if path.is_file() and not path.name.startswith("UnityCrashHandler")), None)


def meant_build(root: Path, env_path: str) -> Path | None:
    """Returns the file or app bundle that the user most likely means, whichever system it was built for."""
    given = root / os.path.expanduser(env_path)
    stem = str(given.with_suffix("")) if given.suffix in SUFFIXES else str(given)
    candidates = [given, *(Path(stem + suffix) for suffix in SUFFIXES)]
    return next((path for path in candidates if os.path.isfile(path) or _is_bundle(path)), None)


def builds_near(root: Path, env_path: str) -> list[Path]:
    given = root / os.path.expanduser(env_path)
    folder = given if os.path.isdir(given) else given.parent
    found = (path for suffix in SUFFIXES for path in folder.glob(f"*{suffix}"))
    return sorted(path for path in found if not path.name.startswith("UnityCrashHandler"))


def _is_bundle(path: Path) -> bool:
    return path.suffix == ".app" and os.path.isdir(path)
