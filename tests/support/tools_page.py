"""docs/tools.md, made from the tools' schemas. Run as a script, it writes the page."""

from pathlib import Path

from mlagents_mcp.cli.commands import COMMANDS
from mlagents_mcp.tools.catalog import TOOLS
from mlagents_mcp.tools.replies import Reply, RunState
from mlagents_mcp.tools.schemas import output_schema

PAGE = Path(__file__).parents[2] / "docs" / "tools.md"
_HEAD = """\
# Tools

<!-- Generated: uv run python tests/support/tools_page.py -->

Your MCP client shows each tool's description and schemas, and `--help` shows the same for a command. An argument in
**bold** is required. [Replies](replies.md) explains failures, findings and the state of a run.

| Tool | Command | Arguments | Reply |
|---|---|---|---|"""
_OWN_COMMANDS = {"improve_model": "auto", "start_campaign": "campaign start"}


def _row(tool):
    commands = {command.tool: name for name, command in COMMANDS.items()} | _OWN_COMMANDS
    fields = tool.arguments.model_fields
    shared = TOOLS["force_training"].arguments.model_fields if tool.name == "resume_training" else {}
    names = [f"**{name}**" for name, field in fields.items() if field.is_required()]
    names += [name for name, field in fields.items() if not field.is_required() and name not in shared]
    names += ["and those of force_training but for seed and init_from"] * bool(shared)
    keys = list(output_schema(tool)["properties"])
    has_state = RunState.__annotations__.keys() <= set(keys)
    own = [key for key in keys if key not in (RunState if has_state else Reply).__annotations__]
    command = f"`{commands[tool.name]}`" if tool.name in commands else ""
    return (
        f"| `{tool.name}` | {command} | {', '.join(names)} | {', '.join(['the state of the run'] * has_state + own)} |"
    )


def page():
    return "\n".join([_HEAD, *map(_row, TOOLS.values()), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
