"""Keeps Windows from sleeping, and from pausing a run in Modern Standby."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SIMPLE_STRING = 0x1
_EXECUTION_REQUIRED = 3
_ES_CONTINUOUS = 0x80000000
_ES_SYSTEM_REQUIRED = 0x1


class _Reason(ctypes.Structure):
    """The REASON_CONTEXT whose text `powercfg /requests` shows."""

    _fields_ = (
        ("version", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("text", ctypes.c_wchar_p),
        ("rest_of_union", ctypes.c_void_p * 2),
    )


@contextmanager
def keep_awake() -> Iterator[None]:
    """Prevents idle sleep, but lets the screen turn off. Enter and leave it on the same thread."""
    if sys.platform != "win32":
        raise OSError("This works only on Windows.")
    kernel32 = ctypes.WinDLL("kernel32")
    kernel32.SetThreadExecutionState(ctypes.c_uint32(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED))
    # That holds off classic sleep. Modern Standby pauses programs once the screen is off, unless one asks as follows.
    kernel32.PowerCreateRequest.restype = ctypes.c_void_p
    reason = _Reason(flags=_SIMPLE_STRING, text="mlagents-mcp is training.")
    request = ctypes.c_void_p(kernel32.PowerCreateRequest(ctypes.byref(reason)))
    kernel32.PowerSetRequest(request, _EXECUTION_REQUIRED)
    try:
        yield
    finally:
        kernel32.PowerClearRequest(request, _EXECUTION_REQUIRED)
        kernel32.CloseHandle(request)
        kernel32.SetThreadExecutionState(ctypes.c_uint32(_ES_CONTINUOUS))
