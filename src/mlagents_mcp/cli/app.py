"""The command line. Only the command that was asked for is loaded, so that --help is quick."""

import io
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cyclopts import App, CycloptsError, Group

from mlagents_mcp import __version__
from mlagents_mcp.cli.commands import COMMANDS

_HELP = """Launch, watch, diagnose, compare, tune and ship Unity ML-Agents training. With no command, serves MCP.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 timed out, 130 interrupted."""

# Commands that are more than one tool call. Each has its function, its summary and its help group.
_CUSTOM_COMMANDS = {
    "demo": ("demo:demo", "Train a small bundled game, with no Unity.", "Set up"),
    "install-trainer": (
        "install_trainer:install_trainer",
        "Install the trainer that suits the Unity project.",
        "Set up",
    ),
    "auto": ("auto:auto", "Train and ship a better model within some hours.", "Runs"),
    "watch": ("watch:watch", "Follow runs or a campaign live. Ctrl-C leaves them going.", "Look"),
    "campaign start": (
        "document_commands:start_campaign",
        "Start a campaign from a YAML file, or continue one by name.",
        "Runs",
    ),
    "call": ("document_commands:call", "Call any tool with JSON arguments.", "Scripts"),
}
COMMAND_NAMES = (*COMMANDS, *_CUSTOM_COMMANDS)
_PARENT_COMMANDS = {
    "config": ("Create, show or edit a trainer config.", "Set up"),
    "campaign": ("Queues, chains and sweeps.", "Runs"),
}
_GROUPS = {
    name: Group(name, sort_key=place) for place, name in enumerate(("Set up", "Runs", "Look", "Models", "Scripts"))
}


def _function(name: str) -> Callable[..., Any]:
    if name in COMMANDS:
        from mlagents_mcp.cli.flags import command_function

        return command_function(name)
    found: Callable[..., Any] = pkgutil.resolve_name(f"mlagents_mcp.cli.{_CUSTOM_COMMANDS[name][0]}")
    return found


def build(argv: Sequence[str]) -> App:
    """Builds the app with every command listed, but imports only the one that `argv` names."""
    app = App(
        name="mlagents-mcp", help=_HELP, help_format="plaintext", version=__version__, result_action="return_value"
    )
    for name, (summary, group) in _PARENT_COMMANDS.items():
        app.command(App(name=name, help=summary, group=_GROUPS[group]))
    listed = {name: (command.summary, command.group) for name, command in COMMANDS.items()}
    for name, (summary, group) in (listed | {name: own[1:] for name, own in _CUSTOM_COMMANDS.items()}).items():
        *parents, word = name.split()
        function = _function(name) if list(argv[: len(parents) + 1]) == name.split() else lambda: None
        parent = app[parents[0]] if parents else app
        parent.command(function, name=word, help=summary, group=None if parents else _GROUPS[group])
    return app


def run(argv: Sequence[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")  # a pipe on Windows would be cp1252
    try:
        return build(argv)(list(argv), exit_on_error=False) or 0
    except CycloptsError:
        return 2
