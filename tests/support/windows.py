"""What MCP clients and the system do to processes on Windows."""

import json
import subprocess
import sys

import psutil

from mlagents_mcp.host import processes
from mlagents_mcp.host.windows import processes as windows
from mlagents_mcp.host.windows import session
from support.workspace import until

KILL_ON_CLOSE, BREAKAWAY_OK = 0x2000, 0x800
CREATE_SUSPENDED = 0x4


def put_in_job(pid, limits):
    import win32api
    import win32con
    import win32job

    job = win32job.CreateJobObject(None, "")
    settings = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
    settings["BasicLimitInformation"]["LimitFlags"] = limits
    win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, settings)
    win32job.AssignProcessToJobObject(job, win32api.OpenProcess(win32con.PROCESS_ALL_ACCESS, 0, pid))
    return job


class KillingClient:
    """An MCP client that ends its server by killing its process tree, and then by closing its Job Object."""

    def __init__(self, workspace):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        flags = CREATE_SUSPENDED | windows.NO_WINDOW
        self._server = workspace.spawn(sys.executable, "-m", "mlagents_mcp", creationflags=flags, **options)
        self._job = put_in_job(self._server.pid, KILL_ON_CLOSE | BREAKAWAY_OK)
        psutil.Process(self._server.pid).resume()
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self._ask("initialize", hello)
        self._send(method="notifications/initialized")

    def _send(self, **message):
        self._server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._server.stdin.flush()

    def _ask(self, method, params):
        self._send(id=method, method=method, params=params)
        return next(one for one in map(json.loads, self._server.stdout) if one.get("id") == method)["result"]

    def ok(self, tool, /, **arguments):
        reply = json.loads(self._ask("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"])
        assert "error" not in reply, reply
        return reply

    def kill(self):
        # This follows parent ids as `taskkill /T /F` does. Wine 8's taskkill has no /T.
        assert not processes.kill(processes.process_tree(psutil.Process(self._server.pid)))
        self._job.Close()


def send_session_message(family, message, wparam):
    """Sends what Windows sends at a shutdown to the hidden window of one of these processes."""
    import win32gui
    import win32process

    def its_window():
        every, pids = [], {process.pid for process in family}
        win32gui.EnumWindows(lambda window, _: every.append(window) or True, None)
        theirs = (window for window in every if win32process.GetWindowThreadProcessId(window)[1] in pids)
        return next((one for one in theirs if win32gui.GetWindowText(one) == session.WINDOW_TITLE), None)

    return win32gui.SendMessage(until(its_window), message, wparam, 0)
