"""Findings about overrides, whose mistakes lie on no line of the user's file."""

from collections.abc import Iterator
from typing import Any

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings
from mlagents_mcp.trainer.config.values import flatten


def check_overrides(overrides: dict[str, Any], config: dict[Any, Any]) -> Iterator[Finding]:
    names = behavior_names(config)
    section = f"behaviors.{names[0]}" if names else "default_settings"
    settings = behavior_settings(config, names[0] if names else "")
    for key in flatten(overrides):
        first = key.partition(".")[0]
        above = "" if first in settings else "hyperparameters." if first in settings["hyperparameters"] else None
        if above is not None:
            message = f"The override {key} names no behavior."
            yield Finding("config_invalid", "error", message, "", f"Write it as {section}.{above}{key}.")
    for name in behavior_names(overrides):
        if name not in names and (nearest := did_you_mean(name, names)):
            message = f"The overrides add a behavior {name!r}, and leave those of the config as they are."
            evidence = f"The config has {', '.join(names)}."
            yield Finding("behavior_mismatch", "warning", message, evidence, f"{nearest}Case matters.")
