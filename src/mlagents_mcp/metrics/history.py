"""Builds one behavior's curves from its records. A later launch replaces the steps that it trained again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mlagents_mcp.metrics.columns import Table, as_episodes, as_series, before, episode_table, scalar_table
from mlagents_mcp.metrics.event_file import EventFile, host_and_pid
from mlagents_mcp.metrics.schema import parse_events
from mlagents_mcp.metrics.series import Curves, Launch

_SETTINGS_TAG = b"Hyperparameters/text_summary"
_HISTOGRAM_SUFFIX = b"_hist"
# Roughly what Python's objects add to a table, a launch or a file.
_OVERHEAD_BYTES = 1500


@dataclass
class History:
    """Everything that has been read so far from one behavior's event files."""

    files: list[EventFile] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    launch_file: str = ""
    """The name of the file that holds the last launch."""
    summaries: Table = field(default_factory=scalar_table)
    scalars: dict[bytes, Table] = field(default_factory=dict)
    episodes: dict[bytes, Table] = field(default_factory=dict)

    def curves(self) -> Curves:
        return Curves(
            scalars={tag.decode(errors="replace"): as_series(table) for tag, table in self.scalars.items()},
            episodes={tag.decode(errors="replace"): as_episodes(table) for tag, table in self.episodes.items()},
            launches=tuple(self.launches),
            problems=tuple(problem for file in self.files for problem in file.problems()),
            summaries=as_series(self.summaries),
        )

    def tables(self) -> list[Table]:
        return [self.summaries, *self.scalars.values(), *self.episodes.values()]

    def bytes_held(self) -> int:
        tables = self.tables()
        points = sum(len(column) * column.itemsize for table in tables for column in table)
        settings = sum(len(launch.settings) for launch in self.launches)
        return points + settings + _OVERHEAD_BYTES * (len(tables) + len(self.launches) + len(self.files))

    def add(self, file: EventFile, records: Sequence[bytes]) -> None:
        """Adds the next records of the last file. It uses local variables because this loop dominates a first read."""
        values, corrupt = parse_events(records)
        file.corrupt += corrupt
        scalars, launched = self.scalars, self.launch_file == file.name
        current = self.launches[-1].last_step if launched else None
        time = None
        for step, time, value in values:
            if not launched:
                self.launches.append(Launch(time, None, None, time, *host_and_pid(file.name), 0, False, "", file.name))
                self.launch_file, launched = file.name, True
            tag, number = value.tag, value.simple_value
            if number or value.HasField("simple_value"):
                if step != current:
                    self._begin_summary(current := step, time)
                table = scalars.get(tag)
                if table is None or table[0][-1] == step:
                    table = scalars[tag] = before(table, step) if table else scalar_table()
                steps, numbers, times = table
                steps.append(step)
                numbers.append(number)
                times.append(time)
            elif value.HasField("histo"):
                if step != current:
                    self._begin_summary(current := step, time)
                self._add_histogram(tag, step, value.histo)
            elif tag == _SETTINGS_TAG:
                text = b"".join(value.tensor.string_val).decode(errors="replace")
                self.launches[-1] = self.launches[-1]._replace(settings=text)
        if time is not None:
            self.launches[-1] = self.launches[-1]._replace(last_step=current, last_time=time)

    def _begin_summary(self, step: int, time: float) -> None:
        steps, _, times = self.summaries
        if self.launches[-1].first_step is None:
            self._begin_steps(step)
        elif step < steps[-1]:
            ended = self.launches[-1]._replace(last_step=steps[-1], last_time=times[-1])
            self.launches[-1:] = [ended, ended._replace(started=time)]
            self._begin_steps(step)
        elif self.launches[-1].spacing is None:
            self.launches[-1] = self.launches[-1]._replace(spacing=step - steps[-1])
        steps, values, times = self.summaries
        steps.append(step)
        values.append(0.0)
        times.append(time)

    def _begin_steps(self, step: int) -> None:
        """Starts the last launch at `step`, dropping earlier points from that step on, which it retrains."""
        steps = self.summaries[0]
        if steps and steps[-1] >= step:
            self.summaries = before(self.summaries, step)
            for tables in (self.scalars, self.episodes):
                for tag, table in list(tables.items()):
                    if table[0][0] >= step:
                        del tables[tag]
                    else:
                        tables[tag] = before(table, step)
        kept = len(self.summaries[0])
        self.launches[-1] = self.launches[-1]._replace(
            first_step=step, replaced=len(steps) - kept, restarted=bool(steps) and not kept
        )

    def _add_histogram(self, tag: bytes, step: int, histogram: Any) -> None:
        count = histogram.num
        if not tag.endswith(_HISTOGRAM_SUFFIX) or not 1 <= count < 2**63:
            return
        tag = tag.removesuffix(_HISTOGRAM_SUFFIX)
        table = self.episodes.get(tag)
        if table is None or table[0][-1] == step:
            table = self.episodes[tag] = before(table, step) if table else episode_table()
        mean, low, high = histogram.sum / count, histogram.min, histogram.max
        # The sums are rounded, which would otherwise give equal rewards a spread, or a negative variance.
        variance = 0.0 if low == high else max(histogram.sum_squares / count - mean * mean, 0.0)
        for column, number in zip(table, (step, int(count), mean, math.sqrt(variance), low, high), strict=True):
            column.append(number)
