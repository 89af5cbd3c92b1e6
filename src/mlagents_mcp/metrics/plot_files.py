"""Where plots are saved, so that a reply can name their path."""

import hashlib
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.host.files import cache_dir, modified, write_atomically

_PLOTS_KEPT = 100


def save_plot(image: bytes) -> Path:
    """Saves the PNG in the cache folder, and deletes the oldest plots there."""
    path = cache_dir() / "plots" / f"{hashlib.sha256(image).hexdigest()[:16]}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, image, durable=False)
    for old in sorted(path.parent.glob("*.png"), key=modified)[:-_PLOTS_KEPT]:
        with suppress(OSError):
            old.unlink()
    return path
