"""Works out which program the trainer starts for an `env_path`, including the ways it mangles the path."""

import glob
import hashlib
import os
from pathlib import Path

from mlagents_mcp.host.executables import SYSTEM
from mlagents_mcp.host.files import cache_file, modified, save_cache, sha256
from mlagents_mcp.trainer.results import read_json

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


def _files_of(program: Path) -> list[Path]:
    """A build's program, scripts, scenes and assets. Files that the game writes are left out."""
    data = program.parents[1] / "Resources" / "Data" if SYSTEM == "macOS" else program.with_name(f"{program.stem}_Data")
    found = [*data.glob("*"), *data.glob("Managed/*"), *program.parent.glob("GameAssembly.*")]
    found += data.parents[1].glob("Frameworks/GameAssembly.*") if SYSTEM == "macOS" else []
    found = [path for path in found if path.suffix != ".txt"]
    found += [path for name in ("StreamingAssets", "Plugins", "Resources") for path in (data / name).rglob("*")]
    return [program, *sorted(path for path in found if path.is_file() and path.suffix not in (".log", ".csv"))]


def built_at(root: Path, env_path: str | None) -> float:
    """Unity leaves a build's program as it is when it builds again, so this goes by the newest file."""
    program = launched_program(root, env_path) if env_path else None
    return max(map(modified, _files_of(program))) if program else 0.0


def build_hash(root: Path, env_path: str | None) -> str | None:
    program = launched_program(root, env_path) if env_path else None
    if program is None:
        return None
    paths = _files_of(program)
    try:
        # Reading a build takes seconds, so the answer is kept for as long as none of its files is touched.
        cache = cache_file(
            "builds",
            repr([(path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in paths]),
        )
        if not (known := read_json(cache).get("hash")):
            known = hashlib.sha256("".join(map(sha256, paths)).encode()).hexdigest()
            save_cache(cache, {"hash": known})
    except OSError:
        return None
    return str(known)
