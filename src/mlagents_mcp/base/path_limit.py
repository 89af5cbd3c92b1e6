"""The limit that Windows puts on the length of a path, unless long paths are turned on."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

FIX = (
    "Use a shorter run_id, or move the project or MLAGENTS_RESULTS_DIR nearer to the root of its drive. Or have an "
    r"administrator set LongPathsEnabled to 1 in HKLM\SYSTEM\CurrentControlSet\Control\FileSystem, and restart Windows."
)

_LONGEST_FILE = 259
_LONGEST_FOLDER = 247  # Windows keeps room in every folder for a name of 8.3 characters
_ERROR_FILENAME_EXCED_RANGE = 206


@cache
def applies() -> bool:
    if sys.platform != "win32":
        return False
    import winreg

    settings = r"SYSTEM\CurrentControlSet\Control\FileSystem"
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, settings) as key:
        return not winreg.QueryValueEx(key, "LongPathsEnabled")[0]
    return True


def _length(path: Path | str) -> int:
    return len(os.path.abspath(path).encode("utf-16-le", "surrogatepass")) // 2


def excess(file: Path) -> int:
    """Returns by how many characters the path of a file, or of its folder, passes the limit."""
    return max(0, _length(file) - _LONGEST_FILE, _length(file.parent) - _LONGEST_FOLDER) if applies() else 0


def excess_in(problem: OSError) -> int:
    """Returns by how many characters an error's path passes the limit. Windows mostly calls such a path missing."""
    paths = [Path(name) for name in (problem.filename, problem.filename2) if isinstance(name, str | Path)]
    if getattr(problem, "winerror", None) == _ERROR_FILENAME_EXCED_RANGE:  # making a folder gives this
        paths += [path / "_" for path in paths]
    return max(map(excess, paths), default=0)
