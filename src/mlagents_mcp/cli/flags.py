"""Turns a tool's arguments into a command's flags."""

import inspect
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from cyclopts import Parameter
from pydantic.fields import FieldInfo

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.cli import run_tool as running
from mlagents_mcp.cli.commands import COMMANDS
from mlagents_mcp.cli.yaml_arguments import flag_value
from mlagents_mcp.tools.catalog import TOOLS

Json = Annotated[bool, Parameter(negative="", help="Print the tool's own reply, whole.")]

_OPPOSITES = {
    "league": "--no-league",
    "no_graphics": "--graphics",
    "deterministic": "--sample",
    "wait": "--no-wait",
    "return_if_broken": "--no-return-if-broken",
}
_MAY_BE_OBJECTS = ("init_from", "start_from", "model", "opponent", "opponents", "models", "goal")
_SET_INTO = {"force_training": "overrides", "resume_training": "overrides", "update_config": "updates"}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "update_config": {"updates": {}},
}
_OUTPUT = Annotated[Path | None, Parameter(alias="-o", help="Where to save the PNG.")]
_EXTRA: dict[str, dict[str, Any]] = {
    "get_metrics": {"csv": Annotated[bool, Parameter(negative="", help="Every point of every curve, as CSV.")]},
    "plot_metrics": {"output": _OUTPUT},
    "explain_model": {"output": _OUTPUT},
}
_SET = Annotated[
    list[str] | None,
    Parameter(negative="", help="dotted.key=value, such as behaviors.Walker.max_steps=1e6. May repeat."),
]


def _kind(field: FieldInfo) -> Any:
    """Returns the flag's type, or `dict` for a flag whose value is written as YAML."""
    union = get_origin(field.annotation) in (Union, UnionType)
    kinds = [kind for kind in get_args(field.annotation) if kind is not NoneType] if union else [field.annotation]
    kind = get_args(kinds[0])[0] if get_origin(kinds[0]) is Annotated else kinds[0]
    if len(kinds) > 1:
        return str
    if get_origin(kind) is list:
        return list[str]
    return kind if kind in (str, int, float, bool) or get_origin(kind) is Literal else dict


def _parameter(tool: str, name: str, field: FieldInfo, positional: bool) -> inspect.Parameter:
    kind, usual = _kind(field), _DEFAULTS.get(tool, {}).get(name, None if field.is_required() else field.default)
    text = f"{field.description}{' As YAML or JSON.' if kind is dict else ''}"
    text += f" Default: {usual}." if usual and kind is not bool else ""
    opposite = "--yes" if (tool, name) == ("prune_runs", "dry_run") else _OPPOSITES.get(name, "")
    required = field.is_required() and usual is None
    shown = str if kind is dict else kind
    settings = Parameter(
        help=text,
        alias="--env" if name == "env_path" else None,  # as mlagents-learn calls it
        negative=opposite,
        allow_leading_hyphen=name == "env_args",
        show_default=False,
        show=name != "poll_interval",
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.POSITIONAL_OR_KEYWORD if positional else inspect.Parameter.KEYWORD_ONLY,
        annotation=Annotated[shown if required else shown | None, settings],
        default=inspect.Parameter.empty if required else None,
    )


def name_or_object(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [name_or_object(key, one) for one in value]
    return flag_value(key, value) if key in _MAY_BE_OBJECTS and value[:1] == "{" else value


def command_function(name: str) -> Callable[..., int]:
    """Builds the function for a command, with a signature from which cyclopts derives its flags."""
    command = COMMANDS[name]
    fields = TOOLS[command.tool].arguments.model_fields
    order = [*command.positional, *(field for field in fields if field not in command.positional)]
    parameters = [_parameter(command.tool, field, fields[field], field in command.positional) for field in order]
    extra = {**_EXTRA.get(command.tool, {}), **({"set": _SET} if command.tool in _SET_INTO else {}), "json": Json}
    for flag, annotation in extra.items():
        default = False if get_args(annotation)[0] is bool else None
        keyword = inspect.Parameter(flag, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
        parameters.append(keyword)
    signature = inspect.Signature(parameters)

    def function(*args: Any, **flags: Any) -> int:
        given = {key: value for key, value in signature.bind(*args, **flags).arguments.items() if value is not None}
        options = {flag: given.pop(flag, None) for flag in extra}
        try:
            for key, text in given.items():
                given[key] = flag_value(key, text) if _kind(fields[key]) is dict else name_or_object(key, text)
            for assignment in options.pop("set", None) or ():
                key, equals, text = assignment.partition("=")
                if not equals:
                    raise Failure("invalid_argument", f"--set {assignment} has no value.", "Write it as key=value.")
                given.setdefault(_SET_INTO[command.tool], {})[key] = flag_value("overrides", text)
        except Failure as failure:
            return running.refuse(failure, options["json"])
        return running.run_tool(command.tool, {**_DEFAULTS.get(command.tool, {}), **given}, **options)

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function
