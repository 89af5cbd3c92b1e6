"""Checks each key and value against the trainer's options, one at a time."""

import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.base.findings import Severity, UnknownOption
from mlagents_mcp.checks.config.keys import advice
from mlagents_mcp.checks.config.report import Report, shown
from mlagents_mcp.trainer.config.document import Keys
from mlagents_mcp.trainer.config.schema import Option, convert
from mlagents_mcp.trainer.config.style import inline
from mlagents_mcp.trainer.config.syntax import shorten

_Range = tuple[str, Callable[[Any], bool], str]  # options, the test of a good value, and that test in words

# The parser rejects a value outside these, or the trainer crashes on it later.
_REQUIRED: list[_Range] = [
    ("summary_freq checkpoint_interval window steps_per_update", lambda n: n != 0, "above 0"),
    ("reward_signal_steps_per_update", lambda n: n != 0, "above 0"),
    ("learning_rate hidden_units", lambda n: n >= 0, "above 0"),
    ("sequence_length num_envs num_areas", lambda n: n > 0, "above 0"),
    ("memory_size", lambda n: n > 0 and n % 2 == 0, "even and above 0"),
]
_SENSIBLE: list[_Range] = [
    ("summary_freq checkpoint_interval max_steps time_horizon batch_size buffer_size", lambda n: n > 0, "above 0"),
    ("learning_rate hidden_units num_epoch time_scale timeout_wait window", lambda n: n > 0, "above 0"),
    ("steps_per_update init_entcoef", lambda n: n > 0, "above 0"),
    ("beta epsilon st_dev num_layers", lambda n: n >= 0, "0 or more"),
    ("gamma lambd tau play_against_latest_model_ratio", lambda n: 0 <= n <= 1, "from 0 to 1"),
    ("learning_rate", lambda n: n < 1, "far below 1, such as 0.0003"),
    ("base_port", lambda n: 0 < n < 65536, "from 1 to 65535"),
]


def is_section(report: Report, keys: Keys, value: Any) -> bool:
    """Says whether the value is a mapping, and reports an error if it is not."""
    if not isinstance(value, dict):
        fix = "Indent its options below it as 'key: value' lines, with no dashes, or delete it."
        if value is None:
            fix = "Indent its options below it, write {} after the colon for the defaults, or delete the line."
        report.error(keys, f"is {shown(value)}, but the trainer needs a section of keys there", fix)
    return isinstance(value, dict)


def check_section(
    report: Report, keys: Keys, value: Any, section: Option, inherited: Any = None, skip: Collection[Any] = ()
) -> None:
    """Checks a section's keys and values. `inherited` is what default_settings supplies for it."""
    if (value is None and section.nullable) or not is_section(report, keys, value):
        return
    inherited = inherited or {}
    severity: Severity = "error" if section.strict else "warning"
    for key, each in value.items():
        if key in section.options:
            check_option(report, (*keys, key), each, section.options[key], inherited.get(key))
        elif key not in skip and not report.is_full(severity):
            outcome = "rejects the file" if section.strict else "silently ignores it"
            problem = f"is not an option there, so the trainer {outcome}"
            report.add(severity, (*keys, key), problem, advice(key, section), kind=UnknownOption)
    for name, option in section.options.items():
        if option.required and name not in value and name not in inherited:
            report.error(keys, f"has no {name}, which it needs", f"Add '{name}:' and its value, indented below it.")


def check_option(report: Report, keys: Keys, value: Any, option: Option, inherited: Any = None) -> None:
    if option.kind == "section":
        check_section(report, keys, value, option, inherited)
        return
    try:
        result = convert(option, value)
    except ValueError:
        if not report.is_full("error"):
            needed, fix = _expectation(option, value)
            report.error(keys, f"is {shown(value)}, but the trainer needs {needed}", fix)
        return
    if result is None:
        return
    if option.kind in ("int", "steps", "float"):
        check_number(report, keys, value, result)
        _check_range(report, keys, result)
    elif option.kind == "bool" and not isinstance(value, bool) and value not in (0, 1):
        if str(value).lower() not in ("true", "yes", "on", "y", "1"):
            problem = f"is {shown(value)}, which the trainer reads as {str(result).lower()}"
            report.warning(keys, problem, "Write true or false, without quotes.")
    elif option.kind == "text":
        _check_text(report, keys, value)
    elif option.kind == "texts" and not isinstance(value, list):
        problem = f"is {shown(value)}, which the trainer splits into {shorten(str(result), 40)}"
        report.warning(keys, problem, 'Write a list with one item for each argument, such as ["--level", "2"].')
    elif option.kind == "texts":
        for index, item in enumerate(value):
            _check_text(report, (*keys, index), item)


def check_number(report: Report, keys: Keys, value: Any, result: float) -> None:
    """Warns when the trainer reads a number differently from how it was typed, such as 010 or 1:30."""
    spelling = report.spelling(keys)
    misread = isinstance(value, bool) or ":" in spelling
    with suppress(ValueError, OverflowError):
        misread = misread or (math.isfinite(result) and float(spelling) != float(result))
    # 500.000 is how much of the world writes 500,000.
    if misread or (isinstance(result, int) and re.fullmatch(r"[1-9]\d{0,2}\.000", spelling)):
        fix = "Write the number in plain digits, with no leading zero, and whole if the option counts something."
        report.warning(keys, f"is {shorten(spelling, 40)}, which the trainer reads as {result}", fix)


def _check_range(report: Report, keys: Keys, number: float) -> None:
    if number != number or number in (math.inf, -math.inf):
        severity: Severity = "error" if keys[-1] == "learning_rate" else "warning"
        report.add(severity, keys, f"is {number}, which is not a finite number", "Write an ordinary number.")
        return
    for ranges, add, outcome in [
        (_REQUIRED, report.error, "which the trainer fails on"),
        (_SENSIBLE, report.warning, "which the trainer accepts but cannot work properly with"),
    ]:
        for names, is_good, wording in ranges:
            if keys[-1] in names.split() and not is_good(number):
                add(keys, f"is {shown(number)}, {outcome}", f"Make it {wording}.")
                return


def _check_text(report: Report, keys: Keys, value: Any) -> None:
    if not isinstance(value, str):
        if str(value) != (spelling := report.spelling(keys)):
            problem = f"is {spelling or shown(value)}, which the trainer reads as {shown(str(value))}"
            report.warning(keys, problem, "Put the text that you mean between single quotes.")
    elif re.search(r"[\x00-\x1f\x85\u2028\u2029]", value):
        fix = "Between double quotes a backslash starts an escape. Use forward slashes or single quotes."
        report.warning(keys, f"has a control character: it reads as {shown(value)}", fix)
    elif re.fullmatch("[\u2018-\u201f].*[\u2018-\u201f]", value):
        report.warning(keys, "is between smart quotes, which become part of the text", "Use straight quotes.")
    elif value == "None" and str(keys[-1]) in ("init_path", "env_path", "initialize_from"):
        report.warning(keys, "is the text 'None', which the trainer takes as a path", "Write null, or delete the line.")


def _expectation(option: Option, value: Any) -> tuple[str, str]:
    """Returns what the trainer needs instead of this value, and the fix."""
    if option.kind == "choice":
        hint = did_you_mean(shorten(str(value)).lower(), option.choices)
        return f"one of {', '.join(option.choices)}", f"{hint}Write one of those, in lower case."
    if option.kind == "texts":
        return "a list", 'Write a list such as ["--level", "2"].'
    if option.kind == "float":
        return "a number", number_advice(value)
    with suppress(ValueError, TypeError, OverflowError):
        return "a whole number in plain digits", f"Write {int(float(value))}."
    return "a whole number", "Write it in digits alone, such as 50000, with no commas, spaces or units."


def number_advice(value: Any) -> str:
    with suppress(ValueError, TypeError, OverflowError):
        return f"Write {inline(float(value))}, without quotes."
    return "Write a number such as 0.5, with a dot for decimals and no commas or units."
