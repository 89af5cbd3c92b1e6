"""Checks environment_parameters: constants, samplers and curricula."""

from typing import Any

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.checks.config.options import check_number, check_option, check_section, is_section, number_advice
from mlagents_mcp.checks.config.report import Report, shown
from mlagents_mcp.trainer.config.document import Keys
from mlagents_mcp.trainer.config.schema import CURRICULUM, LESSON, SAMPLER, SAMPLERS, Option
from mlagents_mcp.trainer.config.settings import behavior_names, completed, mapping
from mlagents_mcp.trainer.config.syntax import shorten


def check_parameters(report: Report) -> None:
    parameters = report.document.data.get("environment_parameters")
    if parameters is None or not is_section(report, ("environment_parameters",), parameters):
        return
    for name, value in parameters.items():
        keys = ("environment_parameters", name)
        if not isinstance(name, str):
            report.error(keys, "has a name that YAML does not read as text", "Put the name between quotes.")
        elif not name.isascii():
            fix = "Rename it with English letters, digits and underscores, here and in the game."
            report.error(keys, "has a name that is not ASCII, which the trainer cannot send to the game", fix)
        if "curriculum" in mapping(value):
            check_section(report, keys, value, CURRICULUM)
            _check_lessons(report, (*keys, "curriculum"), value["curriculum"])
        else:
            _check_value(report, keys, value)


def _check_value(report: Report, keys: Keys, value: Any) -> None:
    if isinstance(value, int | float):
        if not isinstance(value, bool):
            check_number(report, keys, value, value)
    elif isinstance(value, list):
        fix = "Put lessons below a 'curriculum:' key. For a range, use 'sampler_type: uniform'."
        report.error(keys, "is a list, but the trainer needs a number or a sampler", fix)
    elif not isinstance(value, dict):
        report.error(keys, f"is {shown(value)}, which YAML does not read as a number", number_advice(value))
    elif not value.keys() & SAMPLER.options.keys():
        hint = did_you_mean(shorten(str(next(iter(value), ""))), ["curriculum", *SAMPLER.options])
        fix = f"{hint}Give it a number, a 'curriculum', or both 'sampler_type' and 'sampler_parameters'."
        report.error(keys, "has neither a sampler_type nor a curriculum", fix)
    else:
        check_section(report, keys, value, SAMPLER)
        if (kind := str(value.get("sampler_type"))) in SAMPLERS and "sampler_parameters" in value:
            _check_sampler(report, (*keys, "sampler_parameters"), kind, value["sampler_parameters"])


def _check_sampler(report: Report, keys: Keys, kind: str, given: Any) -> None:
    check_section(report, keys, given, SAMPLERS[kind])
    values = completed(SAMPLERS[kind], given)
    if kind == "uniform" and values["min_value"] > values["max_value"]:
        problem = f"is {values['min_value']}, above max_value ({values['max_value']})"
        report.error((*keys, "min_value"), problem, "Make min_value the smaller of the two.")
    if kind == "multirangeuniform" and "intervals" in mapping(given):
        _check_intervals(report, (*keys, "intervals"), given["intervals"])


def _check_intervals(report: Report, keys: Keys, intervals: Any) -> None:
    fix = "Write pairs with the smaller number first, such as [[1, 2], [5, 8]]."
    if not isinstance(intervals, list) or not all(isinstance(pair, list) and len(pair) > 1 for pair in intervals):
        report.error(keys, "is not a list of pairs", fix)
        return
    if not intervals:
        report.warning(keys, "has no interval to draw from", fix)
    for index, pair in enumerate(intervals):
        if len(pair) > 2:
            report.warning((*keys, index), "has more than two numbers, and the trainer drops the rest", fix)
        for side in (0, 1):
            check_option(report, (*keys, index, side), pair[side], Option("float"))
        ends = completed(SAMPLERS["uniform"], {"min_value": pair[0], "max_value": pair[1]})
        if ends["min_value"] > ends["max_value"]:
            report.error((*keys, index), "starts above its end", fix)


def _check_lessons(report: Report, keys: Keys, lessons: Any) -> None:
    if not isinstance(lessons, list) or not lessons:
        problem = f"is {shown(lessons or None)}, but the trainer needs a list of lessons"
        report.error(keys, problem, "Start each lesson with a dash, as in '- name: Easy', and give it a value.")
        return
    for index, lesson in enumerate(lessons):
        here = (*keys, index)
        check_section(report, here, lesson, LESSON)
        if not isinstance(lesson, dict):
            continue
        if "value" in lesson:
            _check_value(report, (*here, "value"), lesson["value"])
        criteria, is_last = lesson.get("completion_criteria"), index == len(lessons) - 1
        if criteria is None and not is_last:
            fix = "Add completion_criteria with a behavior, a measure and a threshold."
            report.error(here, "has no completion_criteria, which every lesson but the last needs", fix)
        elif isinstance(criteria, dict):
            _check_criteria(report, (*here, "completion_criteria"), criteria, is_last)


def _check_criteria(report: Report, keys: Keys, given: dict[Any, Any], is_last: bool) -> None:
    criteria = completed(LESSON.options["completion_criteria"], given)
    threshold, by_progress = criteria["threshold"], criteria["measure"] == "progress"
    fix = "Progress is the share of max_steps done: use a value such as 0.3, or 'measure: reward'."
    if by_progress and (threshold < 0 or threshold > 1):
        report.error((*keys, "threshold"), f"is {threshold}, but progress runs from 0 to 1", fix)
    if is_last:
        report.warning(keys, "is ignored, because this is the last lesson", "Delete it, or add a lesson after it.")
        return
    if by_progress and threshold == 1:
        report.warning((*keys, "threshold"), "is 1, so the lesson lasts until training ends", fix)
    data, behavior = report.document.data, criteria["behavior"]
    if behavior is None or report.is_full("warning") or behavior in (names := behavior_names(data)):
        return
    hint = did_you_mean(shorten(behavior), names[:100])
    # With default_settings, the game may have behaviors that the config does not name.
    if data.get("default_settings") is None or behavior.casefold() in map(str.casefold, names):
        problem = f"is {shown(behavior)}, which is not one of the behaviors, so the lesson never ends"
        report.warning((*keys, "behavior"), problem, f"{hint}Use a name from under 'behaviors'.")
