"""Works out the settings that the trainer would use. A value that it would reject is replaced by the default."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mlagents_mcp.trainer.config.schema import BEHAVIOR, HYPERPARAMETERS, REWARD_SIGNALS, RUN, Option, convert
from mlagents_mcp.trainer.config.values import for_json, merge

_PRINTED_LINE = re.compile(r"\t?( *)(\w+):(?:\t(.*))?")
_PRINTED_CONSTANTS = {"None": None, "True": True, "False": False}


def mapping(value: Any) -> Mapping[Any, Any]:
    """Returns the value if it is a mapping, or else an empty one."""
    return value if isinstance(value, Mapping) else {}


def behavior_names(data: Mapping[Any, Any]) -> list[str]:
    return list(dict.fromkeys(str(name) for name in mapping(data.get("behaviors"))))


def covers(data: Mapping[Any, Any], behavior: str) -> bool:
    """Whether the config has settings for the behavior, by its name or by default."""
    return behavior in behavior_names(data) or data.get("default_settings") is not None


def behavior_settings(data: Mapping[Any, Any], name: str) -> dict[str, Any]:
    """Returns all of a behavior's settings, filled in from default_settings and the trainer's defaults."""
    own = {str(key): value for key, value in mapping(data.get("behaviors")).items()}.get(name)
    # The trainer fills in default_settings first, so values derived there are not derived again for a behavior.
    defaults = default_settings(data) if isinstance(data.get("default_settings"), Mapping) else {}
    return _resolve(merge(defaults, mapping(own)))


def default_settings(data: Mapping[Any, Any]) -> dict[str, Any]:
    return _resolve(mapping(data.get("default_settings")))


def section(data: Mapping[Any, Any], name: str) -> dict[str, Any]:
    """Returns the options that the config gives in a top-level section such as env_settings, without defaults."""
    return _converted(RUN.options[name], mapping(data.get(name)))


def curricula(data: Mapping[Any, Any]) -> dict[str, list[dict[str, Any]]]:
    return {
        str(name): [dict(mapping(lesson)) for lesson in lessons]
        for name, parameter in mapping(data.get("environment_parameters")).items()
        if isinstance(lessons := mapping(parameter).get("curriculum"), list) and lessons
    }


def demo_paths(data: Mapping[Any, Any], name: str) -> list[str]:
    settings = behavior_settings(data, name)
    users = [settings["behavioral_cloning"], settings["reward_signals"].get("gail")]
    return list(dict.fromkeys(user["demo_path"] for user in users if user and user["demo_path"]))


def completed(section: Option, given: Any) -> dict[str, Any]:
    """Returns every option of a section, with defaults for those that are not given."""
    given = mapping(given)
    values = {name: option.default for name, option in section.options.items()} | _converted(section, given)
    for name, option in section.options.items():
        if option.kind == "section":
            absent = option.nullable and not isinstance(given.get(name), Mapping)
            values[name] = None if absent else completed(option, given.get(name))
    return values


def _converted(section: Option, given: Mapping[Any, Any]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name in section.options:
            with suppress(ValueError):
                values[name] = convert(section.options[name], value)
    return values


def _resolve(given: Mapping[Any, Any]) -> dict[str, Any]:
    settings = completed(BEHAVIOR, given)
    if not isinstance(settings["trainer_type"], str):
        settings["trainer_type"] = "ppo"
    settings["hyperparameters"] = _hyperparameters(settings["trainer_type"], mapping(given.get("hyperparameters")))
    signals = given["reward_signals"] if isinstance(given.get("reward_signals"), Mapping) else {"extrinsic": {}}
    settings["reward_signals"] = {
        name: _reward_signal(name, mapping(own)) for name, own in signals.items() if name in REWARD_SIGNALS.options
    }
    if settings["self_play"] and "team_change" not in given["self_play"]:
        settings["self_play"]["team_change"] = 5 * settings["self_play"]["save_steps"]
    if settings["even_checkpoints"] and settings["keep_checkpoints"]:
        settings["checkpoint_interval"] = int(settings["max_steps"] / settings["keep_checkpoints"])
    return settings


def _hyperparameters(trainer_type: str, given: Mapping[Any, Any]) -> dict[str, Any]:
    if trainer_type not in HYPERPARAMETERS:  # a plugin, of which only the trainer's base class is known
        base = {"batch_size": 1024, "buffer_size": 10240, "learning_rate": 3e-4, "learning_rate_schedule": "constant"}
        known = _converted(HYPERPARAMETERS["ppo"], given)
        return base | {name: value for name, value in for_json(given).items() if name not in base} | known
    values = completed(HYPERPARAMETERS[trainer_type], given)
    for follower, leader in [
        ("beta_schedule", "learning_rate_schedule"),
        ("epsilon_schedule", "learning_rate_schedule"),
        ("reward_signal_steps_per_update", "steps_per_update"),
    ]:
        if follower in values and follower not in given:
            values[follower] = values[leader]
    return values


def _reward_signal(name: str, given: Mapping[Any, Any]) -> dict[str, Any]:
    signal = completed(REWARD_SIGNALS.options[name], given)
    if signal.get("encoding_size") and "network_settings" not in given:
        signal["network_settings"]["hidden_units"] = signal["encoding_size"]
    return signal


def parse_hyperparameter_text(text: str) -> dict[str, Any]:
    """Reads the block that the trainer prints for a behavior, and also stores in its event file."""
    settings: dict[str, Any] = {}
    sections = [settings]
    for line in text.splitlines():
        found = _PRINTED_LINE.fullmatch(line)
        if not found:
            if settings and line.strip():
                break
            continue
        del sections[len(found[1]) // 2 + 1 :]
        if found[3]:
            sections[-1][found[2]] = _printed_value(found[2], found[3])
        else:
            sections.append({})
            sections[-2][found[2]] = sections[-1]
    return settings


def _printed_value(name: str, text: str) -> Any:
    if text in _PRINTED_CONSTANTS:
        return _PRINTED_CONSTANTS[text]
    if not name.endswith("_path"):
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
    return text
