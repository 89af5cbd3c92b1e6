"""Stores points in compact arrays that only grow, so that a snapshot needs only a length and no copy."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar, overload

from mlagents_mcp.metrics.series import Episodes, Series

T = TypeVar("T")

# Parallel arrays, steps first.
Table = tuple["array[Any]", ...]


def scalar_table() -> Table:
    return array("q"), array("f"), array("d")


def episode_table() -> Table:
    return array("q"), array("q"), array("d"), array("d"), array("d"), array("d")


def before(table: Table, step: int) -> Table:
    """Returns a copy of the rows before `step`, so that existing snapshots of the table stay valid."""
    rows = bisect_left(table[0], step)
    return tuple(column[:rows] for column in table)


def as_series(table: Table) -> Series:
    steps, values, times = (_Snapshot(column.__getitem__, len(column)) for column in table)
    return Series(steps, values, times)


def as_episodes(table: Table) -> Sequence[Episodes]:
    return _Snapshot(lambda row: Episodes._make(column[row] for column in table), len(table[0]))


class _Snapshot(Sequence[T]):
    """A view of the rows that existed when it was made. Slicing it returns a list."""

    __slots__ = ("_row", "_rows")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, row: Callable[[int], T], length: int) -> None:
        self._row = row
        self._rows = range(length)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self._row, self._rows[index]))
        return self._row(self._rows[index])

    def __iter__(self) -> Iterator[T]:
        return map(self._row, self._rows)

    def __reversed__(self) -> Iterator[T]:
        return map(self._row, reversed(self._rows))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} rows from {list(islice(self, 10))}>"
