"""Prints tool replies for a person to read."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mlagents_mcp.cli.commands import for_terminal

# Markup is off, because the user's names and log lines may contain square brackets.
out = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)

Reply = Mapping[str, Any]

STYLES = {
    **dict.fromkeys(("completed", "ok", "match"), "green"),
    **dict.fromkeys(("stopped", "warning"), "yellow"),
    **dict.fromkeys(("failed", "broken", "error", "mismatch"), "red"),
    **dict.fromkeys(("running", "info"), "cyan"),
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BARS = "▁▂▃▄▅▆▇█"
_STATE = (
    "run_id campaign status stage phase end_reason health current_step max_steps steps_per_second eta_seconds detail "
    "report"
)
_LAUNCH = (
    "run_id status phase pid base_port seed slurm_job resumed_from adapted results_dir trainer archived message detail"
)
_CAMPAIGN = (
    "name status stage detail outcome explanation next_step report eta_seconds trend_of trend plan recoveries "
    "total_runs planned_runs total_steps space runs campaigns "
    "leaderboard:run_id,params,score,interval,seeds,lesson best baseline"
)

# What is shown of each reply, in order. A table's columns follow its name.
_LAYOUTS = {
    "force_training": _LAUNCH,
    "resume_training": f"{_LAUNCH} config_differences",
    "stop_training": "run_id campaign status detail model_saved final_step models",
    "wait_for_completion": f"{_STATE} final_reward",
    "get_run_status": (
        f"{_STATE} learning curriculum env_path config_path seed git_commit pid parents adapted reward_trend "
        "by_behavior league notes checkpoints:steps,file_path"
    ),
    "list_runs": (
        "runs:run_id,status,end_reason,health,learning,current_step,max_steps "
        "runs:run_id,started,score,deployed,note total"
    ),
    "diagnose_run": "run_id status end_reason health learning judged_on verdict time_split",
    "get_metrics": "run_id behavior_name metrics available_keys",
    "compare_runs": "metric_key ranked_over_steps ranking groups settings_differences",
    "export_model": "run_id behavior_name final_model best_model best_step best_score init_path evaluations",
    "inspect_agents": (
        "agents:asset,object_name,behavior_name,behavior_type,model agents:asset,object_name,verdict,reason,trained_by "
        "other_models:path,observations,referenced_by environment_parameters unreadable"
    ),
    "explain_model": (
        "summary reward.by_ending reward.sizes reward.parts actions observations custom_stats baselines path"
    ),
    "deploy_levels": "levels:name,model,wanted,reached,interval,destination,archived counted next_step",
    "build_game": "env_path scene target reused",
    "create_config": "config_path launch next_step",
    "measure_speed": "trials best bottleneck shares",
    "plot_metrics": "path",
    "write_report": "path",
    "restore_archived": "entries:archive_id,kind,origin,bytes total restored run_id path archived",
    **dict.fromkeys(("improve_model", "start_campaign", "get_campaign", "stop_campaign"), _CAMPAIGN),
}
_LABELS = {
    "reward_trend": "last rewards",
    "eta_seconds": "time left",
    "current_step": "step",
    "steps_per_second": "steps a second",
}
_WHEN_EMPTY = {"entries": "The archive is empty.", "campaigns": "There are no campaigns."}
_NO_WRAP = (" ", "run_id", "archive_id")  # columns that a person pastes into the next command
_LONGEST_WORD = 28
_GAP = 3
_SIDE_BY_SIDE = 3  # behaviors that get a column each, since a row of their many fields is wider than a terminal
_SHOWN_LAST = ("error", "code", "fix", "findings", "caveats", "note")


def printable(value: Any) -> Any:
    """Spells out control characters in every text of a reply, so that no name from a file can steer the terminal."""
    if isinstance(value, str):
        return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", value.replace("\r\n", "\n"))
    if isinstance(value, Mapping):
        return {printable(key): printable(inner) for key, inner in value.items()}
    return list(map(printable, value)) if isinstance(value, list) else value


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def sparkline(points: Sequence[Reply]) -> str:
    values = [point["value"] for point in points if point["value"] is not None]
    if not values:
        return ""
    low, span = min(values), (max(values) - min(values)) or 1
    bars = "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values[-40:])
    return f"{values[0]:.4g} {bars} {values[-1]:.4g}"


def _stat(stat: float | Reply) -> str:
    if not isinstance(stat, Mapping):
        return f"{stat:.6g}"
    means = [stat.get("mean"), *([stat["current_mean"]] if "current_mean" in stat else [])]
    return " against ".join("never sent" if mean is None else f"{mean:.3g}" for mean in means)


def _text(key: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if key in ("detail", "reason", "verdict", "next_step"):
        return for_terminal(value)
    if key in ("model", "opponent") and isinstance(value, dict):
        return " at ".join(str(value[name]) for name in ("run_id", "checkpoint") if name in value)
    if key == "trained_by":
        return " at ".join(_text(name, value[name]) for name in ("run_id", "step") if value.get(name))
    if key == "custom_stats":
        return "\n".join(f"{name}: {_stat(stat)}" for name, stat in value.items())
    if key == "shares":
        return "\n".join(f"{_label(name)} {share:.0%}" for name, share in value.items())
    if key == "observations" and isinstance(value, list) and all(isinstance(one, dict) for one in value):
        return "\n".join(f"{one['name']}: {' x '.join(map(str, one['shape']))}" for one in value)
    if key == "eta_seconds":
        return duration(value)
    if key == "bytes":
        return f"{value:,} ({value / 2**20:,.1f} MB)"
    if isinstance(value, int):
        return f"{value:,}" if "step" in key else str(value)
    if isinstance(value, float):
        return f"{value:,.6g}"
    if isinstance(value, list) and value and isinstance(value[0], dict) and value[0].keys() == {"step", "value"}:
        return sparkline(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(map(for_terminal, value) if key == "plan" else value)
    if isinstance(value, dict):
        texts = {name.removeprefix("hyperparameters."): _text(name, inner) for name, inner in value.items()}
        return "\n".join(f"{name}: {', '.join(text.splitlines())}" for name, text in texts.items() if text)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cell(key: str, value: Any) -> Text:
    text = _text(key, value)
    return Text(text, STYLES.get(text, "") if key in ("status", "health", "verdict") else "")


def _label(key: str) -> str:
    return _LABELS.get(key, key.replace("_", " "))


def _least_width(column: str, texts: Iterable[str]) -> int:
    """A column is readable if no word or number in it is broken. Only a long path may be."""
    if column == "reason":
        return _LONGEST_WORD
    words = (word for text in texts for word in (text.splitlines() if column in _NO_WRAP else text.split()))
    longest = max(map(cell_len, words), default=0)
    return longest if column in _NO_WRAP else min(_LONGEST_WORD, longest)


def _table(title: str, rows: Sequence[Reply], columns: Iterable[str], *, users_names: bool = False) -> Table:
    """With `users_names`, the columns are behaviors, whose names say nothing of how to show a value."""
    shown = [column for column in columns if any(row.get(column) not in (None, []) for row in rows)]
    labels = [Text(column if users_names else _label(column)) for column in shown]
    rows = [{**row, "status": "queued"} if row.get("phase") == "queued" else row for row in rows]
    cells = [[_cell("" if users_names else column, row.get(column)) for column in shown] for row in rows]
    widths = [
        _least_width(column, (text.plain for text in texts))
        for column, *texts in zip(shown, labels, *cells, strict=True)
    ]
    fits = sum(widths) + _GAP * (len(widths) - 1) <= out.width
    table = Table(
        title=f"\n{_label(title)}",
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        show_header=fits,
    )
    if not fits:  # each row then becomes its first cell, with the rest on lines below it
        table.add_column(overflow="fold")
        for first, *rest in cells:
            named = zip(labels[1:], rest, strict=True)
            table.add_row(Text(first.plain, "bold"))
            table.add_row(
                Padding(
                    Text(", ").join(Text.assemble((label.plain, "dim"), " ", cell) for label, cell in named if cell),
                    (0, 0, 0, 2),
                )
            )
        return table
    spare = out.width - _GAP * (len(widths) - 1) - sum(widths)
    wanted = [
        max(cell_len(line) for text in texts for line in text.plain.split("\n"))
        for texts in zip(labels, *cells, strict=True)
    ]
    # The narrow columns get all that they want first, and the others share the rest.
    for done, place in enumerate(sorted(range(len(shown)), key=lambda place: wanted[place] - widths[place])):
        extra = min(wanted[place] - widths[place], spare // (len(shown) - done))
        widths[place] += extra
        spare -= extra
    for label, width in zip(labels, widths, strict=True):
        table.add_column(label, overflow="fold", width=width)
    for row in cells:
        table.add_row(*row)
    return table


def _at(reply: Reply, path: str) -> Any:
    outer, _, inner = path.partition(".")
    return reply.get(outer, {}).get(inner) if inner else reply.get(outer)


def _fields(reply: Reply, layout: Iterable[str]) -> None:
    """Prints a reply's fields. Plain values get their own lines, so that a path can be copied in one piece."""
    entries = [
        (path.replace(".", " "), columns, value)
        for path, _, columns in (entry.partition(":") for entry in layout)
        if (value := _at(reply, path)) not in (None, "", [], {})
    ]
    width = max((len(_label(key)) for key, *_ in entries), default=0) + 2
    for key, columns, value in entries:
        if isinstance(value, list) and isinstance(value[0], dict) and "value" not in value[0]:
            every = dict.fromkeys(name for row in value for name in row)
            out.print(_table(key, value, columns.split(",") if columns else every))
        elif key in ("summary", "verdict"):
            out.print(value)
        elif key == "by_behavior" and len(value) <= _SIDE_BY_SIDE:
            names = dict.fromkeys(name for row in value.values() for name, inner in row.items() if _text(name, inner))
            rows = [{" ": _label(name)} | {one: _text(name, value[one].get(name)) for one in value} for name in names]
            out.print(_table(key, rows, (" ", *value), users_names=True))
        elif key == "settings_differences":  # a value may be a whole curriculum, which no column can hold
            out.print(f"\n{_label(key)}", style="bold")
            for setting, by_run in value.items():
                lines = (f"  {run_id}: {_text('', own) or 'not set'}" for run_id, own in by_run.items())
                out.print("\n".join([setting, *lines]), soft_wrap=True)
        elif isinstance(value, dict) and all(isinstance(row, dict) for row in value.values()):
            rows = [{" ": name, **row} for name, row in value.items()]
            names = dict.fromkeys(name for row in rows for name in row)
            out.print(_table(key, rows, names))
        else:
            cell = _cell(key, value)
            cell.plain = cell.plain.replace("\n", "\n" + " " * width)
            out.print(Text.assemble((_label(key).ljust(width), "dim"), cell), soft_wrap=True)


def findings(found: Iterable[Reply], console: Console = out) -> None:
    for finding in found:
        heading = (f"{finding['severity']} {finding['code']}", f"bold {STYLES[finding['severity']]}")
        console.print(Text.assemble("\n", heading, f"  {finding['message']}"))
        if finding["evidence"]:
            console.print(Padding(Text(finding["evidence"], "dim"), (0, 0, 0, 2), expand=False))
        console.print(Padding(Text(f"Fix: {for_terminal(finding['fix'])}"), (0, 0, 0, 2), expand=False))


def ask_for_play(reply: Reply) -> None:
    reply = printable(reply)
    findings(reply.get("findings", []), errors)
    errors.print(Text(for_terminal(reply["note"]), "bold"), soft_wrap=True)


def _failure(reply: Reply) -> None:
    found = reply.get("findings", [])
    if all(finding["message"] != reply["error"] for finding in found):
        errors.print(Text(for_terminal(reply["error"]), "bold red"), soft_wrap=True)
    if stats := reply.get("comparison", {}).get("custom_stats"):
        errors.print(_text("custom_stats", stats), soft_wrap=True)
    findings(found, errors)
    if "fix" in reply and all(finding["fix"] != reply["fix"] for finding in found):
        errors.print(for_terminal(reply["fix"]), soft_wrap=True)
    for key in ("available_configs", "available_keys", "note"):
        if reply.get(key):
            errors.print(_text(key, reply[key]), style="dim", soft_wrap=True)


def show(tool: str, reply: Reply) -> None:
    reply = printable(reply)
    if "error" in reply:
        _failure(reply)
        return
    if tool == "get_training_logs":
        print("".join(f"{line}\n" for line in reply["log_lines"]), end="")
    elif tool == "get_config":
        print(yaml.safe_dump(reply["config"], sort_keys=False, allow_unicode=True), end="")
    elif tool == "update_config":
        print(reply["diff"].rstrip() or "Nothing changes.")
        print(f"Wrote {reply['config_path']}." if reply["written"] else "Nothing was written.")
    elif empty := next((text for key, text in _WHEN_EMPTY.items() if reply.get(key) == []), None):
        out.print(empty)
    else:
        _fields(reply, _LAYOUTS[tool].split() if tool in _LAYOUTS else [key for key in reply if key not in _SHOWN_LAST])
    findings(reply.get("findings", []))
    compared = reply["comparison"].values() if tool == "compare_runs" else ()
    unread = [entry["error"] for entry in compared if "error" in entry]
    skipped = reply.get("speedups", {}).get("skipped", {})
    # The allocator is skipped on every machine but Linux, and nothing can be done about that.
    unread += [f"The speed-up `{name}` was skipped. {why}" for name, why in skipped.items() if name != "allocator"]
    for remark in (*unread, *reply.get("caveats", []), *([reply["note"]] if "note" in reply else [])):
        (errors if tool == "get_training_logs" else out).print(for_terminal(remark), style="italic", soft_wrap=True)
