"""Writes new YAML text in the style of the file that it goes into."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import yaml

from mlagents_mcp.trainer.config import nodes
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.syntax import LINE_BREAK


class Verbatim(str):
    """A string that is already YAML, and is written without quoting."""


def inline(value: Any, quote: str | None = None) -> str:
    """Writes a value as one line of ASCII that means the same in block and flow style."""
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    style = (quote if value.isprintable() else '"') if isinstance(value, str) else None
    return yaml.safe_dump([value], default_flow_style=True, default_style=style, width=2**30).strip()[1:-1]


def has_items(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


@dataclass(frozen=True)
class Style:
    """A file's line ending and indentation."""

    newline: str
    indent: int
    list_indent: int

    def lines(self, collection: dict[Any, Any] | list[Any]) -> list[str]:
        """Writes a collection in block style, starting at column 0."""
        lines = []
        if isinstance(collection, list):
            for item in collection:
                first, *rest = self.lines(item) if isinstance(item, dict) and item else [inline(item)]
                lines += [f"- {first}", *(f"  {line}" for line in rest)]
            return lines
        for key, value in collection.items():
            if has_items(value):
                lines += [f"{inline(key)}:", *(" " * self.step(value) + line for line in self.lines(value))]
            else:
                lines.append(f"{inline(key)}: {inline(value)}")
        return lines

    def step(self, collection: Any) -> int:
        """Returns how far this collection is indented below its key."""
        return self.list_indent if isinstance(collection, list) else self.indent

    def below(self, collection: Any, column: int) -> str:
        """Writes a collection in block style at `column`, as text to append to the line above."""
        return "".join(self.newline + " " * column + line for line in self.lines(collection))


def style_of(document: Document) -> Style:
    steps: dict[type, Counter[int]] = {yaml.MappingNode: Counter(), yaml.SequenceNode: Counter()}
    for node in nodes.walk(document.root) if document.root else ():
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(value, yaml.CollectionNode) and not value.flow_style:
                first = value.value[0][0] if isinstance(value, yaml.MappingNode) else value
                if first.start_mark.line > key.start_mark.line:
                    steps[type(value)][first.start_mark.column - key.start_mark.column] += 1
    indent = next((step for step, _ in steps[yaml.MappingNode].most_common() if step > 0), 2)
    list_indent = next((step for step, _ in steps[yaml.SequenceNode].most_common() if step >= 0), indent)
    newline = LINE_BREAK.search(document.text)
    return Style(newline[0] if newline else "\n", indent, list_indent)
