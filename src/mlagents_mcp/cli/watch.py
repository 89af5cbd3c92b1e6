"""The command that follows runs live."""

import json as json_module
import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mlagents_mcp.cli import render
from mlagents_mcp.cli.run_tool import FAILED, call_tool

_SECONDS = 1.0


def status_table(statuses: Sequence[Mapping[str, Any]]) -> Group:
    """Returns a progress row for each run, with its warnings and errors below."""
    table = Table.grid(padding=(0, 1))
    remarks = []
    for status in map(render.printable, statuses):
        step, goal, eta = status["current_step"], status["max_steps"], status["eta_seconds"]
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


def watch(
    *run_ids: Annotated[str, Parameter(help="Default: every run that is live, or starts meanwhile.")],
    json: Annotated[bool, Parameter(negative="", help="Print each change of status as a line of JSON.")] = False,
) -> int:
    watched = dict.fromkeys(run_ids or _live_runs(), "")
    if not watched:
        render.errors.print("No run is live. `mlagents-mcp runs` lists those that have ended.")
        return 0
    animated = render.out.is_terminal and not json
    console = render.out if animated else render.errors
    try:
        with Live(console=console, auto_refresh=False, transient=not animated) as live:
            while True:
                statuses = [call_tool("get_run_status", {"run_id": run_id}) for run_id in watched]
                for status in statuses:
                    if "error" in status:
                        render.show("get_run_status", status)
                        return FAILED
                    seen = repr([status[key] for key in ("phase", "current_step", "health")])
                    if not animated and seen != watched[status["run_id"]]:
                        print(json_module.dumps(status), flush=True) if json else render.out.print(
                            status_table([status])
                        )
                    watched[status["run_id"]] = seen
                if animated:
                    live.update(status_table(statuses), refresh=True)
                new = [run_id for run_id in ([] if run_ids else _live_runs()) if run_id not in watched]
                watched |= dict.fromkeys(new, "")
                if not new and all(status["status"] != "running" for status in statuses):
                    return 0 if all(status["status"] == "completed" for status in statuses) else FAILED
                time.sleep(_SECONDS)
    except KeyboardInterrupt:
        render.errors.print("Training goes on. `mlagents-mcp stop RUN_ID` stops and saves it.")
        return 130
