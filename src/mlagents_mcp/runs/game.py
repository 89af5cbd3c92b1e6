"""The game's settings as a trainer config gives them."""

from typing import Any

from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.config.settings import section


def game_settings(config: dict[Any, Any]) -> dict[str, Any]:
    """Returns those fields of GameSettings that the config sets."""
    given = section(config, "env_settings") | section(config, "engine_settings")
    given["torch_device"] = section(config, "torch_settings").get("device")
    if given.get("env_args") is not None:
        given["env_args"] = tuple(map(str, given["env_args"]))
    return {name: value for name, value in given.items() if name in GameSettings.__annotations__ and value is not None}


def game_in(config: dict[Any, Any]) -> GameSettings:
    return GameSettings(**game_settings(config))
