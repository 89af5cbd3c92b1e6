"""The tools' JSON schemas, as short as they can be: a model reads them in every conversation."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from mlagents_mcp.tools.tool import Tool

_BRIEF = {"goal", "opponent", "opponents", "start_from", "curriculum", "slurm"}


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
        named = {
            name: job["properties"][name]
            for name in ("config_path", "run_id", "env_path", "init_from", "after", "tuned", "require")
        }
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


def _rewritten(schema: dict[str, Any], rule: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
    """Applies a rule to a schema and to all inside it, the innermost first."""
    inner = dict(schema)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            inner[key] = _rewritten(schema[key], rule)
    if "anyOf" in schema:
        inner["anyOf"] = [_rewritten(option, rule) for option in schema["anyOf"]]
    if "properties" in schema:
        inner["properties"] = {name: _rewritten(one, rule) for name, one in schema["properties"].items()}
    return rule(inner)


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Null is still accepted, but a model needs to know only that it may leave the argument out."""
    if "anyOf" not in schema or schema.get("default", ...) is not None:
        return schema
    options = [one for one in schema["anyOf"] if one != {"type": "null"}]
    rest = {key: value for key, value in schema.items() if key not in ("anyOf", "default")}
    return (options[0] if len(options) == 1 else {"anyOf": options}) | rest


def _without_empty_default(schema: dict[str, Any]) -> dict[str, Any]:
    """A switch or a list that is left out is off or empty, which goes without saying."""
    return {key: value for key, value in schema.items() if key != "default" or not (value is False or value == [])}


def _in_brief(schema: dict[str, Any]) -> dict[str, Any]:
    """Names the keys of an object in its description, in place of describing each."""
    items = {"items": _type_of(schema["items"])} if "items" in schema else {}
    return _type_of(schema) | items | {"description": f"{schema['description']} {_shape(schema)}"}


def _with_brief_objects(schema: dict[str, Any]) -> dict[str, Any]:
    """These are small, or are spelt out under another argument."""
    if not (found := _BRIEF & set(schema.get("properties", ()))):
        return schema
    return schema | {
        "properties": schema["properties"] | {name: _in_brief(schema["properties"][name]) for name in found}
    }


def listed_input(tool: Tool) -> dict[str, Any]:
    schema = input_schema(tool)
    for rule in (_without_null, _without_empty_default):
        schema = _rewritten(schema, rule)
    if tool.name == "start_campaign":  # above 5,000 bytes, Codex drops all of a schema's descriptions
        properties = schema["properties"]
        job = properties["jobs"]["items"]["properties"]
        job["init_from"]["description"] = "As for force_training; it may name a job."
        sweep = properties["sweep"]["properties"]
        for owner, key in (
            (job, "init_from"),
            (job, "require"),
            (sweep, "space"),
            (properties, "auto"),
        ):
            owner[key] = _in_brief(owner[key])
    return _rewritten(schema, _with_brief_objects)


def _shape(schema: dict[str, Any]) -> str:
    """Returns the keys inside a value, in a form such as `[{step,value}]`, or nothing if it has none."""
    if "properties" in schema:
        keys = (f"{name}:{shape}" if (shape := _shape(inner)) else name for name, inner in schema["properties"].items())
        return f"{{{','.join(keys)}}}"
    for key, form in (("items", "[{}]"), ("additionalProperties", "{{*:{}}}")):
        if isinstance(schema.get(key), dict) and (inner := _shape(schema[key])):
            return form.format(inner)
    return "".join(map(_shape, schema.get("anyOf", ())))


def _type_of(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": list(map(_type_of, schema["anyOf"]))} if "anyOf" in schema else {"type": schema["type"]}


def listed_output(tool: Tool) -> dict[str, Any]:
    """Gives each key its type, and names the keys inside it in a description, which is much shorter."""
    properties = {
        name: _type_of(one) | ({"description": shape} if (shape := _shape(one)) else {})
        for name, one in output_schema(tool)["properties"].items()
    }
    return {"type": "object", "properties": properties}
