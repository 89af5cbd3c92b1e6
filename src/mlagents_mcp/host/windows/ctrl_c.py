"""A script that presses Ctrl-C on another process's console.

Only a process attached to a console can do that, and attaching means giving up one's own.
"""

import ctypes
import sys

_CTRL_C_EVENT = 0
_MOST_PROCESSES = 4096


def press_ctrl_c(pid: int, spared: int | None) -> bool:
    """Sends Ctrl-C to the console of `pid`, unless the process `spared` shares that console."""
    if sys.platform != "win32":
        raise OSError("This works only on Windows.")
    kernel32 = ctypes.WinDLL("kernel32")
    kernel32.FreeConsole()
    if not kernel32.AttachConsole(pid):
        return False
    try:
        attached = (ctypes.c_uint32 * _MOST_PROCESSES)()
        kernel32.GetConsoleProcessList(attached, _MOST_PROCESSES)
        if spared is not None and spared in attached:
            return False
        kernel32.SetConsoleCtrlHandler(None, True)
        return bool(kernel32.GenerateConsoleCtrlEvent(_CTRL_C_EVENT, 0))
    finally:
        kernel32.FreeConsole()  # a caller that lives on would otherwise end with that console


if __name__ == "__main__":
    sys.exit(0 if press_ctrl_c(int(sys.argv[1]), int(sys.argv[2])) else 1)
