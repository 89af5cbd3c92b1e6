"""The environment parameters that models are played at."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlagents_mcp.game.parameters import channel_call
from mlagents_mcp.metrics.score import lessons
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import curricula, mapping
from mlagents_mcp.trainer.results import read_json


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
