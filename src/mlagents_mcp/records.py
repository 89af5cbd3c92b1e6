"""Stored records: JSON with a format version, replaced atomically."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mlagents_mcp.errors import Failure
from mlagents_mcp.host.files import retry_while_locked, write_atomically

FORMAT = 1


class Stored(BaseModel):
    """A part of a record. It keeps keys that a later release added."""

    model_config = ConfigDict(extra="allow", defer_build=True)


class Record(Stored):
    """A JSON file with a format version."""

    format: int = FORMAT

    def save(self, path: Path, *, durable: bool = True) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, self.model_dump_json(indent=1).encode(), durable=durable)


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
        record = kind.model_validate_json(data)
    except ValidationError as problem:
        with suppress(ValueError, KeyError, TypeError):
            _refuse_newer(json.loads(data)["format"], path)
        raise Failure(
            "record_damaged",
            f"{os.fspath(path)} is damaged: {problem.errors()[0]['msg']}.",
            "Restore it from a backup or delete it. It holds settings and history, and no weights.",
        ) from None
    _refuse_newer(record.format, path)
    return record


def _refuse_newer(found: int, path: Path | str) -> None:
    if found > FORMAT:
        raise Failure(
            "format_too_new",
            f"{os.fspath(path)} has format {found}, from a newer mlagents-mcp. This one reads up to format {FORMAT}.",
            "Upgrade mlagents-mcp. The file was left as it is.",
        )
