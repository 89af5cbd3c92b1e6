"""Git LFS pointers, which a clone has in place of large files until they are pulled."""

from pathlib import Path

LFS_POINTER = b"version https://git-lfs"

_MAX_POINTER_BYTES = 1024


def is_pointer(path: Path) -> bool:
    try:
        return path.stat().st_size <= _MAX_POINTER_BYTES and path.read_bytes().startswith(LFS_POINTER)
    except OSError:
        return False
