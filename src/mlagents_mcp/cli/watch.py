"""The command that follows runs live."""

import json as json_module
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mlagents_mcp.cli import render
from mlagents_mcp.cli.commands import for_terminal
from mlagents_mcp.cli.run_tool import FAILED, call_tool

_SECONDS = 1.0
_WATCHED_KEYS = ("run_id", "campaign", "status", "stage", "phase", "current_step", "health")


def status_table(statuses: Sequence[Mapping[str, Any]]) -> Group:
    """Returns a progress row for each run, with its warnings and errors below."""
    table = Table.grid(padding=(0, 1))
    remarks = []
    for status in map(render.printable, statuses):
        eta = status.get("eta_seconds")
        if "stage" in status:
            word = status["stage"] if status["status"] == "running" else status["status"]
            said = [f"Campaign {status['campaign']}: {word}.", status.get("detail", ""), status.get("report", "")]
            said.append(f"About {render.duration(eta)} left." if eta else "")
            remarks.append(Text(for_terminal(" ".join(filter(None, said))), render.STYLES[status["status"]]))
            continue
        step = status["current_step"]
        goal = status["max_steps"]
        word = status["phase"].replace("_", " ") if status["status"] == "running" else status["status"]
        table.add_row(
            Text(status["run_id"], "bold"),
            Text(word, render.STYLES[status["status"]]),
            ProgressBar(total=goal or 1, completed=step if goal else 0, width=16),
            Text(f"{step:,}" + (f"/{goal:,}" if goal else "")),
            Text(render.sparkline(status.get("reward_trend", []))),
            Text(render.duration(eta) if eta else ""),
            Text(status["health"], render.STYLES.get(status["health"], "dim")),
        )
        for finding in status.get("findings", []):
            if finding["severity"] != "info":
                remark = f"{status['run_id']}: {finding['code']}: {finding['message']}"
                remarks.append(Text(remark, render.STYLES[finding["severity"]]))
        if "detail" in status:
            remarks.append(Text(f"{status['run_id']}: {status['detail']}", "dim"))
    return Group(table, *remarks)


def _live_runs() -> list[str]:
    return [run["run_id"] for run in call_tool("list_runs", {"status_filter": "running", "last_n": -1}).get("runs", [])]


def _look(names: Iterable[str]) -> list[dict[str, Any]]:
    """A campaign is followed by those of its runs that are training."""
    statuses = []
    for name in names:
        statuses.append(status := call_tool("get_run_status", {"run_id": name}))
        if "stage" in status:
            runs = call_tool("get_campaign", {"name": name, "limit": -1}).get("runs", [])
            statuses += _look(run["run_id"] for run in runs if run.get("phase") not in (None, "queued"))
    return statuses


def watch(
    *run_ids: Annotated[
        str, Parameter(help="Runs or campaigns. Default: every run that is live, or starts meanwhile.")
    ],
    json: Annotated[bool, Parameter(negative="", help="Print each change of status as a line of JSON.")] = False,
) -> int:
    watched = list(run_ids or _live_runs())
    if not watched:
        render.errors.print("No run is live. `mlagents-mcp runs` lists those that have ended.")
        return 0
    animated = render.out.is_terminal and not json
    shown: set[str] = set()
    try:
        with Live(
            console=render.out if animated else render.errors, auto_refresh=False, transient=not animated
        ) as live:
            while True:
                statuses = _look(watched)
                for status in statuses:
                    if "error" in status:
                        render.show("get_run_status", status)
                        return FAILED
                    seen = repr([status.get(key) for key in _WATCHED_KEYS])
                    if json and seen not in shown:
                        print(json_module.dumps(status), flush=True)
                    elif not animated and seen not in shown:
                        render.out.print(status_table([status]))
                    shown.add(seen)
                if animated:
                    live.update(status_table(statuses), refresh=True)
                new = [run_id for run_id in ([] if run_ids else _live_runs()) if run_id not in watched]
                watched += new
                if not new and all(status["status"] != "running" for status in statuses):
                    return 0 if all(status["status"] == "completed" for status in statuses) else FAILED
                time.sleep(_SECONDS)
    except KeyboardInterrupt:
        render.errors.print("Training goes on. `mlagents-mcp stop NAME` stops and saves it.")
        return 130
