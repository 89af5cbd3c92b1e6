"""Commands whose arguments come as a document: a campaign's YAML file, or JSON for any tool."""

import json as json_module
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.cli.flags import Json
from mlagents_mcp.cli.run_tool import refuse, run_tool
from mlagents_mcp.cli.yaml_arguments import arguments_in
from mlagents_mcp.tools.calling import tool_named
from mlagents_mcp.trainer.config import document


def start_campaign(
    file_or_name: Annotated[str, Parameter(help="A YAML file with start_campaign's arguments, or a campaign's name.")],
    *,
    dry_run: Annotated[bool, Parameter(negative="", help="Check and show the plan, and start nothing.")] = False,
    max_parallel: Annotated[int | None, Parameter(help="Most runs at once.")] = None,
    max_minutes: Annotated[float | None, Parameter(help="Then every run is saved and stopped.")] = None,
    min_free_gb: Annotated[float | None, Parameter(help="Memory to leave free.")] = None,
    json: Json = False,
) -> int:
    path = Path(file_or_name).expanduser()
    try:
        is_file = path.is_file() or path.suffix.lower() in (".yaml", ".yml")
        given = read_campaign(path) if is_file else {"name": file_or_name}
    except Failure as failure:
        return refuse(failure, json)
    limits = {"max_parallel": max_parallel, "max_minutes": max_minutes, "min_free_gb": min_free_gb}
    given |= {name: value for name, value in limits.items() if value is not None}
    return run_tool("start_campaign", given | ({"dry_run": True} if dry_run else {}), json)


def read_campaign(path: Path) -> dict[str, Any]:
    given = {"name": path.stem} | arguments_in(document.read(path))
    if given.keys() == {"name"}:
        fix = "Add one; or give a campaign's name to continue it."
        raise Failure("campaign_invalid", f"{path} has no jobs, sweep or auto.", fix)
    return given


def call(
    tool: Annotated[str, Parameter(help="Such as check_step.")],
    arguments: Annotated[str, Parameter(help="A JSON object.")] = "{}",
) -> int:
    try:
        tool_named(tool)
        given = dict(json_module.loads(arguments))
    except Failure as failure:
        return refuse(failure, json=True)
    except (ValueError, TypeError) as problem:
        message = f"The arguments are not a JSON object: {problem}."
        return refuse(Failure("invalid_argument", message, "Quote them for your shell."), json=True)
    return run_tool(tool, given, json=True)
