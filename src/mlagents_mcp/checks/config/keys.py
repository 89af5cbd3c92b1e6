"""Gives advice about a key that the trainer does not know."""

from collections.abc import Iterator
from typing import Any

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.trainer.config.schema import BEHAVIOR, HYPERPARAMETERS, LESSON, RUN, Option
from mlagents_mcp.trainer.config.syntax import shorten

_REPLACED = {
    "trainer": "Rename it to trainer_type.",
    "use_recurrent": "Delete it. A memory section under network_settings turns memory on.",
    "num_update": "Delete it, and set steps_per_update under hyperparameters.",
    "train_interval": "Delete it, and set steps_per_update under hyperparameters.",
    "reward_signal_num_update": "Delete it, and set reward_signal_steps_per_update under hyperparameters.",
    "pretraining": "Rename it to behavioral_cloning.",
    "use_curiosity": "Delete it, and add a curiosity section under reward_signals.",
    "curriculum": "Put each curriculum under environment_parameters, below its parameter's name.",
    "parameter_randomization": "Rename it to environment_parameters.",
    "play_against_current_self_ratio": "Rename it to play_against_latest_model_ratio.",
    "encoding_size": "Delete it, and set hidden_units under network_settings.",
    "lambda": "Rename it to lambd.",
    "cpu": "Delete it, and set 'device: cpu' under torch_settings.",
}


def _locations(section: Option, place: str, below: str = "") -> Iterator[tuple[str, str]]:
    """Yields each option's name with the place in a config where it belongs."""
    for name in section.options:
        yield name, place
    for name, option in section.options.items():
        yield from _locations(option, f"under {below}{name}", f"{below}{name}.")


# Where an option exists in several places, the last entry names the usual one.
_LOCATIONS = dict(_locations(LESSON, "in a lesson"))
_LOCATIONS |= reversed(list(_locations(BEHAVIOR, "directly under a behavior's name")))
_LOCATIONS |= (entry for section in HYPERPARAMETERS.values() for entry in _locations(section, "under hyperparameters"))
_LOCATIONS |= _locations(RUN, "at the top level, with no indentation")


def is_behavior(value: Any) -> bool:
    return isinstance(value, dict) and any(key in BEHAVIOR.options or key == "trainer" for key in value)


def is_old_format(value: Any) -> bool:
    """Detects the format before mid-2020, with hyperparameters and network settings directly under the behavior."""
    flat = {"trainer", "use_recurrent", "batch_size", "buffer_size", "hidden_units", "num_layers", "beta"}
    return isinstance(value, dict) and "trainer_type" not in value and bool(flat & value.keys())


def advice(key: Any, section: Option) -> str:
    """Returns the fix for an unknown key: rename, move or delete it."""
    name = shorten(str(key), 60)
    owners = [trainer for trainer, table in HYPERPARAMETERS.items() if name in table.options]
    if owners and section in HYPERPARAMETERS.values():
        return f"It is only for trainer_type {' or '.join(owners)}. Delete it, or change trainer_type."
    if name in _REPLACED:
        return _REPLACED[name]
    if name in _LOCATIONS:
        return f"It belongs {_LOCATIONS[name]}. Move it there, and check its indentation."
    if hint := did_you_mean(name.lower(), section.options):
        return f"{hint}Correct the name, or delete it."
    return f"Delete it, or use one of: {', '.join(section.options)}."
