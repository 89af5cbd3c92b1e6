"""Reads Unity's text format, which is YAML documents behind headers that YAML parsers reject."""

import re
import struct
from collections.abc import Iterator

from mlagents_mcp.host.lfs import LFS_POINTER

MAX_COMPONENT_BYTES = 1 << 18
MAX_FIELD_DEPTH = 32

Fields = dict[str, str]
"""A component's values, keyed by the property paths that prefab overrides use. See `field_path`."""

_GUID = re.compile(rb"guid: (.{32})", re.DOTALL)
_PACKED_ARRAYS = ("brainparameters.actionspec.branchsizes", "brainparameters.vectoractionsize")


class BrokenAsset(Exception):
    """An asset cannot be read. The message completes a sentence that starts with the asset's path."""


def require_text(head: bytes) -> None:
    """Raises `BrokenAsset` unless these first bytes are those of an asset saved as text."""
    if head.startswith(LFS_POINTER):
        raise BrokenAsset("is a Git LFS pointer; run `git lfs pull`")
    if not head:
        raise BrokenAsset("is empty")
    if not head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"%YAML", b"--- !u!", b"<<<<<<< ")):
        raise BrokenAsset("is binary; set Project Settings > Editor > Asset Serialization to Force Text")


def referenced_guids(data: bytes) -> str:
    """Returns every GUID in an asset as one string, which is far quicker to cache and search than a list."""
    # Few assets contain a "<", and searching for one byte is many times faster than searching for eight.
    if b"<" in data and (data.startswith(b"<<<<<<< ") or b"\n<<<<<<< " in data):
        raise BrokenAsset("has merge-conflict markers; finish the merge")
    return b" ".join(sorted(set(_GUID.findall(data)))).decode(errors="replace")


def documents(data: bytes) -> list[bytes]:
    """Splits an asset into its YAML documents, each of which starts with `<class> &<id>`."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    return data.split(b"--- !u!")[1:]


def field_path(path: str) -> str:
    """Drops case and the `m_` prefix from a property path, since older packages' names differ only in those."""
    return re.sub(r"(^|\.)m_", r"\1", path.strip("'\"")).lower()


def read_fields(document: bytes) -> Fields:
    """Returns a component's values, with its packed action sizes expanded into arrays."""
    fields = {field_path(path).partition(".")[2]: value for path, value in _values(document.partition(b"\n")[2])}
    for path in _PACKED_ARRAYS:
        try:
            numbers = [number for (number,) in struct.iter_unpack("<i", bytes.fromhex(fields.pop(path, "")))]
        except (ValueError, struct.error) as error:
            raise BrokenAsset("has damaged action sizes") from error
        fields.setdefault(f"{path}.array.size", str(len(numbers)))
        fields.update({f"{path}.array.data[{index}]": str(number) for index, number in enumerate(numbers)})
    return fields


def read_scalar(text: bytes) -> str:
    """Returns the text of a YAML value, which may be quoted, escaped or folded over several lines."""
    if b"\n" not in text and not text.startswith((b'"', b"'")):
        return text.decode(errors="replace").strip()
    return dict(_values(b"value: " + text)).get("value", "")


def number(fields: Fields, path: str, default: int = 0) -> int:
    """Returns a field as a whole number, or `default` if it is missing."""
    try:
        return int(fields.get(path) or default)
    except ValueError as error:
        raise BrokenAsset(f"has {fields[path][:40]!r} where {path} needs a whole number") from error


def _values(text: bytes) -> Iterator[tuple[str, str]]:
    """Yields each property path and value.

    Parser events keep 05000000 from being read as octal, and expand no alias.
    """
    import yaml

    if len(text) > MAX_COMPONENT_BYTES:
        raise BrokenAsset(f"has an ML-Agents component over the limit of {MAX_COMPONENT_BYTES >> 10} KB")
    # For each open collection: the index in a list, the key in a mapping, or None while a key is awaited.
    trail: list[int | str | None] = []

    def path() -> str:
        return ".".join(f"array.data[{step}]" if isinstance(step, int) else str(step) for step in trail)

    try:
        for event in yaml.parse(text.decode(errors="replace"), yaml.CBaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                trail.append(0 if isinstance(event, yaml.SequenceStartEvent) else None)
                if len(trail) > MAX_FIELD_DEPTH:
                    raise BrokenAsset(f"has fields nested over the limit of {MAX_FIELD_DEPTH} deep")
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                if isinstance(size := trail.pop(), int):
                    yield f"{path()}.array.size", str(size)
            elif isinstance(event, yaml.ScalarEvent) and trail:
                if trail[-1] is None:
                    trail[-1] = event.value
                    continue
                yield path(), event.value
            if trail:
                trail[-1] = trail[-1] + 1 if isinstance(trail[-1], int) else None
    except yaml.YAMLError as error:
        raise BrokenAsset("is cut short or damaged") from error
