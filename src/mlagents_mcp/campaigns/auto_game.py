"""Choosing where an auto campaign plays: in a build that it is given or makes, or in the Editor."""

from dataclasses import replace
from typing import Any, NamedTuple

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.request import Auto
from mlagents_mcp.game.build import Builder
from mlagents_mcp.game.editor import NotYet
from mlagents_mcp.game.relay import Relay
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.game import game_in
from mlagents_mcp.trainer.config.settings import behavior_names


class Game(NamedTuple):
    """Where it plays, and why. An empty `env_path` is the Editor."""

    env_path: str
    why: str = ""
    findings: tuple[Finding, ...] = ()


def choose_game(project: Project, auto: Auto, config: dict[Any, Any], seconds: float, progress: Progress) -> Game:
    if auto.env_path is not None:
        return Game(auto.env_path, "" if auto.env_path else "It plays in the Editor, as you asked.")
    if named := game_in(config).env_path:
        return Game(named, f"It plays {named}, which the config names.")
    builder = Builder(project)
    try:
        request = builder.request(None, None, [auto.behavior_name] if auto.behavior_name else behavior_names(config))
        # While the offer of the Editor stands, the same call must not begin the failed build again.
        result = builder.build(request, seconds, progress, tries_again=not Relay(project).state.address)
    except Failure as failure:
        if failure.code == "scene_needed":
            failure.fix += " Or train the open scene in the Editor, with an empty env_path."
        if failure.code in ("invalid_setting", "scene_needed"):
            raise
        advice = "For faster training, mend that, run build_game, and ask again."
        if failure.code == "compile_error":
            advice += " If the Editor shows that error too, it cannot play until it is mended."
        why = f"It cannot build the game, so it plays in the Editor. {failure.message} {advice}"
        return Game("", why, tuple(replace(finding, severity="warning") for finding in failure.findings))
    if not (result and result.env_path):
        raise NotYet(f"It is building {request.scene}, since a build trains faster. {builder.message}.")
    Relay(project).end_if_owned_by("")
    made = "has not changed since it was built" if result.reused else "it has just built with Unity"
    return Game(result.env_path, f"It plays {request.scene} as it is saved, which {made}: {result.env_path}.")
