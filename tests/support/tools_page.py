"""docs/tools.md, made from the tools' schemas. Run as a script, it writes the page."""

import json
from pathlib import Path

from mlagents_mcp.cli.commands import COMMANDS
from mlagents_mcp.tools.catalog import TOOLS
from mlagents_mcp.tools.replies import Reply, RunState
from mlagents_mcp.tools.schemas import input_schema, output_schema

PAGE = Path(__file__).parents[2] / "docs" / "tools.md"
_HEAD = """\
# Tools

<!-- Generated: uv run python tests/support/tools_page.py -->

[Replies](replies.md) explains failures, findings and a run's state. An argument in **bold** is required. A launch
argument that is left out is as the config says, or on resume as last time; the default shown applies last.
"""
_EFFECTS = {"reads": "Read-only", "adds": "Changes nothing that exists", "destroys": "Destructive"}


def _type(schema):
    if "anyOf" in schema:
        return " or ".join(_type(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    return f"list of {schema['items'].get('type', 'value')}s" if "items" in schema else schema["type"]


def _rows(schema, prefix=""):
    for option in schema.get("anyOf", ()):
        yield from _rows(option, prefix)
    for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(key), dict):
            yield from _rows(schema[key], prefix + mark)
    for key, inner in schema.get("properties", {}).items():
        name = f"{prefix}.{key}".lstrip(".")
        shown = f"**`{name}`**" if key in schema.get("required", ()) else f"`{name}`"
        default = "" if inner.get("default") in (None, "", []) else f"`{json.dumps(inner['default'])}`"
        yield f"| {shown} | {_type(inner)} | {default} | {inner['description'].replace('*', '&ast;')} |"
        yield from _rows(inner, name)


def _section(tool, seen):
    commands = [name for name, command in COMMANDS.items() if command.tool == tool.name]
    command = f" Command: `{commands[0]}`." if commands else ""
    rows = list(_rows(input_schema(tool)))
    if tool.name == "resume_training":
        rows = [row for row in rows if row not in seen or "**" in row]
        rows.append("| | | | And those of `force_training`, but for `seed` and `init_from`. |")
    seen.update(rows)
    keys = list(output_schema(tool)["properties"])
    has_state = RunState.__annotations__.keys() <= set(keys)
    own = [f"`{key}`" for key in keys if key not in (RunState if has_state else Reply).__annotations__]
    return "\n".join(
        [
            f"## {tool.name}\n\n{tool.description}\n\n{_EFFECTS[tool.effect]}.{command}\n",
            "| Argument | Type | Default | Meaning |\n|---|---|---|---|",
            *rows,
            f"\nReply: {', '.join(['the state of the run'] * has_state + own)}.\n",
        ]
    )


def page():
    seen = set()
    return "\n".join([_HEAD, *(_section(tool, seen) for tool in TOOLS.values())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
