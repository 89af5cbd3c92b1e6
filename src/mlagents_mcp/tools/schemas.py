"""The tools' JSON schemas, as short as they can be: a model reads them in every conversation."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from mlagents_mcp.tools.tool import Tool


def _plain(schema: Any, definitions: dict[str, Any]) -> Any:
    """References written out, since several clients do not follow them, and titles dropped."""
    if isinstance(schema, list):
        return [_plain(inner, definitions) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        target = {
            key: value for key, value in definitions[schema["$ref"].rpartition("/")[2]].items() if key != "description"
        }
        return _plain(target | {key: value for key, value in schema.items() if key != "$ref"}, definitions)
    plain = {}
    for key, value in schema.items():
        if key == "properties":
            plain[key] = {name: _plain(inner, definitions) for name, inner in value.items()}
        elif key == "default":
            plain[key] = value
        elif key not in ("title", "$defs", "pattern") and (key, value) != ("additionalProperties", True):
            plain[key] = _plain(value, definitions)
    return plain


def _of(schema: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = _plain(schema, schema.get("$defs", {}))
    plain.pop("description", None)
    return plain


def input_schema(tool: Tool) -> dict[str, Any]:
    schema = _of(tool.arguments.model_json_schema())
    if tool.name == "start_campaign":
        # force_training describes a job's arguments, and twice more would be a fifth of all the text there is.
        properties = schema["properties"]
        job = properties["jobs"]["anyOf"][0]["items"]
        named = {name: job["properties"][name] for name in ("config_path", "run_id", "env_path", "init_from", "after")}
        brief = {"type": "object", "properties": named, "required": job["required"]}
        properties["jobs"]["anyOf"][0]["items"] = brief
        properties["sweep"]["anyOf"][0]["properties"]["job"] = {
            "type": "object",
            "description": "force_training arguments, without run_id.",
        }
    return schema


@cache
def _reply_schema(reply: Any) -> dict[str, Any]:
    return _of(TypeAdapter(reply).json_schema(mode="serialization"))


def output_schema(tool: Tool) -> dict[str, Any]:
    return _reply_schema(tool.reply)
