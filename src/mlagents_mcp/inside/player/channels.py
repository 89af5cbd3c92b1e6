"""The side channels: the engine's settings and environment parameters come in, and statistics go out."""

from __future__ import annotations

import random
import struct
import uuid
from typing import Callable

AVERAGE, MOST_RECENT, SUM = range(3)

_ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
_PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_TIME_SCALE = 2
_UNIFORM, _GAUSSIAN = 0, 1


class EnvironmentParameters:
    """The values that the trainer has sent. A callback hears only of constants that arrive after it was registered."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self._samplers: dict[str, Callable[[], float]] = {}
        self._callbacks: dict[str, Callable[[float], None]] = {}

    def get_with_default(self, name: str, default: float) -> float:
        return self._samplers[name]() if name in self._samplers else default

    def register_callback(self, name: str, callback: Callable[[float], None]) -> None:
        self._callbacks[name] = callback

    def receive(self, body: bytes) -> None:
        end = 4 + struct.unpack_from("<i", body)[0]
        name = body[4:end].decode()
        is_sampled, value = struct.unpack_from("<if", body, end)
        self._log(f"parameter {name}: {'sampled' if is_sampled else format(value, 'g')}")
        self._samplers[name] = _sampler(body[end + 4 :]) if is_sampled else lambda: value
        if name in self._callbacks and not is_sampled:
            self._callbacks[name](value)


def _sampler(body: bytes) -> Callable[[], float]:
    seed, kind = struct.unpack_from("<ii", body)
    rng = random.Random(seed)
    if kind in (_UNIFORM, _GAUSSIAN):
        first, second = struct.unpack_from("<ff", body, 8)
        return lambda: rng.uniform(first, second) if kind == _UNIFORM else rng.gauss(first, second)
    intervals = list(struct.iter_unpack("<ff", body[12:]))
    return lambda: rng.uniform(*rng.choices(intervals, [high - low or 1e-9 for low, high in intervals])[0])


class StatsRecorder:
    """The game's own statistics, which go out with the next message."""

    def __init__(self) -> None:
        self._queued: list[bytes] = []

    def add(self, key: str, value: float, aggregation: int = AVERAGE) -> None:
        name = key.encode()
        body = struct.pack(f"<i{len(name)}sfi", len(name), name, value, aggregation)
        self._queued.append(_STATS + struct.pack("<i", len(body)) + body)

    def take(self) -> bytes:
        data = b"".join(self._queued)
        self._queued.clear()
        return data


def receive(data: bytes, parameters: EnvironmentParameters, log: Callable[[str], None]) -> None:
    while data:
        end = 20 + struct.unpack_from("<i", data, 16)[0]
        channel = data[:16]
        body = data[20:end]
        data = data[end:]
        if channel == _PARAMETERS:
            parameters.receive(body)
        elif channel == _ENGINE and struct.unpack_from("<i", body) == (_TIME_SCALE,):
            log(f"time_scale: {max(1.0, struct.unpack_from('<f', body, 4)[0]):g}")
