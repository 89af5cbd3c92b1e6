"""All that programs may rely on, a line for each thing. Run as a script, it adds the new lines to the snapshot."""

import json
import re
import sys
from pathlib import Path
from typing import get_args

import mlagents_mcp
from mlagents_mcp.base.codes import Code
from mlagents_mcp.cli.app import COMMAND_NAMES, build
from mlagents_mcp.tools.catalog import TOOLS
from mlagents_mcp.tools.schemas import input_schema, output_schema

SNAPSHOT = Path(__file__).parents[1] / "promises" / "interface.txt"
_LIMITS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "minItems", "maxItems", "maxLength")


def source_text():
    return "\n".join(path.read_text(encoding="utf-8") for path in Path(mlagents_mcp.__file__).parent.rglob("*.py"))


def all_codes():
    return set(get_args(Code))


def all_settings():
    return set(re.findall(r'"(MLAGENTS_(?!MCP_)[A-Z_]+[A-Z])"', source_text()))


def _shape(schema, tool, side, path=""):
    name = f"{tool} {path or '.'}"
    for option in schema.get("anyOf", ()):
        yield from _shape(option, tool, side, path)
    if "type" in schema:
        yield f"{side} {name} {schema['type']}"
    yield from (f"{side} {name} = {value}" for value in schema.get("enum", ()))
    if side == "takes":
        yield from (f"requires {name} {key} {schema[key]}" for key in _LIMITS if key in schema)
        yield from (f"requires {name} {key}" for key in schema.get("required", ()))
        if schema.get("default") is not None:
            yield f"takes {name} default {json.dumps(schema['default'])}"
    for key, inner in schema.get("properties", {}).items():
        yield f"{side} {tool} {path}.{key}"
        yield from _shape(inner, tool, side, f"{path}.{key}")
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _shape(schema[key], tool, side, f"{path}[]")


def _flags(name):
    command = build(name.split())
    for word in name.split():
        command = command[word]
    for argument in command.assemble_argument_collection():
        yield from (f"command {name} {flag}" for flag in argument.names if flag.startswith("-"))
        if argument.index is not None:
            yield f"command {name} #{argument.index} {argument.field_info.name}"


def promises():
    found = {f"code {code}" for code in all_codes()} | {f"setting {name}" for name in all_settings()}
    for name, tool in TOOLS.items():
        found |= {
            f"tool {name}",
            *_shape(input_schema(tool), name, "takes"),
            *_shape(output_schema(tool), name, "gives"),
        }
    for name in COMMAND_NAMES:
        found |= {f"command {name}", *_flags(name)}
    # A key that has a type needs no line of its own.
    return found - {line.rpartition(" ")[0] for line in found if line.startswith(("takes", "gives"))}


def promised():
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


def breaks(before, now):
    """An offer that has gone, or a new demand on an argument that callers already had."""
    arguments = {tuple(line.split()[1:3]) for line in before if line.startswith("takes ")}
    demands = {line for line in now - before if line.startswith("requires ") and tuple(line.split()[1:3]) in arguments}
    return sorted({line for line in before - now if not line.startswith("requires ")} | demands)


if __name__ == "__main__":
    if broken := breaks(promised(), promises()):
        sys.exit("\n".join(["These would break programs written for a release:", *broken]))
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(promises())), encoding="utf-8")
