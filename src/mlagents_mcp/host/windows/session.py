"""Holds up a Windows shutdown or logoff until this process has finished its work."""

import ctypes
import sys
import threading
from collections.abc import Callable

WINDOW_TITLE = "mlagents-mcp"

_REASON = "Saving the models of a training run."
# Windows ends processes from the highest level down, and the trainer and its players have the usual 0x280.
_FIRST_LEVEL = 0x3FF

_ending = threading.Event()


def is_ending() -> bool:
    return _ending.is_set()


def catch_end(on_end: Callable[[], None]) -> None:
    """Calls `on_end` when the session ends or our console is closed."""
    if sys.platform != "win32":
        raise OSError("This works only on Windows.")
    import win32api
    import win32con
    import win32gui

    def hold_up() -> None:
        _ending.set()
        on_end()
        threading.Event().wait()  # Windows ends the process as soon as it has an answer

    def on_console_event(event: int) -> bool:
        if event not in (win32con.CTRL_C_EVENT, win32con.CTRL_BREAK_EVENT):
            hold_up()
        return False

    def on_message(window: int, message: int, wparam: int, lparam: int) -> int:
        if message == win32con.WM_ENDSESSION and wparam:  # without wparam, the shutdown was called off
            hold_up()
        return int(win32gui.DefWindowProc(window, message, wparam, lparam))

    def serve_window() -> None:
        kind = win32gui.WNDCLASS()
        kind.lpszClassName, kind.lpfnWndProc = f"{WINDOW_TITLE} {threading.get_ident()}", on_message
        try:
            window = win32gui.CreateWindow(win32gui.RegisterClass(kind), WINDOW_TITLE, 0, 0, 0, 0, 0, 0, 0, 0, None)
        except win32gui.error:  # a session with no desktop sends only console events
            return
        # A hidden window that gives no reason is ended after five seconds.
        ctypes.WinDLL("user32").ShutdownBlockReasonCreate(ctypes.c_void_p(window), _REASON)
        win32gui.PumpMessages()

    ctypes.WinDLL("kernel32").SetProcessShutdownParameters(_FIRST_LEVEL, 0)
    win32api.SetConsoleCtrlHandler(on_console_event, True)
    # A process that has loaded user32.dll, as ours has, is told of a shutdown only through a window.
    threading.Thread(target=serve_window, daemon=True).start()
