"""Writes event files as the trainer does, without TensorBoard."""

import struct
from pathlib import Path

import google_crc32c

from mlagents_mcp.metrics.schema import event_class
from mlagents_mcp.metrics.series import REWARD


def write_events(
    folder,
    summaries,
    *,
    start=1_700_000_000.0,
    gap=10.0,
    host="elsewhere",
    pid=1,
    episodes=None,
    settings="",
    buckets=0,
):
    """One launch: a new file that opens at `start`, with a summary `(step, {tag: value})` every `gap` seconds after.

    `episodes` maps a summary's step to the rewards of its episodes. `buckets` pads each histogram by 16 bytes a bucket.
    """
    folder.mkdir(parents=True, exist_ok=True)
    serial = len(list(folder.glob("events.out.tfevents.*")))
    path = Path(folder, f"events.out.tfevents.{int(start):010d}.{host}.{pid}.{serial}")
    with path.open("xb") as file:
        file.write(record(event_class()(wall_time=[start]).SerializeToString() + b"\x1a\x0dbrain.Event:2"))
        if settings:
            file.write(_event(0, start, "Hyperparameters/text_summary", tensor={"string_val": [settings.encode()]}))
    append_events(path, summaries, start=start, gap=gap, episodes=episodes, buckets=buckets)
    return path


def append_events(path, summaries, *, start=None, gap=10.0, episodes=None, buckets=0):
    """More summaries, the first of them `gap` seconds after `start`, or else after the file's last record."""
    time = _last_time(path) if start is None else start
    with path.open("ab") as file:
        for step, scalars in summaries:
            time += gap
            file.writelines(_event(step, time, tag, simple_value=value) for tag, value in scalars.items())
            if rewards := (episodes or {}).get(step):
                file.write(_event(step, time, f"{REWARD}_hist", histo=_histogram(rewards, buckets)))


def record(data):
    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record_offsets(path):
    """Where each record starts."""
    offsets, at, size = [], 0, path.stat().st_size
    with path.open("rb") as file:
        while at < size:
            offsets.append(at)
            file.seek(at)
            at += struct.unpack("<Q", file.read(8))[0] + 16
    return offsets


def _last_time(path):
    with path.open("rb") as file:
        file.seek(record_offsets(path)[-1] + 12)
        return event_class().FromString(file.read()[:-4]).wall_time[0]


def _event(step, time, tag, **value):
    event = event_class()(
        wall_time=[time], step=[step] if step else [], summary={"value": [{"tag": tag.encode(), **value}]}
    )
    return record(event.SerializeToString())


def _histogram(rewards, buckets):
    histogram = event_class()().summary.value.add().histo
    histogram.min, histogram.max, histogram.num = min(rewards), max(rewards), len(rewards)
    histogram.sum, histogram.sum_squares = sum(rewards), sum(reward * reward for reward in rewards)
    if buckets:
        # Fields 6 and 7, packed, which the product's schema leaves out.
        for key, numbers in ((b"\x32", range(buckets)), (b"\x3a", [len(rewards)] + [0] * (buckets - 1))):
            size = 8 * buckets
            assert size < 2**14
            histogram.MergeFromString(
                key + bytes([size & 127 | 128, size >> 7]) + struct.pack(f"<{buckets}d", *numbers)
            )
    return histogram


def printed(settings, depth=0):
    """A behavior's settings as the trainer writes them at the start of an event file."""
    indent = "\t" + "  " * depth
    return "".join(
        f"{indent}{key}:\t\n{printed(value, depth + 1)}" if isinstance(value, dict) else f"{indent}{key}:\t{value}\n"
        for key, value in settings.items()
    )
