"""Explains YAML errors in terms of what the user typed or pasted."""

import re
import unicodedata

import yaml

LINE_BREAK = re.compile(r"\r\n|\r|\n")

_PASTED = re.compile("[\u00a0\u2000-\u200f\u2013\u2014\u2018-\u201f\u202f\u2060\u2212\u3000\ufeff\uff1a]")
_NO_SPACE_AFTER_COLON = re.compile(r"\s*(- )?\w+:[^\s:/\\]")

# Each entry has a phrase from PyYAML's error, then our cause and fix for it.
_CAUSES = [
    ("'\\t'", "it has a tab, which YAML does not allow there", "Replace each tab with spaces."),
    ("another document", "a second YAML document starts here", "Remove the '---' line, or split the file in two."),
    (
        "tag:yaml.org,2002:python",
        "it has a '!!python' tag, which the trainer writes but cannot read",
        "Delete the tag and keep the plain value after it.",
    ),
    (
        "escape",
        "a backslash between double quotes starts an escape",
        "Write paths with forward slashes, or between single quotes.",
    ),
    ("undefined alias", "an alias (*name) has no anchor (&name) above it", "Correct the name, or quote the value."),
    ("quoted scalar", "a quote is opened and never closed", "Add the closing quote."),
    ("'`'", "it has a backtick, as in a Markdown code fence", "Delete the lines of backticks."),
]
_GENERAL_FIX = (
    "Check this line and the one above: keys of one section line up, each key is followed by a colon and a space, "
    "brackets are closed, and text that holds ': ' or starts with a symbol is quoted."
)


def shorten(text: str, limit: int = 120) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def line_at(text: str, index: int) -> int:
    """Returns the line number as an editor counts it. YAML's own marks also count rare Unicode line breaks."""
    return text.count("\n", 0, index) + text.count("\r", 0, index) - text.count("\r\n", 0, index) + 1


def pasted_character(text: str) -> str | None:
    """Names the first character that a web page or a word processor put in place of a plain one."""
    found = _PASTED.search(text)
    if not found:
        return None
    name = "non-breaking space" if found[0] == "\u00a0" else unicodedata.name(found[0]).lower()
    return f"a {'smart quote' if 'quotation' in name else name} (U+{ord(found[0]):04X})"


def explain(error: yaml.YAMLError, text: str) -> tuple[int, str, str]:
    """Returns the line number, the cause and the fix of a YAML error."""
    if isinstance(error, yaml.reader.ReaderError):
        line = line_at(text, error.position)
        if error.character == 0:
            return line, "it has NUL bytes, as UTF-16 and binary files do", "Save it as plain text in UTF-8."
        return line, f"it has a control character (U+{error.character:04X})", "Delete it, or retype the line."
    assert isinstance(error, yaml.MarkedYAMLError)
    wording = ", ".join(filter(None, [error.context, error.problem]))
    unfinished = re.search("simple key|stream end|end of stream", wording)
    mark = (error.context_mark if unfinished else None) or error.problem_mark
    line = line_at(text, mark.index if mark else 0)
    for piece, cause, fix in _CAUSES:
        if piece in wording:
            return line, cause, fix
    # These two mistakes often surface on a later line.
    lines = LINE_BREAK.split(text.removeprefix("\ufeff"))[:line]
    written = [(number, code) for number, each in enumerate(lines, 1) if (code := each.partition("#")[0]).strip(" ")]
    for number, code in written[-2:]:
        if character := pasted_character(code):
            return number, f"it has {character}", "Retype it as a plain character, here and on other pasted lines."
        if _NO_SPACE_AFTER_COLON.match(code):
            return number, "a colon has no space after it", "Write 'key: value'."
    return line, shorten(wording, 200), _GENERAL_FIX
