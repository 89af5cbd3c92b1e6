"""Reads arguments written as YAML. Values stay text, so `run_id: 007` and `time: 1:30:00` do not become numbers."""

from pathlib import Path
from typing import Any

import yaml

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config import document, nodes, values
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.syntax import line_at

# These arguments hold parts of a trainer config, so they are parsed as the trainer would parse them.
_CONFIG_PARTS = ("overrides", "updates", "choices")


def arguments_in(source: Document) -> dict[str, Any]:
    found: dict[str, Any] = _as_typed(source, source.root, source.data) if source.root and source.data else {}
    return found


def flag_value(name: str, text: str) -> Any:
    return arguments_in(document.parse(f"{name}: {text}", Path("the command line")))[name]


def _as_typed(source: Document, node: yaml.Node, value: Any) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_as_typed(source, inner, item) for inner, item in zip(node.value, value, strict=True)]
    if not isinstance(node, yaml.MappingNode):
        return None if value is None else node.value
    seen = set()
    for key, _ in node.value:
        if key.value in seen:
            line = line_at(source.text, nodes.start(key))
            message = f"{source.path.name} has {key.value!r} twice, the second at line {line}."
            raise Failure("invalid_argument", message, "Remove one. In a list of jobs, each job begins with a dash.")
        seen.add(key.value)
    return {
        key_node.value: values.for_json(value[key]) if key in _CONFIG_PARTS else _as_typed(source, inner, value[key])
        for key, (key_node, inner) in nodes.entries(node).items()
    }
