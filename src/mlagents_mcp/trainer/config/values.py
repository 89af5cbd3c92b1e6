"""Merges, compares and writes config data, and addresses it by dotted keys."""

import copy
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config.document import Keys
from mlagents_mcp.trainer.config.nodes import MAX_DEPTH
from mlagents_mcp.trainer.config.schema import BEHAVIOR, kind_at
from mlagents_mcp.trainer.config.syntax import shorten

# People read these as numbers, but YAML 1.1 reads them as text, since it needs a dot and a signed exponent.
_SPELLED_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)[eE][-+]?\d+|[-+]\.\d+", re.ASCII)


def merge(base: Mapping[Any, Any], updates: Mapping[Any, Any]) -> dict[Any, Any]:
    """Returns `base` with `updates` applied. Mappings merge at every depth; any other value, even null, replaces."""
    merged = {key: copy.deepcopy(value) for key, value in base.items()}
    # JSON can only send "7" for the key that YAML read as 7.
    as_text = {str(key): key for key in base}
    for name, value in updates.items():
        key = name if name in base else as_text.get(name, name)
        old = merged.get(key)
        is_mapping = isinstance(value, Mapping)
        merged[key] = merge(old if isinstance(old, Mapping) else {}, value) if is_mapping else copy.deepcopy(value)
    return merged


def expand_dotted(updates: Mapping[Any, Any], base: Mapping[Any, Any]) -> dict[Any, Any]:
    """Turns top-level dotted keys into nested ones. A list index yields the whole list with that item changed."""
    check_depth(updates)
    expanded: dict[Any, Any] = {}
    for key, value in updates.items():
        known = merge(base, expanded)
        keys = split_dotted(key, known) if isinstance(key, str) else (key,)
        expanded = merge(expanded, _nest(keys, value, known, key))
    return expanded


def split_dotted(dotted: str, data: Any) -> Keys:
    """Splits a dotted path into keys. Names may contain dots, so the longest name that `data` has wins."""
    keys: list[Any] = []
    parts = dotted.split(".")
    while parts:
        children = children_of(data)
        names = {str(key): key for key in children}
        taken = next((n for n in range(min(len(parts), 20), 0, -1) if ".".join(parts[:n]) in names), 0)
        if not taken and keys == ["behaviors"]:
            taken = next((n for n in range(1, len(parts)) if parts[n] in BEHAVIOR.options), 1)
        name, parts = ".".join(parts[: taken or 1]), parts[taken or 1 :]
        keys.append(names.get(name, name))
        data = children.get(keys[-1])
    return tuple(keys)


def children_of(data: Any) -> Mapping[Any, Any]:
    return data if isinstance(data, Mapping) else dict(enumerate(data)) if isinstance(data, list) else {}


def _nest(keys: Keys, value: Any, base: Any, dotted: str) -> Any:
    if not keys:
        return value
    children = children_of(base)
    nested = {keys[0]: _nest(keys[1:], value, children.get(keys[0]), dotted)}
    if not isinstance(base, list):
        return nested
    if keys[0] not in children:
        message = f"{shorten(dotted)!r} names an item that is not in the list, which has {len(base)}."
        raise Failure("invalid_argument", message, "Count items from 0, or give the whole list.")
    return list(merge(children, nested).values())


def _leaves(data: Mapping[Any, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{above}{key}.")
        else:
            yield f"{above}{key}", value


def flatten(data: Mapping[Any, Any]) -> dict[str, Any]:
    """Returns the values by dotted key. Lists and empty mappings stay whole."""
    return dict(_leaves(data))


def differences(a: Mapping[Any, Any], b: Mapping[Any, Any]) -> dict[str, tuple[Any, Any]]:
    """Returns both values, in JSON form, of each dotted key that differs. A missing value is None."""
    left, right = flatten(for_json(a)), flatten(for_json(b))
    return {key: (left.get(key), right.get(key)) for key in left | right if not same(left.get(key), right.get(key))}


def same(a: Any, b: Any) -> bool:
    """Compares like ==, except that true differs from 1 and NaN equals NaN."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(value, b[key]) for key, value in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b or (a != a and b != b))


def spelled_number(value: Any) -> float | None:
    """Returns the number in text such as 3e-4, which YAML does not read as a number."""
    if isinstance(value, str) and _SPELLED_NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return None


def as_number(value: Any, keys: Keys) -> Any:
    """Converts text such as 3e-4 to a number, or to an integer if the option is one. Text options stay text."""
    kind = kind_at(keys)
    if kind not in ("text", "texts") and (number := spelled_number(value)) is not None:
        value = number
    return int(value) if kind in ("int", "steps") and isinstance(value, float) and value.is_integer() else value


def for_json(data: Any, keys: Keys = ()) -> Any:
    """Converts config data to valid JSON values. NaN and infinity become None."""
    if isinstance(data, Mapping):
        return {_encodable(key): for_json(value, (*keys, key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [for_json(item, (*keys, index)) for index, item in enumerate(data)]
    data = as_number(data, keys)
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    return data if data is None or isinstance(data, int) else _encodable(data)


def _encodable(value: Any) -> str:
    return str(value).encode("utf-8", "backslashreplace").decode()  # an escape in YAML can make a lone surrogate


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def dump(data: Mapping[Any, Any]) -> str:
    """Writes YAML in ASCII only, because the trainer opens its config in the locale's encoding."""
    return yaml.dump(dict(data), Dumper=_Dumper, sort_keys=False, allow_unicode=False, width=2**30)


def check_depth(value: Any, depth: int = 0) -> None:
    """Refuses updates that nest deeper than a config may, counting the parts of dotted keys."""
    if depth > MAX_DEPTH:
        message = f"The updates nest more than {MAX_DEPTH} levels deep."
        raise Failure("limit_exceeded", message, "Send the keys as they are laid out in a config.")
    for key, child in children_of(value).items():
        check_depth(child, depth + 1 + (0 if depth else str(key).count(".")))
