"""The command that gets a better model into the game within some hours."""

from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from mlagents_mcp.base.codes import Learner
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.cli.flags import Json, name_or_object
from mlagents_mcp.cli.run_tool import refuse, run_tool
from mlagents_mcp.cli.yaml_arguments import flag_value


def auto(
    build: Annotated[str | None, Parameter(help="A build. Default: it builds the game, or else asks for Play.")] = None,
    *,
    hours: Annotated[float, Parameter(help="How long it may take.", validator=Number(gt=0))],
    editor: Annotated[bool, Parameter(negative="", help="Train in the Editor, after one press of Play.")] = False,
    config_path: Annotated[str | None, Parameter(alias="--config", help="Default: it writes one.")] = None,
    behavior_name: Annotated[str | None, Parameter(help="The behavior to ship, if there are several.")] = None,
    goal: Annotated[str | None, Parameter(help="A statistic of the game, or {metric: NAME, direction: min}.")] = None,
    start_from: Annotated[str | None, Parameter(help="A model, or scratch. Default: the best one that fits.")] = None,
    learner: Annotated[Learner | None, Parameter(help="Default: improved, but stock with --config.")] = None,
    curriculum: Annotated[str | None, Parameter(help="Lessons, as {NAME: {from: EASY, to: REAL}}.")] = None,
    demonstrations: Annotated[str | None, Parameter(help="A .demo file, or a folder of them, to imitate.")] = None,
    destination: Annotated[str | None, Parameter(help="An .onnx path under Assets. Default: the game's model.")] = None,
    rank_only: Annotated[bool, Parameter(negative="", help="Name the best model, and deploy nothing.")] = False,
    name: Annotated[str | None, Parameter(help="The campaign's name. Default: one with the date.")] = None,
    dry_run: Annotated[bool, Parameter(negative="", help="Check and show the plan, and start nothing.")] = False,
    wait_timeout: Annotated[float | None, Parameter(help="Most seconds to wait for training to begin.")] = None,
    json: Json = False,
) -> int:
    try:
        if editor and build:
            raise Failure("invalid_argument", "It trains either a build or in the Editor.", "Leave one of them out.")
        wanted = name_or_object("goal", goal or "")
        start = name_or_object("start_from", start_from or "")
        lessons = flag_value("curriculum", curriculum) if curriculum else None
    except Failure as failure:
        return refuse(failure, json)
    names = {"name": name, "config_path": config_path, "behavior_name": behavior_name, "goal": wanted or None}
    names |= {"start_from": start or None, "learner": learner, "curriculum": lessons, "demonstrations": demonstrations}
    shipping = {"destination": destination, "rank_only": rank_only, "dry_run": dry_run, "wait_timeout": wait_timeout}
    return run_tool(
        "improve_model", {"env_path": "" if editor else build, "max_minutes": 60 * hours, **names, **shipping}, json
    )
