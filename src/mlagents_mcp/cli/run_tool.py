"""Calls a tool for a command, and turns its reply into output and an exit code."""

import csv as csv_module
import json as json_module
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.text import Text

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.cli import render
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools import calling
from mlagents_mcp.tools.catalog import TOOLS

FAILED, WRONG_USAGE, TIMED_OUT = 1, 2, 3

_QUIET_SECONDS = 2.0
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class _Lines:
    """Prints the progress of a long call where no spinner can be drawn: each kind of message once."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._printed: set[str] = set()

    def __call__(self, message: str) -> None:
        kind = re.sub(r"[\d.,-]+", "", message)
        if kind not in self._printed and time.monotonic() - self._began > _QUIET_SECONDS:
            self._printed.add(kind)
            render.errors.print(render.printable(message), soft_wrap=True)


@contextmanager
def spinner(json: bool = False) -> Iterator[Progress]:
    if not render.errors.is_terminal:
        yield Progress(None if json else _Lines())
        return
    with render.errors.status("") as status:
        yield Progress(lambda message: status.update(Text(render.printable(message))))


def call_tool(name: str, given: Mapping[str, Any], progress: Progress | None = None) -> dict[str, Any]:
    """Calls a tool in this process, and returns its reply unshortened."""
    tool = TOOLS[name]
    args = calling.parse_arguments(tool, given)
    return calling.call(tool, Project.from_environment(os.environ), args, progress or Progress(), shorten=False)


def refuse(failure: Failure, json: bool) -> int:
    """Prints the failure, and returns the exit code for wrong usage."""
    _show("", calling.strict_json(calling.failure_reply(failure)), json)
    return WRONG_USAGE


def exit_code(name: str, reply: Mapping[str, Any]) -> int:
    if reply.get("timed_out"):
        return TIMED_OUT
    verdicts = {
        "check_setup": reply.get("ok"),
        "wait_for_completion": reply.get("completed"),
        "diagnose_run": reply.get("health") != "broken",
        "inspect_agents": all(agent["verdict"] != "mismatch" for agent in reply.get("agents", [])),
        "get_campaign": reply.get("status") not in ("failed", "stopped"),
        "improve_model": reply.get("status") not in ("failed", "stopped"),
        "cleanup_processes": not reply.get("failed"),
    }
    return FAILED if "error" in reply or not verdicts.get(name, True) else 0


def run_tool(
    name: str, given: Mapping[str, Any], json: bool = False, csv: bool = False, output: Path | None = None
) -> int:
    try:
        with spinner(json) as progress:
            reply = _whole_curves(given) if csv else call_tool(name, given, progress)
        # A tool returns as soon as it has asked for Play, so that an assistant can pass that on.
        if reply.get("timed_out") and reply.get("waiting_for_unity") and given.get("wait_timeout") != 0:
            render.ask_for_play(reply)
            with spinner(json) as progress:
                reply = call_tool(name, given, progress)
    except Failure as failure:
        return refuse(failure, json)
    if name == "get_metrics" and "available_keys" not in reply and "error" not in reply and not json:
        reply = {"error": reply["note"]}  # the tool has no error for an unknown run, but a script needs one
    if csv and "error" not in reply:
        _write_csv(render.printable(reply))
        return 0
    if output and "path" in reply:
        try:
            reply["path"] = str(Path(shutil.copy(reply["path"], output)).absolute())
        except OSError as problem:
            message = f"{output} cannot be written: {problem.strerror}."
            return refuse(Failure("file_error", message, "Give another --output."), json)
    _show(name, reply, json)
    return exit_code(name, reply)


def _show(name: str, reply: dict[str, Any], json: bool) -> None:
    if json:
        print(render.printable(json_module.dumps(reply, indent=2, ensure_ascii=False)))
    else:
        render.show(name, reply)


def _whole_curves(given: Mapping[str, Any]) -> dict[str, Any]:
    keys = given.get("metric_keys") or call_tool("get_metrics", {**given, "last_n": 0}).get("available_keys")
    return call_tool("get_metrics", {"last_n": -1, **given, "metric_keys": keys})


def _write_csv(reply: Mapping[str, Any]) -> None:
    def as_text(cell: str) -> str:
        """Prefixes a name that begins like a formula, so that a spreadsheet does not run it."""
        return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell

    writer = csv_module.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["run_id", "behavior", "metric", "step", "value"])
    for key, points in reply["metrics"].items():
        names = [as_text(name) for name in (reply["run_id"], reply["behavior_name"], key)]
        writer.writerows([*names, point["step"], point["value"]] for point in points)
