"""Parses records, knowing only the fields of TensorBoard's `Event` message that we use."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from mlagents_mcp.trainer.protobuf import Messages, message_classes

_MESSAGES: Messages = {
    "Event": [("wall_time", 1, ["double"]), ("step", 2, ["int64"]), ("summary", 5, "Summary")],
    "Summary": [("value", 1, ["Value"])],
    "Value": [("tag", 1, "bytes"), ("simple_value", 2, "float"), ("histo", 5, "Histogram"), ("tensor", 8, "Tensor")],
    "Histogram": [
        ("min", 1, "double"),
        ("max", 2, "double"),
        ("num", 3, "double"),
        ("sum", 4, "double"),
        ("sum_squares", 5, "double"),
    ],
    "Tensor": [("string_val", 8, ["bytes"])],
}


def parse_events(records: Sequence[bytes]) -> tuple[Iterable[tuple[int, float, Any]], int]:
    """Returns each value with its step and wall time, and the number of records that were not events.

    An event without a value gets a blank one. Protobuf merges concatenated messages, so with step and time declared as
    repeated, one call parses a whole batch into columns. The columns line up when each record has a step and one value,
    as the trainer's summaries do.
    """
    from google.protobuf.message import DecodeError

    parse = event_class().FromString
    with suppress(DecodeError):
        batch = parse(b"".join(records))
        columns = batch.step[:], batch.wall_time[:], batch.summary.value[:]
        if all(len(column) == len(records) for column in columns):
            return zip(*columns, strict=True), 0
    rows, corrupt = [], 0
    for record in records:
        try:
            event = parse(record)
        except DecodeError:
            corrupt += 1
            continue
        step, time = (event.step or [0])[-1], (event.wall_time or [0.0])[-1]
        rows += [(step, time, value) for value in event.summary.value or [event.summary.value.add()]]
    return rows, corrupt


@cache
def event_class() -> Any:
    return message_classes(_MESSAGES, "proto2")["Event"]
