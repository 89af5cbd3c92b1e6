"""The environment parameters that models are played at."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.metrics.score import lessons
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import curricula, mapping
from mlagents_mcp.trainer.results import read_json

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


def _lessons_reached(run: Run) -> dict[str, int]:
    status = read_json(run.files.status_file)
    written = {name: entry["lesson_num"] for name, entry in status.items() if "lesson_num" in mapping(entry)}
    plotted = lessons(run.curves(run.behavior(None)))
    return {
        name: min(max(written.get(name, 0), plotted.get(name, 0)), len(found) - 1)
        for name, found in curricula(run.config).items()
    }


def common_parameters(
    runs: Sequence[Run], given: Mapping[str, Any], last: bool
) -> tuple[dict[str, Any], dict[str, int]]:
    """Returns the values to play at, and their lessons: the `last` ones, or the furthest that any run reached."""
    values: dict[str, Any] = {}
    furthest: dict[str, int] = {}
    for run in runs:
        reached, all_lessons = _lessons_reached(run), curricula(run.config)
        for name, value in mapping(run.config.get("environment_parameters")).items():
            steps = all_lessons.get(str(name), [{"value": value}])
            lesson = len(steps) - 1 if last else reached.get(str(name), 0)
            if str(name) not in values or lesson > furthest.get(str(name), 0):
                values[str(name)] = steps[lesson].get("value")
                furthest |= {str(name): lesson} if steps[1:] else {}
    values |= given
    for name, value in values.items():
        channel_call(name, value)  # refuses a bad one before anything starts
    return values, {name: lesson for name, lesson in furthest.items() if name not in given}
