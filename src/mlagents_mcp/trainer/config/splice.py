"""Makes one change to YAML text at a node's position."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from mlagents_mcp.trainer.config import nodes
from mlagents_mcp.trainer.config.nodes import start
from mlagents_mcp.trainer.config.style import Style, has_items, inline

_REST_OF_LINE = re.compile(r"[^\r\n]*")
_LINE_BREAK = re.compile(r"\r\n|\r|\n|")
_BLANKS = re.compile(r"(?:[ \r\n]|#[^\r\n]*)*")
_PROPERTIES = re.compile(r"(?:[ \r\n]|#[^\r\n]*|[&!]\S*)*")
_ANCHOR = re.compile(r"(?:!\S*\s+)?(&[\w-]+)|")
_COMMENT = re.compile(r" +#.*| *$")


def is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


@dataclass(frozen=True)
class Splicer:
    """Replaces, inserts or deletes one entry in YAML text. Each method returns the whole new text."""

    text: str
    root: yaml.Node | None
    style: Style

    def start_with(self, data: dict[Any, Any]) -> str:
        """Fills a file that has no keys yet."""
        block = self.style.below(data, 0)
        if self.root is not None:
            at = self._end(self.root)
            return self._splice(start(self.root), at, block.lstrip() + self.style.newline * (at == start(self.root)))
        if self.text.removeprefix("\ufeff")[-1:] in "\r\n":
            return self.text + block.lstrip() + self.style.newline
        return self.text + block

    def replace(self, parent: yaml.Node, index: int, value: Any) -> str:
        key, node = parent.value[index] if isinstance(parent, yaml.MappingNode) else (None, parent.value[index])
        begin, end = start(node), self._end(node)
        # The anchor is kept, but merge keys can no longer use it if its value stops being a mapping.
        unmergeable = isinstance(node, yaml.CollectionNode) and not isinstance(value, dict)
        if freed := self._expand_alias(begin if unmergeable else begin + 1, end):
            return freed
        anchor = "" if isinstance(node, nodes.Alias) else self._match(_ANCHOR, begin)[1] or ""
        quote = node.style if isinstance(node, yaml.ScalarNode) and node.style in ("'", '"') else None
        stays_flow = isinstance(node, yaml.CollectionNode) and node.flow_style and node.value
        as_block = key is not None and is_block(parent) and has_items(value) and not stays_flow
        written = " ".join(filter(None, [anchor, "" if as_block else inline(value, quote)]))
        if not as_block and not is_block(node):
            if begin == end:
                return self._splice(begin, end, (" " if self.text[:begin].rstrip()[-1] in ":-" else ": ") + written)
            return self._splice(begin, end, (" " if self.text[begin - 1] == ":" else "") + written)
        # The value's lines are replaced, but a comment on the key's line is kept.
        after = self._skip(_BLANKS, self._end(key)) + 1 if key else self._spans(parent)[index][0] + 1
        line = self._match(_REST_OF_LINE, end if end <= self._line_end(after) else after)[0]
        comment = _COMMENT.search(line)
        below = self.style.below(value, self._column(start(key)) + self.style.step(value)) if as_block and key else ""
        return self._splice(
            after, self._line_end(end), f" {written}".rstrip() + (comment[0] if comment else "") + below
        )

    def insert(self, parent: yaml.Node, index: int, entries: Any) -> str:
        """Inserts new keys or items before the entry at `index`, or at the end."""
        spans = self._spans(parent)
        if is_block(parent):
            column = self._column(spans[0][0])
            block = self.style.below(entries, column)
            if index == 0:
                return self._splice(spans[0][0], spans[0][0], block.lstrip() + self.style.newline + " " * column)
            at = self._line_end(spans[index - 1][1])
            return self._splice(at, at, block)
        written = inline(entries)[1:-1]
        if index == 0:
            at = self._skip(_PROPERTIES, start(parent)) + 1
            return self._splice(at, at, written + (", " if spans else ""))
        begin, end = spans[index - 1]
        rest = self._match(_REST_OF_LINE, end)[0]
        if self._starts_line(begin) and (tail := re.fullmatch(r"( *,)? *(#.*)?", rest)) and index == len(spans):
            line = self.style.newline + " " * self._column(begin) + written
            return self._splice(end, end + len(rest), f"{rest}{line}," if tail[1] else f",{rest}{line}")
        return self._splice(end, end, f", {written}")

    def delete(self, parent: yaml.Node, index: int) -> str:
        spans = self._spans(parent)
        begin, end = spans[index]
        if freed := self._expand_alias(begin, end):
            return freed
        if not is_block(parent):
            if self.text[after := self._skip(_BLANKS, end)] == ",":
                end = self._skip(re.compile(" *"), after + 1)
            elif index and "#" not in self.text[spans[index - 1][1] : begin] and not self._starts_line(begin):
                begin = spans[index - 1][1]
            if not (self._starts_line(begin) and _COMMENT.fullmatch(self._match(_REST_OF_LINE, end)[0])):
                return self._splice(begin, end, "")
        end = self._line_end(end)
        if not self._starts_line(begin):  # it shares its line with a dash, which the next key takes over
            following = spans[index + 1][0]
            return self._splice(begin, end if self.text[end:following].strip() else following, "")
        begin -= self._column(begin)
        if end == len(self.text):  # the file had no final newline
            return re.sub(r"(\r\n|\r|\n)\Z", "", self.text[:begin], count=1)
        return self._splice(begin, self._skip(_LINE_BREAK, end), "")

    def _expand_alias(self, begin: int, end: int) -> str | None:
        """Replaces one alias by its value, if its anchor is in the text that is about to be removed."""
        for node in nodes.walk(self.root) if self.root else ():
            if isinstance(node, nodes.Alias) and begin <= start(node.value) < end <= start(node):
                return self._splice(start(node), self._end(node), inline(nodes.construct(node)))
        return None

    def _spans(self, parent: yaml.Node) -> list[tuple[int, int]]:
        """Returns where each entry begins, at its key or dash, and where it ends."""
        if isinstance(parent, yaml.MappingNode):
            return [(start(key), self._end(value)) for key, value in parent.value]
        spans, end = [], start(parent)
        for item in parent.value:
            begin, end = self._skip(_PROPERTIES, end) if is_block(parent) else start(item), self._end(item)
            spans.append((begin, end))
        return spans

    def _end(self, node: yaml.Node) -> int:
        """Returns where a node's text ends. The parser's own end mark includes later comments and blank lines."""
        if is_block(node):
            return self._end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
        return start(node) + len(self.text[start(node) : node.end_mark.index].rstrip(" \r\n"))

    def _match(self, pattern: re.Pattern[str], at: int) -> re.Match[str]:
        found = pattern.match(self.text, at)
        assert found  # every pattern here also matches the empty string
        return found

    def _skip(self, pattern: re.Pattern[str], at: int) -> int:
        return self._match(pattern, at).end()

    def _line_end(self, at: int) -> int:
        return self._skip(_REST_OF_LINE, at)

    def _column(self, at: int) -> int:
        return at - max(self.text.rfind(mark, 0, at) for mark in "\n\r\ufeff") - 1

    def _starts_line(self, at: int) -> bool:
        return not self.text[at - self._column(at) : at].strip(" ")

    def _splice(self, begin: int, end: int, new: str) -> str:
        return self.text[:begin] + new + self.text[end:]
