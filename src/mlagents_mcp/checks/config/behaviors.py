"""Checks behaviors and default_settings: their trainer type, and settings that depend on each other."""

import re
from typing import Any

from mlagents_mcp.checks.config.keys import is_behavior
from mlagents_mcp.checks.config.options import check_section, is_section
from mlagents_mcp.checks.config.report import Report, shown
from mlagents_mcp.trainer.config.document import Keys
from mlagents_mcp.trainer.config.schema import BEHAVIOR, HYPERPARAMETERS, RUN, convert
from mlagents_mcp.trainer.config.settings import behavior_settings, default_settings, mapping
from mlagents_mcp.trainer.config.values import merge


def check_behaviors(report: Report) -> None:
    data = report.document.data
    inherited: dict[str, Any] = {}
    if (defaults := data.get("default_settings")) is not None and is_section(report, ("default_settings",), defaults):
        inherited = default_settings(data)
        _check_behavior(report, ("default_settings",), defaults, {})
        _check_conflicts(report, ("default_settings",), inherited)
        if not data.get("behaviors"):
            _check_combined(report, ("default_settings",), inherited, defaults)
    if "behaviors" not in data or not is_section(report, ("behaviors",), data["behaviors"]):
        return
    for name, given in data["behaviors"].items():
        keys = ("behaviors", name)
        if report.is_full("error"):
            break
        if name in BEHAVIOR.options and not is_behavior(given) and given != {}:
            fix = "Put the agent's Behavior Name below 'behaviors:', and indent this option below that name."
            report.error(keys, "is an option, but stands where a behavior's name belongs", fix)
        elif is_section(report, keys, given):
            _check_name(report, keys)
            _check_behavior(report, keys, given, inherited)
            settings = behavior_settings({"default_settings": defaults, "behaviors": {name: given}}, str(name))
            _check_conflicts(report, keys, settings)
            _check_combined(report, keys, settings, merge(mapping(defaults), given))


def _check_name(report: Report, keys: Keys) -> None:
    name, spelling = str(keys[-1]), report.spelling(keys, of_key=True)
    if name != spelling:
        report.warning(keys, f"is written {spelling}, which YAML reads as {name}", f"Write '{spelling}' in quotes.")
    elif "?team=" in name:
        report.warning(keys, "never matches, as the trainer drops the team from names", "Delete '?team=' and its id.")
    elif name in RUN.options:
        report.warning(keys, "is indented, so it is taken as a behavior's name", "Move it to the top level.")
    elif re.search("^[\u2018-\u201f]|[\u00a0\u200b\ufeff]", name):
        report.warning(keys, "has a pasted character in its name", "The name must match the one in Unity exactly.")


def _check_behavior(report: Report, keys: Keys, given: dict[Any, Any], inherited: dict[str, Any]) -> None:
    check_section(report, keys, given, BEHAVIOR, inherited, skip=["framework"])
    if "framework" in given:
        report.warning((*keys, "framework"), "no longer has any effect", "Delete it.")
    for name, signal in mapping(given.get("reward_signals")).items():
        # The trainer copies this one into hidden_units without converting it.
        merged = {**inherited.get("reward_signals", {}).get(name, {}), **mapping(signal)}
        if "network_settings" not in merged and not isinstance(merged.get("encoding_size", 0), int):
            problem = f"is {shown(merged['encoding_size'])}, which the trainer fails on when it builds the network"
            fix = "Delete it, and set hidden_units under this signal's network_settings."
            report.error((*keys, "reward_signals", name, "encoding_size"), problem, fix)
    trainer_type = given.get("trainer_type", inherited.get("trainer_type", "ppo"))
    table = HYPERPARAMETERS.get(trainer_type) if isinstance(trainer_type, str) else None
    if table is None and "trainer_type" in given:
        _check_unknown_trainer(report, (*keys, "trainer_type"), trainer_type)
    if "hyperparameters" in given:
        here = (*keys, "hyperparameters")
        if "trainer_type" not in given and not inherited:
            report.error(here, "is given without a trainer_type", "Add 'trainer_type: ppo' (or sac, poca) above it.")
        elif is_section(report, here, given["hyperparameters"]) and table:
            check_section(report, here, given["hyperparameters"], table)
    if table and inherited.get("trainer_type", trainer_type) != trainer_type:
        source = HYPERPARAMETERS.get(inherited["trainer_type"], table)
        if foreign := [name for name in source.options if name not in table.options]:
            problem = (
                f"is {trainer_type}, but default_settings passes on every {inherited['trainer_type']} "
                f"hyperparameter, written or not, and {trainer_type} rejects {foreign[0]}"
            )
            fix = "Give default_settings the same trainer_type, or move its options into each behavior and delete it."
            report.error((*keys, "trainer_type"), problem, fix)


def _check_unknown_trainer(report: Report, keys: Keys, value: Any) -> None:
    meant = _misspelled_trainer(str(value))
    if meant or not isinstance(value, str) or not re.fullmatch(r"[\w.+-]+", value, re.ASCII):
        hint = f"Did you mean {meant!r}? " if meant else ""
        report.error(keys, f"is {shown(value)}, which is not a trainer", f"{hint}Write ppo, sac or poca.")
    else:
        problem = f"is {shown(value)}, which only a plugin can provide, so its hyperparameters were not checked"
        report.warning(keys, problem, "Install that plugin in the trainer's environment, or write ppo, sac or poca.")


def _misspelled_trainer(name: str) -> str | None:
    """Returns the trainer that was meant. Similarity is not enough, as a2c, mappo and ppg are real algorithms."""
    typed = re.sub(r"[\W_]", "", name.lower()).replace("0", "o").replace("mapoca", "poca")
    for known in HYPERPARAMETERS:
        dropped = typed in (known[:index] + known[index + 1 :] for index in range(len(known)))
        swapped = len(typed) == len(known) and typed[0] == known[0] and sum(map(str.__ne__, typed, known)) == 1
        if set(typed) == set(known) or dropped or (swapped and typed != "ppg"):
            return known
    return None


def _check_conflicts(report: Report, keys: Keys, settings: dict[str, Any]) -> None:
    memory, batch = settings["network_settings"]["memory"], settings["hyperparameters"]["batch_size"]
    if memory and settings["trainer_type"] in HYPERPARAMETERS and memory["sequence_length"] > batch:
        problem = f"is {memory['sequence_length']}, but may not be above batch_size ({batch})"
        here = (*keys, "network_settings", "memory", "sequence_length")
        report.error(here, problem, "Lower sequence_length or raise batch_size.")
    if settings["even_checkpoints"] and not settings["keep_checkpoints"]:
        problem = "divides max_steps by keep_checkpoints, which is 0"
        report.error((*keys, "even_checkpoints"), problem, "Make keep_checkpoints 1 or more.")


def _check_combined(report: Report, keys: Keys, settings: dict[str, Any], given: dict[Any, Any]) -> None:
    """Reports settings that are each valid, but together make a run that learns or shows nothing."""
    steps, values = settings["max_steps"], settings["hyperparameters"]
    if steps <= 0 or not _all_valid(given, settings["trainer_type"]):
        return

    def warn(inner: Keys, problem: str, fix: str) -> None:
        written = report.document.trail("default_settings", *inner)[len(inner) :]
        own = report.document.trail(*keys, *inner)[len(keys) + len(inner) - 1 :]
        report.warning((*(("default_settings",) if written and not own else keys), *inner), problem, fix)

    if settings["even_checkpoints"] and settings["keep_checkpoints"] > steps:
        problem = "makes the checkpoint interval 0, as keep_checkpoints is above max_steps"
        report.error((*keys, "even_checkpoints"), problem, "Raise max_steps or lower keep_checkpoints.")
    if settings["summary_freq"] > steps:
        problem = f"is {settings['summary_freq']}, above max_steps ({steps}), so the run ends before any summary"
        warn(("summary_freq",), problem, f"Set summary_freq to {max(steps // 20, 1)} or so, to see rewards.")
    if not ({"extrinsic", "gail"} & settings["reward_signals"].keys() or settings["behavioral_cloning"]):
        problem = "has no extrinsic signal, so the game's own rewards are ignored"
        warn(("reward_signals",), problem, "Add 'extrinsic: {gamma: 0.99, strength: 1.0}' below it.")
    if settings["trainer_type"] not in HYPERPARAMETERS:
        return
    if values["batch_size"] > values["buffer_size"] > 0:
        problem = f"is {values['batch_size']}, above buffer_size ({values['buffer_size']}), so updates may be skipped"
        warn(("hyperparameters", "batch_size"), problem, "Make buffer_size a multiple of batch_size, such as 10 times.")
    wait = "buffer_init_steps" if settings["trainer_type"] == "sac" else "buffer_size"
    if values[wait] > steps:
        problem = f"is {values[wait]}, above max_steps ({steps}), so the run ends before the policy's first update"
        warn(("hyperparameters", wait), problem, f"Raise max_steps or lower {wait}.")


def _all_valid(given: dict[Any, Any], trainer_type: str) -> bool:
    """Returns False if a default has replaced a rejected value, since comparing that default would mislead."""
    table = HYPERPARAMETERS.get(trainer_type, BEHAVIOR)
    try:
        for section, values in [(BEHAVIOR, given), (table, mapping(given.get("hyperparameters")))]:
            for name in values.keys() & section.options.keys():
                convert(section.options[name], values[name])
    except ValueError:
        return False
    return True
