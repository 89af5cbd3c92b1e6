"""Parses YAML text into nodes that know their position, and nodes into data, within size limits."""

import copy
import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import ConstructorError, SafeConstructor
from yaml.resolver import Resolver

MAX_DEPTH = 40
MAX_VALUES = 50_000  # keys and values, with every alias written out
MAX_CHARACTERS = 4_000_000  # also with every alias written out
MAX_DIGITS = 200

# libyaml is much faster than the trainer's parser but more lenient about tabs, tags, flow style and block text.
# So it only gets text without those features, which covers what the trainer saves and most people write.
_UNSAFE_FOR_LIBYAML = re.compile(r"""[^\w \r\n.:/\\#'",;()+=~$<-]""", re.ASCII)


class TooLarge(Exception):
    """The YAML is over one of the size limits. The message says which."""


class Alias(yaml.Node):
    """A `*name` alias at its own position in the text. Its value is the node that it refers to."""


class _Composer(Composer, Resolver):
    """Builds nodes from either parser's events. It recurses in Python, not C, so the limits can stop it in time."""

    def __init__(self, parser: Any) -> None:
        Composer.__init__(self)
        Resolver.__init__(self)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self.depth = self.count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        is_alias = isinstance(event, yaml.AliasEvent)
        self.depth += 1
        self.count += 1
        _check_size(self.depth, self.count)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return Alias("", node, event.start_mark, event.end_mark) if is_alias else node


class _Constructor(SafeConstructor):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.endswith((":int", ":float")) and len(node.value) > MAX_DIGITS:
            raise TooLarge(f"it has a number of more than {MAX_DIGITS} digits")
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            problem = f"the value looks like a {node.tag.rpartition(':')[2]} but is not a valid one"
            raise ConstructorError(None, None, problem, node.start_mark) from error


def _check_size(depth: int, count: int) -> None:
    if depth > MAX_DEPTH:
        raise TooLarge(f"it nests more than {MAX_DEPTH} levels deep, or an alias contains itself")
    if count > MAX_VALUES:
        raise TooLarge(f"it holds more than {MAX_VALUES:,} keys and values, counting what each alias repeats")


def compose(text: str) -> yaml.Node | None:
    if yaml.__with_libyaml__ and not _UNSAFE_FOR_LIBYAML.search(text.replace(": {}", "").replace(": []", "")):
        try:
            return _Composer(yaml.CSafeLoader(text)).get_single_node()
        except yaml.YAMLError:
            pass  # the trainer's parser has the last word
    return _Composer(yaml.SafeLoader(text)).get_single_node()


def construct(root: yaml.Node, *, tuples: bool = False) -> Any:
    """Returns what `yaml.safe_load` would, except that each alias becomes a copy."""
    count = characters = 0

    def written_out(node: yaml.Node, depth: int) -> yaml.Node:
        nonlocal count, characters
        node = copy.copy(target(node))
        count += 1
        _check_size(depth, count)
        if isinstance(node, yaml.MappingNode):
            node.value = [(written_out(key, depth + 1), written_out(value, depth + 1)) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            node.value = [written_out(item, depth + 1) for item in node.value]
            if tuples and node.tag == "tag:yaml.org,2002:python/tuple":
                node.tag = "tag:yaml.org,2002:seq"
        elif (characters := characters + len(node.value)) > MAX_CHARACTERS:
            raise TooLarge(f"its aliases expand to more than {MAX_CHARACTERS:,} characters")
        return node

    return _Constructor().construct_document(written_out(root, 1))


def target(node: yaml.Node) -> yaml.Node:
    """Returns the node that an alias refers to, or any other node unchanged."""
    found: yaml.Node = node.value if isinstance(node, Alias) else node
    return found


def is_merge(key: yaml.Node) -> bool:
    return target(key).tag == "tag:yaml.org,2002:merge"


def key_of(key: yaml.Node) -> Any:
    key = target(key)
    return key.value if key.tag.endswith((":str", ":merge", ":value")) else construct(key)


def entries(node: yaml.Node) -> dict[Any, tuple[yaml.Node, yaml.Node]]:
    """Maps each key or list index to the key and value nodes that win after merge keys and duplicates."""
    node = target(node)
    if isinstance(node, yaml.SequenceNode):
        return {index: (item, item) for index, item in enumerate(node.value)}
    found: dict[Any, tuple[yaml.Node, yaml.Node]] = {}
    if isinstance(node, yaml.MappingNode):
        for merged in (target(value) for key, value in node.value if is_merge(key)):
            for source in reversed(merged.value) if isinstance(merged, yaml.SequenceNode) else [merged]:
                found.update(entries(source))
        found.update({key_of(key): (key, value) for key, value in node.value if not is_merge(key)})
    return found


def walk(node: yaml.Node) -> Iterator[yaml.Node]:
    """Yields every node in written order, including aliases but without following them."""
    yield node
    if isinstance(node, yaml.CollectionNode):
        for entry in node.value:
            for child in entry if isinstance(node, yaml.MappingNode) else [entry]:
                yield from walk(child)


def start(node: yaml.Node) -> int:
    """Returns the index in the text at which the node begins."""
    return int(node.start_mark.index)
