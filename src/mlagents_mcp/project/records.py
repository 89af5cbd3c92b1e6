"""Stored records: JSON with a format version, replaced atomically."""

import json
import os
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host.files import retry_while_locked, write_atomically


class Stored(BaseModel):
    """A part of a record. It keeps keys that a later release added."""

    model_config = ConfigDict(extra="allow", defer_build=True)


class Record(Stored):
    """A JSON file with a format version. The default is the newest format of its kind."""

    format: int = 1

    def save(self, path: Path, *, durable: bool = True) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(
            path, json.dumps(self, indent=1, ensure_ascii=False, default=_keys_of).encode(), durable=durable
        )


def _keys_of(part: Any) -> Any:
    """Pydantic's own serializer would drop the unknown keys of dataclasses, and of the models of arguments."""
    if isinstance(part, Arguments):  # one that was left out is not the same as its default
        return {key: value for key, value in part if key in part.model_fields_set}
    if isinstance(part, BaseModel):
        return dict(part)
    return vars(part) if is_dataclass(part) else str(part)


R = TypeVar("R", bound=Record)


def _read(path: Path | str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def load(kind: type[R], path: Path | str) -> R | None:
    """Reads a record. Returns None if there is none, and refuses one that is damaged or from a newer release."""
    try:
        data = retry_while_locked(lambda: _read(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        record = kind.model_validate_json(data, extra="allow")
    except ValidationError as problem:
        with suppress(ValueError, KeyError, TypeError):
            _refuse_newer(kind, json.loads(data)["format"], path)
        raise Failure(
            "record_damaged",
            f"{os.fspath(path)} is damaged: {problem.errors()[0]['msg']}.",
            "Restore it from a backup or delete it. It holds settings and history, and no weights.",
        ) from None
    _refuse_newer(kind, record.format, path)
    return record


def load_if_sound(kind: type[R], path: Path | str) -> R | None:
    """Like `load`, but a damaged record counts as missing. This is for records that the caller can do without."""
    try:
        return load(kind, path)
    except Failure as failure:
        if failure.code != "record_damaged":
            raise
        return None


def _refuse_newer(kind: type[Record], found: int, path: Path | str) -> None:
    if found > (newest := kind.model_fields["format"].default):
        raise Failure(
            "format_too_new",
            f"{os.fspath(path)} has format {found}, from a newer mlagents-mcp. This one reads up to format {newest}.",
            "Upgrade mlagents-mcp. The file was left as it is.",
        )
