"""docs/tools.md, made from the tools' schemas. Run as a script, it writes the page."""

from pathlib import Path

from mlagents_mcp.cli.commands import COMMANDS
from mlagents_mcp.tools.catalog import TOOLS

PAGE = Path(__file__).parents[2] / "docs" / "tools.md"
_HEAD = """\
# Tools

<!-- Generated: uv run python tests/support/tools_page.py -->

Your MCP client shows each tool's description and schemas, and `--help` shows the same for a command. An argument in **bold** is
required. [Replies](replies.md) explains what they return.

| Tool | Command | Arguments |
|---|---|---|"""
_OWN_COMMANDS = {"improve_model": "auto", "start_campaign": "campaign start"}


def _row(tool):
    commands = {command.tool: name for name, command in COMMANDS.items()} | _OWN_COMMANDS
    fields = tool.arguments.model_fields
    shared = TOOLS["force_training"].arguments.model_fields if tool.name == "resume_training" else {}
    names = [f"**{name}**" for name, field in fields.items() if field.is_required()]
    names += [name for name, field in fields.items() if not field.is_required() and name not in shared]
    names += ["and those of force_training but for seed and init_from"] * bool(shared)
    return f"| `{tool.name}` | {f'`{commands[tool.name]}`' if tool.name in commands else ''} | {', '.join(names)} |"


def page():
    return "\n".join([_HEAD, *map(_row, TOOLS.values()), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
