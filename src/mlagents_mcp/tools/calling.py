"""The one way into a tool, for the server and the command line alike."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.errors import Failure, as_failure, did_you_mean
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools.catalog import TOOLS
from mlagents_mcp.tools.project_root import doubt_about_root
from mlagents_mcp.tools.shortening import fit
from mlagents_mcp.tools.tool import Tool

_MOST_MISTAKES = 5
_UNKNOWN = "extra_forbidden"
_SIZE_ARGUMENTS = (
    "last_n",
    "last_n_rewards",
    "last_n_checkpoints",
    "last_n_lines",
    "last_n_events",
    "max_points",
    "limit",
)


def tool_named(name: str) -> Tool:
    if name not in TOOLS:
        fix = f"{did_you_mean(name, TOOLS)}There are: {', '.join(TOOLS)}."
        raise Failure("unknown_tool", f"There is no tool {name!r}.", fix)
    return TOOLS[name]


def _mentions(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(
        _mentions(inner, kind)
        for inner in get_args(annotation)
        if getattr(annotation, "__origin__", None) not in (list, dict)
    )


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for inner in get_args(annotation) for model in _models_in(inner)]


def _level_of(tool: Tool, place: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """The innermost object on the way to a mistake, and its keys."""
    name, fields = tool.name, tool.arguments.model_fields
    for key in map(str, place):
        if key in fields and (models := _models_in(fields[key].annotation)):
            name, fields = key, models[0].model_fields
    return name, list(fields)


def _decoded(tool: Tool, name: str, value: Any) -> Any:
    """Some clients send an object or a list as JSON text. Text arguments are left alone: a run may be named [1]."""
    field = tool.arguments.model_fields.get(name)
    if field and isinstance(value, str):
        takes_text = _mentions(field.annotation, str)
        takes_object = bool(_models_in(field.annotation))
        openers = ("{", "[", "null") if not takes_text else ("{",) if takes_object else ()
        if value.lstrip().startswith(openers):
            with suppress(ValueError, RecursionError):
                return json.loads(value)
    return value


def parse_arguments(tool: Tool, given: Mapping[str, Any]) -> Arguments:
    try:
        return tool.arguments.model_validate({name: _decoded(tool, name, value) for name, value in given.items()})
    except ValidationError as invalid:
        raise _refusal(tool, invalid) from None


def _refusal(tool: Tool, invalid: ValidationError) -> Failure:
    # Where text, a switch or an object will do, what is wrong inside the object is the news.
    inside = [one for one in invalid.errors() if one["loc"][1:][-1:] not in (("str",), ("bool",))]
    mistakes = sorted(inside or invalid.errors(), key=lambda mistake: mistake["type"] != _UNKNOWN)[:_MOST_MISTAKES]
    said = "; ".join(
        f"{'.'.join(map(str, one['loc']))[:100]}: {'unknown argument' if one['type'] == _UNKNOWN else one['msg']}"
        for one in mistakes
    )
    level, keys = _level_of(tool, mistakes[0]["loc"])
    takes = f"{level} takes: {', '.join(keys)}."
    if mistakes[0]["type"] != _UNKNOWN:
        return Failure("invalid_argument", f"{said}.", takes)
    hint = did_you_mean(str(mistakes[0]["loc"][-1]), keys)
    settings = " Settings of the trainer's config go in overrides." if "overrides" in keys else ""
    return Failure("unknown_argument", f"{said}.", hint + takes + settings)


def failure_reply(failure: Failure) -> dict[str, Any]:
    details = {key: value for key, value in failure.details.items() if key != "evidence"}
    if "evidence" in failure.details:
        details.setdefault("findings", [failure.as_finding()])
    return {"error": failure.message, "code": failure.code, "fix": failure.fix, **details}


def strict_json(reply: Mapping[str, Any]) -> dict[str, Any]:
    """Turns NaN into null, findings and paths into plain values, and bytes of a name that are not UTF-8 into "?"."""
    text = json.dumps(
        reply, ensure_ascii=False, default=lambda value: asdict(value) if isinstance(value, Finding) else str(value)
    )
    plain: dict[str, Any] = json.loads(text.encode(errors="replace"), parse_constant=lambda _: None)
    return plain


def call(tool: Tool, project: Project, args: Arguments, progress: Progress, *, shorten: bool = True) -> dict[str, Any]:
    """Calls a tool. A failure that a user can expect comes back as a reply with `error`, and is not raised."""
    try:
        reply = tool.handler(project, args, progress)
    except (Failure, OSError) as problem:
        reply = failure_reply(as_failure(problem, tool.name))
    if doubt := doubt_about_root(project):
        key = "fix" if "error" in reply else "note"
        reply[key] = f"{doubt} {reply.get(key) or ''}".strip()
    if not shorten:
        return strict_json(reply)
    size_arguments = [name for name in _SIZE_ARGUMENTS if name in tool.arguments.model_fields]
    sized = not args.model_fields_set.isdisjoint(size_arguments)
    return fit(strict_json(reply), tool.whole, size_arguments, sized=sized)
