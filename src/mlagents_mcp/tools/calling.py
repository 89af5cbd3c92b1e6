"""The one way into a tool, for the server and the command line alike."""

import errno
import importlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from mlagents_mcp.errors import Failure, did_you_mean
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.request import Arguments
from mlagents_mcp.tools.catalog import Tool
from mlagents_mcp.tools.fitting import fit

_MOST_MISTAKES = 5
_SIZE_ARGUMENTS = ("last_n", "last_n_rewards", "last_n_checkpoints", "last_n_lines", "max_points", "limit")


def _mentions(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(
        _mentions(inner, kind)
        for inner in get_args(annotation)
        if getattr(annotation, "__origin__", None) not in (list, dict)
    )


def _field_names(annotation: Any) -> set[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {
            name for key, field in annotation.model_fields.items() for name in (key, *_field_names(field.annotation))
        }
    return {name for inner in get_args(annotation) for name in _field_names(inner)}


def parse_arguments(tool: Tool, given: Mapping[str, Any]) -> Arguments:
    values = dict(given)
    for name, value in given.items():
        field = tool.arguments.model_fields.get(name)
        # Some clients send an object or a list as JSON text. A run may well be named "[1]", though.
        openers = (
            ("{",)
            if name == "init_from"
            else ()
            if field is None or _mentions(field.annotation, str)
            else ("{", "[", "null")
        )
        if isinstance(value, str) and value.lstrip().startswith(openers):
            with suppress(ValueError, RecursionError):
                values[name] = json.loads(value)
    try:
        return tool.arguments.model_validate(values)
    except ValidationError as invalid:
        mistakes = sorted(invalid.errors(), key=lambda mistake: mistake["type"] != "extra_forbidden")[:_MOST_MISTAKES]
        unknown = str(mistakes[0]["loc"][-1]) if mistakes[0]["type"] == "extra_forbidden" else None
        said = "; ".join(
            f"{'.'.join(map(str, one['loc']))[:100]}: "
            f"{'unknown argument' if one['type'] == 'extra_forbidden' else one['msg']}"
            for one in mistakes
        )
        known = set(tool.arguments.model_fields) if len(mistakes[0]["loc"]) == 1 else _field_names(tool.arguments)
        hint = did_you_mean(unknown, known - {unknown}) if unknown else ""
        fix = f"{hint}{tool.name} takes: {', '.join(tool.arguments.model_fields)}."
        raise Failure("unknown_argument" if unknown else "invalid_argument", f"{said}.", fix) from None


def failure_reply(failure: Failure) -> dict[str, Any]:
    details = {key: value for key, value in failure.details.items() if key != "evidence"}
    if "evidence" in failure.details:
        details.setdefault("findings", [failure.as_finding()])
    return {"error": failure.message, "code": failure.code, "fix": failure.fix, **details}


def _as_failure(problem: OSError) -> Failure:
    message = f"{problem.strerror or problem}{f': {problem.filename}' if problem.filename else ''}."
    if problem.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failure("disk_full", message, "Free some space, and try again. prune_runs shows what can go.")
    if isinstance(problem, PermissionError) or problem.errno == errno.EROFS:
        return Failure(
            "permission_denied", message, "Make it writable, or close the program that holds it open, and try again."
        )
    return Failure("file_error", message, "Check that path, and try again.")


def strict_json(reply: Mapping[str, Any]) -> dict[str, Any]:
    """NaN becomes null, and findings and paths become plain values."""
    plain: dict[str, Any] = json.loads(to_json(reply, inf_nan_mode="null", fallback=str))
    return plain


def call(tool: Tool, project: Project, args: Arguments, progress: Progress, *, shorten: bool = True) -> dict[str, Any]:
    """A failure that a user can expect is a reply like any other, with `error`."""
    work = getattr(importlib.import_module(f"mlagents_mcp.tools.{tool.module}"), tool.name)
    try:
        reply = work(project, args, progress)
    except Failure as failure:
        reply = failure_reply(failure)
    except OSError as problem:
        reply = failure_reply(_as_failure(problem))
    if not shorten:
        return strict_json(reply)
    size_arguments = [name for name in _SIZE_ARGUMENTS if name in tool.arguments.model_fields]
    return fit(
        strict_json(reply), tool.whole, size_arguments, sized=not args.model_fields_set.isdisjoint(size_arguments)
    )
