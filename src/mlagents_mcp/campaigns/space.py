"""The settings that a sweep searches, and how a choice of them becomes overrides."""

from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.campaigns.request import Dimension
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.config.schema import RUN
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings

Space = dict[str, Dimension]


def overrides_for(params: dict[str, Any], config: dict[Any, Any]) -> dict[str, Any]:
    """Turns a trial's values into overrides. A key such as `hyperparameters.beta` applies to every behavior."""
    overrides: dict[str, Any] = {}
    for key, value in params.items():
        if key.partition(".")[0] in RUN.options:
            change = values.expand_dotted({key: value}, config)
        elif names := behavior_names(config):
            change = {"behaviors": {name: values.expand_dotted({key: value}, {}) for name in names}}
        else:
            change = {"default_settings": values.expand_dotted({key: value}, {})}
        overrides = values.merge(overrides, change)
    return overrides


def own_values(space: Space, config: dict[Any, Any]) -> dict[str, Any]:
    """The config's values for the swept keys, in the form of a trial's. A key that has no value is left out."""
    behaviors = {name: behavior_settings(config, name) for name in behavior_names(config) or [""]}
    given = values.flatten(values.for_json({**config, "behaviors": behaviors}))
    own: dict[str, Any] = {}
    for key in space:
        places = [key] if key.partition(".")[0] in RUN.options else [f"behaviors.{name}.{key}" for name in behaviors]
        found = {place: given[place] for place in places if place in given}
        first = given.get(places[0])
        is_shared = len(found) == len(places) and all(values.same(first, value) for value in found.values())
        own |= {key: first} if is_shared else found
    return own


def is_whole(key: str, dimension: Dimension, config: dict[Any, Any]) -> bool:
    """Whether to try whole numbers only. The option's type decides, so `strength` from 0 to 1 is a real range."""
    resolved = {"behaviors": {name: behavior_settings(config, name) for name in behavior_names(config) or [""]}}
    for full_key, value in values.flatten(resolved).items():
        if (full_key == key or full_key.endswith(f".{key}")) and isinstance(value, int | float):
            return isinstance(value, int)
    return isinstance(dimension.low, int) and isinstance(dimension.high, int)


def default_space(config: dict[Any, Any]) -> Space:
    """A space within the ranges that Unity's guide calls typical, and around the user's own batch and buffer."""
    every = [behavior_settings(config, name) for name in behavior_names(config) or [""]]
    settings, kinds = every[0], {one["trainer_type"] for one in every}
    if not (kinds <= {"ppo", "poca"} or kinds == {"sac"}):
        message = f"There is no default space for the trainer types {', '.join(sorted(kinds))}."
        raise Failure("campaign_invalid", message, "Give the sweep a space.")
    batch, buffer = settings["hyperparameters"]["batch_size"], settings["hyperparameters"]["buffer_size"]
    shortest = max((one["network_settings"]["memory"] or {}).get("sequence_length", 1) for one in every)
    batches = [size for size in (batch // 2, batch, 2 * batch) if size >= shortest and 2 * batch % size == 0]
    space = {"learning_rate": Dimension(low=3e-5, high=3e-3, log=True), "batch_size": Dimension(choices=batches)}
    # Every batch size divides twice the user's, and so each of these.
    multiples = [
        max(2, round(share * buffer / (2 * batch))) for share in ((1,) if kinds == {"sac"} else (0.25, 0.5, 1, 2))
    ]
    space["buffer_size"] = Dimension(choices=sorted({2 * batch * multiple for multiple in multiples}))
    if kinds == {"sac"}:
        space |= {
            "tau": Dimension(low=0.002, high=0.02, log=True),
            "init_entcoef": Dimension(low=0.05, high=1.0, log=True),
        }
    else:
        space |= {"beta": Dimension(low=1e-4, high=2e-2, log=True), "num_epoch": Dimension(low=3, high=8)}
    return {f"hyperparameters.{key}": dimension for key, dimension in space.items()}
