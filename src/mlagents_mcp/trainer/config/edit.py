"""Changes a config's values and leaves the rest of its text as it is.

The text is changed one difference at a time, from the top, and parsed again after each change. If a changed anchor
affects its aliases, that shows up as a later difference. The loop ends only when the text parses as intended.
"""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.trainer.config import nodes
from mlagents_mcp.trainer.config.document import Document, Keys, parse
from mlagents_mcp.trainer.config.schema import kind_at
from mlagents_mcp.trainer.config.splice import Splicer
from mlagents_mcp.trainer.config.style import Verbatim, style_of
from mlagents_mcp.trainer.config.syntax import shorten
from mlagents_mcp.trainer.config.values import (
    as_number,
    check_depth,
    children_of,
    expand_dotted,
    merge,
    same,
    spelled_number,
    split_dotted,
)

MAX_CHANGES = 200

_HEADER = re.compile(r"\ufeff?(?:#[^\r\n]*(?:\r\n|\r|\n))*")


def edit(
    document: Document, updates: Mapping[Any, Any], remove: Sequence[str] = (), note: str | None = None
) -> Document:
    """Returns the edited document. Removals come first, so removing and updating one key replaces it whole."""
    check_depth(updates)
    kept = _without(document.data, {_existing(dotted, document) for dotted in remove})
    wanted = _as_written(merge(kept, expand_dotted(updates, kept)), document.data, ())
    style = style_of(document)
    result = _reread(_with_note(document.text, note, style.newline), document) if note else document
    for _ in range(MAX_CHANGES + 1):
        if same(result.data, wanted):
            return result
        splicer = Splicer(result.text, result.root, style)
        if isinstance(result.root, yaml.MappingNode):
            text = _update_mapping(splicer, result.root, result.data, wanted)
        else:
            text = splicer.start_with(wanted)
        if text == result.text:
            raise _cannot_edit(document)
        result = _reread(text, document)
    message = f"This edit needs more than {MAX_CHANGES} separate changes to {document.path.name}."
    raise Failure("limit_exceeded", message, "Make it in several smaller calls.")


def unified_diff(before: Document, after: Document) -> str:
    old, new = (each.text.removeprefix("\ufeff").splitlines() for each in (before, after))
    lines = difflib.unified_diff(old, new, before.path.name, after.path.name, n=2, lineterm="")
    return "".join(f"{line}\n" for line in lines)


def _reread(text: str, original: Document) -> Document:
    try:
        return parse(text, original.path)
    except Failure as failure:
        if failure.code == "limit_exceeded":
            raise
        raise _cannot_edit(original) from failure


def _cannot_edit(document: Document) -> Failure:
    message = f"{document.path.name} is laid out in a way that this edit would disturb, so it was left as it is."
    return Failure("config_invalid", message, "Make this change in a text editor.")


def _existing(dotted: str, document: Document) -> Keys:
    """Resolves a dotted key, and fails with a hint if the config does not have it."""
    keys, data = split_dotted(dotted, document.data), document.data
    for depth, key in enumerate(keys):
        children = children_of(data)
        if key not in children:
            above = "".join(f"{each}." for each in keys[:depth])
            nearest = difflib.get_close_matches(shorten(str(key)), map(str, children), n=1)
            hint = did_you_mean(shorten(f"{above}{key}"), [above + name for name in nearest])
            message = f"{document.path.name} has no key {shorten(dotted)!r} to remove."
            raise Failure("invalid_argument", message, f"{hint}Give the whole path from the top, joined by dots.")
        data = children[key]
    return keys


def _without(data: Any, removed: set[Keys], keys: Keys = ()) -> Any:
    if not isinstance(data, dict | list):
        return data
    children = children_of(data).items()
    kept = {key: _without(child, removed, (*keys, key)) for key, child in children if (*keys, key) not in removed}
    return kept if isinstance(data, dict) else list(kept.values())


def _as_written(new: Any, old: Any, keys: Keys) -> Any:
    """Returns the values to write.

    An equal number keeps its spelling if the trainer accepts it, and a new number gets a spelling that it accepts.
    """
    if same(new, old):
        return old
    if isinstance(new, dict):
        return {key: _as_written(value, children_of(old).get(key), (*keys, key)) for key, value in new.items()}
    if isinstance(new, list | tuple):
        return [_as_written(item, children_of(old).get(index), (*keys, index)) for index, item in enumerate(new)]
    kind = kind_at(keys)
    if kind in ("int", "steps", "float", "parameter"):
        new = as_number(new, keys)
    is_respelled = kind in ("steps", "float", "other") and new is not None and same(spelled_number(old), new)
    return old if is_respelled else new


def _update(splicer: Splicer, parent: yaml.Node, index: int, old: Any, new: Any) -> str:
    """Returns the text with the first difference between `old` and `new` resolved."""
    node = parent.value[index][1] if isinstance(parent, yaml.MappingNode) else parent.value[index]
    if isinstance(old, dict) and isinstance(new, dict) and old and new:
        if isinstance(node, yaml.MappingNode):
            return _update_mapping(splicer, node, old, new)
        if old.keys() <= new.keys() and any(same(value, new[key]) for key, value in old.items()):
            alias = splicer.text[nodes.start(node) : node.end_mark.index]
            return splicer.replace(parent, index, {Verbatim("<<"): Verbatim(alias)})
    if isinstance(node, yaml.SequenceNode) and isinstance(old, list) and isinstance(new, list) and new:
        return _update_list(splicer, node, old, new)
    return splicer.replace(parent, index, new)


def _update_mapping(splicer: Splicer, node: yaml.Node, old: dict[Any, Any], new: dict[Any, Any]) -> str:
    own = {nodes.key_of(key): index for index, (key, _) in enumerate(node.value) if not nodes.is_merge(key)}
    for key, index in sorted(own.items(), key=lambda entry: entry[1]):
        if key in new and not same(old[key], new[key]):
            return _update(splicer, node, index, old[key], new[key])
    if added := {key: value for key, value in new.items() if key not in old or not same(old[key], value)}:
        return splicer.insert(node, len(node.value), added)
    unwanted = next(key for key in old if key not in new)
    if unwanted in own:
        return splicer.delete(node, own[unwanted])
    # The unwanted key comes from a merge key (<<), so write out the keys that stay, and then delete the merge key.
    index = next(index for index, (key, _) in enumerate(node.value) if nodes.is_merge(key))
    inherited = {key: value for key, value in new.items() if key not in own}
    return splicer.insert(node, index + 1, inherited) if inherited else splicer.delete(node, index)


def _update_list(splicer: Splicer, node: yaml.Node, old: list[Any], new: list[Any]) -> str:
    shared = min(len(old), len(new))
    index = next((index for index in range(shared) if not same(old[index], new[index])), shared)
    if len(old) > len(new) and (index == shared or any(same(item, new[index]) for item in old[index + 1 :])):
        return splicer.delete(node, index)
    if len(old) < len(new) and index == shared:
        return splicer.insert(node, index, new[index:])
    if len(old) < len(new) and any(same(old[index], item) for item in new[index + 1 :]):
        return splicer.insert(node, index, [new[index]])
    return _update(splicer, node, index, old[index], new[index])


def _with_note(text: str, note: str, newline: str) -> str:
    header = _HEADER.match(text)
    at = header.end() if header else 0
    comment = "".join(f"# {''.join(map(_in_comment, line))}".rstrip() + newline for line in note.splitlines())
    return text[:at] + comment + text[at:]


def _in_comment(character: str) -> str:
    """Escapes what YAML forbids, and what would stop a trainer that opens the file as cp1252."""
    is_safe = character.isprintable() and "\ufffd" not in character.encode().decode("cp1252", "replace")
    return character if is_safe else ascii(character)[1:-1]
