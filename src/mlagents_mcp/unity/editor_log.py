"""Where the Unity Editor writes its log."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.host.files import modified
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.unity.project import find_unity_root


def editor_logs(project_root: Path) -> list[Path]:
    """Returns the project's own log, which Unity 6.5 and later write, and then the one that all projects share."""
    home = Path(os.path.expanduser("~"))
    places = {
        "win32": Path(os.environ.get("LOCALAPPDATA") or home / "AppData/Local") / "Unity/Editor",
        "darwin": home / "Library/Logs/Unity",
    }
    own = (find_unity_root(project_root) or project_root) / "Logs"
    return [folder / "Editor.log" for folder in (own, places.get(sys.platform, home / ".config/unity3d"))]


def written_since(logs: list[Path], since: float) -> Path | None:
    return next((path for path in logs if modified(path) >= since), None)


def log_sizes(logs: list[Path]) -> dict[Path, int]:
    sizes = dict.fromkeys(logs, 0)
    for path in logs:
        with suppress(OSError):
            sizes[path] = path.stat().st_size
    return sizes


class EditorLogTail:
    """What the Editor logs from now on."""

    def __init__(self, project_root: Path) -> None:
        self._before = log_sizes(editor_logs(project_root))

    def lines(self, most_bytes: int) -> list[str]:
        for path, size in log_sizes(list(self._before)).items():
            if size != self._before[path]:
                added = size - self._before[path] if size > self._before[path] else size  # Unity was restarted
                return last_lines(path, min(added + 1, most_bytes))[0]
        return []
