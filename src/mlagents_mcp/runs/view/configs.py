"""Reading the configs that are stored with a run, each only once for as long as it stays the same."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config import document


@lru_cache(maxsize=256)
def _parsed(path: Path, _version: tuple[int, int, int]) -> dict[Any, Any]:
    return document.read(path, saved=True).data


def stored_config(path: Path) -> dict[Any, Any]:
    """Returns data that callers share and must not change. It is empty for a missing or half-written file."""
    with suppress(OSError, Failure):
        stat = os.stat(path)
        return _parsed(path, (stat.st_mtime_ns, stat.st_size, stat.st_ino))
    return {}
