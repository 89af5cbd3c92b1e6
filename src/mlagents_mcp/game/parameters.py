"""Turning an environment parameter into the call that sends it to Unity."""

import math
from collections.abc import Mapping
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config.settings import curricula, mapping

# Each sampler's method of EnvironmentParametersChannel, and its arguments with the trainer's defaults.
_SAMPLERS: dict[str, tuple[str, dict[str, Any]]] = {
    "constant": ("set_float_parameter", {"value": 0.0}),
    "uniform": ("set_uniform_sampler_parameters", {"min_value": 0.0, "max_value": 1.0}),
    "gaussian": ("set_gaussian_sampler_parameters", {"mean": 1.0, "st_dev": 1.0}),
    "multirangeuniform": ("set_multirangeuniform_sampler_parameters", {"intervals": [[0.0, 1.0]]}),
}


def _numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [[_numbers(low), _numbers(high)] for low, high in value]
    if not math.isfinite(number := float(value)) or abs(number) > 3e38:
        raise ValueError(value)
    return number


def channel_call(name: str, value: Any) -> tuple[str, list[Any]]:
    """Returns the method that sends a number or a sampler to Unity, and its arguments."""
    sampler: Mapping[str, Any] = (
        value if isinstance(value, Mapping) else {"sampler_type": "constant", "sampler_parameters": {"value": value}}
    )
    try:
        (method, defaults), given = _SAMPLERS[sampler["sampler_type"]], sampler["sampler_parameters"]
        if given.keys() - {*defaults, "seed"} or any(
            isinstance(given.get(key), list) != (key == "intervals") for key in given
        ):
            raise ValueError(given)
        found = {key: _numbers(given.get(key, usual)) for key, usual in defaults.items()}
        if any(
            low > high for low, high in found.get("intervals", [(found.get("min_value", 0), found.get("max_value", 0))])
        ):
            raise ValueError(given)
        return method, list(found.values())
    except (KeyError, TypeError, ValueError, AttributeError):
        fix = "Give a number, or a sampler as in a config: {sampler_type, sampler_parameters}."
        raise Failure("invalid_argument", f"The environment parameter {name} is {value!r:.200}.", fix) from None


def first_values(config: dict[Any, Any]) -> dict[str, Any]:
    """Returns each environment parameter of a config, and for a curriculum the value of its first lesson."""
    lessons = curricula(config)
    given = mapping(config.get("environment_parameters"))
    return {str(name): lessons.get(str(name), [{"value": value}])[0].get("value") for name, value in given.items()}
