"""Reads a YAML file as the trainer does, and remembers the line of every key."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config import nodes
from mlagents_mcp.trainer.config.syntax import LINE_BREAK, explain, line_at, pasted_character, shorten

MAX_BYTES = 1_000_000

Keys = tuple[Any, ...]


@dataclass(frozen=True)
class Document:
    """A YAML file's text and the data parsed from it."""

    path: Path
    text: str  # as in the file, with its BOM and line endings
    data: dict[Any, Any]

    @cached_property
    def root(self) -> yaml.Node | None:
        return nodes.compose(self.text)

    @cached_property
    def _entries(self) -> dict[yaml.Node, dict[Any, tuple[yaml.Node, yaml.Node]]]:
        return {node: nodes.entries(node) for node in nodes.walk(self.root)} if self.root else {}

    def trail(self, *keys: Any) -> list[tuple[yaml.Node, yaml.Node]]:
        """Returns the key node and value node at each level of `keys`, as far down as they exist."""
        found, node = [], self.root
        for key in keys:
            entries = self._entries[node] if node else {}
            entry = entries.get(key) or next((each for name, each in entries.items() if str(name) == key), None)
            if entry is None:
                break
            found.append(entry)
            node = entry[1]
        return found

    def line_of(self, *keys: Any) -> int | None:
        """Returns the line number, from 1, of the deepest of these keys and list indexes that exists."""
        trail = self.trail(*keys)
        return line_at(self.text, nodes.start(trail[-1][0])) if trail else None


def read(path: Path, *, saved: bool = False) -> Document:
    """Reads a YAML file. Pass `saved` for a run's configuration.yaml, where the trainer writes Python tuple tags."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        fix = "Check that the path names a YAML file that you may read."
        raise Failure("config_invalid", f"{path} cannot be read: {error.strerror}.", fix) from error
    _check_size(len(content), path)
    try:
        text = content.decode("utf-8")
    except UnicodeDecodeError as error:
        legible = content.decode("ascii", "replace")
        cause = "it is not saved as UTF-8 (it may be UTF-16, or ANSI such as Latin-1)"
        fix = "Save it as UTF-8. In Notepad: File > Save As > Encoding. In VS Code: 'Save with Encoding'."
        raise _invalid(path, legible.replace("\0", ""), line_at(legible, error.start), cause, fix) from error
    return parse(text, path, saved=saved)


def parse(text: str, path: Path, *, saved: bool = False) -> Document:
    _check_size(len(text.encode("utf-8", "replace")), path)
    try:
        root = nodes.compose(text)
        data = nodes.construct(root, tuples=saved) if root else None
    except nodes.TooLarge as error:
        raise _too_large(path, str(error)) from None
    except yaml.YAMLError as error:
        raise _invalid(path, text, *explain(error, text)) from error
    except (ValueError, OverflowError) as error:  # PyYAML's scanner lets these out for an escape beyond Unicode
        cause, fix = "a backslash between double quotes starts an escape", "Use forward slashes or single quotes."
        raise _invalid(path, text, line_at(text, max(text.find("\\U"), 0)), cause, fix) from error
    if root and data is not None and not isinstance(data, dict):
        cause = f"its top level is {'a list' if isinstance(data, list) else 'one value'}, not a mapping of keys"
        if isinstance(data, str) and (character := pasted_character(data)):
            cause += f", and it has {character}"
        fix = "Write the top level as 'key: value' lines, with a plain space after each colon and no dash in front."
        raise _invalid(path, text, line_at(text, nodes.start(root)), cause, fix)
    return Document(path, text, data or {})


def evidence(path: Path, text: str, line: int) -> str:
    """Quotes one line of the file as "name:line: text", shortened and with unprintable characters escaped."""
    written = LINE_BREAK.split(text.removeprefix("\ufeff"), line)[line - 1 : line]
    legible = (each if each.isprintable() else ascii(each)[1:-1] for each in shorten("".join(written).strip(" ")))
    return f"{path.name}:{line}: {shorten(''.join(legible), 160)}"


def _invalid(path: Path, text: str, line: int, cause: str, fix: str) -> Failure:
    message = f"{path.name} cannot be read at line {line}: {cause}."
    return Failure("config_invalid", message, fix, evidence=evidence(path, text, line))


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise _too_large(path, f"it is larger than {MAX_BYTES:,} bytes")


def _too_large(path: Path, reason: str) -> Failure:
    fix = "Check that this is the right file. If it is, make it smaller or flatter, with fewer aliases."
    return Failure("limit_exceeded", f"{path.name} is past a limit for YAML files: {reason}.", fix)
