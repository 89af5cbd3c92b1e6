"""File locks. The system releases one when its holder dies, so none is ever left stuck."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mlagents_mcp.base.errors import Failure, trying_to

_TIMEOUT_SECONDS = 90.0  # the longest holder is a launch that moves a run between disks


def machine_locks() -> Path:
    """Returns a lock folder that is local to this machine even on a cluster, and does not depend on TMPDIR."""
    if sys.platform == "win32":
        return Path(tempfile.gettempdir(), "mlagents-mcp-locks")
    return Path(f"/tmp/mlagents-mcp-locks-{os.getuid()}")


def lock_for(folder: Path, name: str) -> FileLock:
    folder.mkdir(parents=True, exist_ok=True)
    # Names that differ only in case are one file on Windows and macOS.
    digest = hashlib.sha256(os.fsencode(name.casefold())).hexdigest()[:24]
    return FileLock(folder / f"{digest}.lock", thread_local=False)


@contextmanager
def locked(folder: Path, name: str) -> Iterator[None]:
    """Holds the named lock during the block, or fails as "busy" if it stays taken for too long."""
    try:
        with trying_to(f"lock {name} in {folder}"):
            held = lock_for(folder, name).acquire(timeout=_TIMEOUT_SECONDS)
    except Timeout:
        raise Failure("busy", f"Another process is still working on {name}.", "Try again in a moment.") from None
    with held:
        yield
