"""list_runs over a thousand runs, against reading one small JSON file for each."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measuring import Row, call_seconds, ms, scratch_project, seconds

from support.runs import write_run

_RUNS, _REPEATS = 1000, 15


def _plain_read(results: Path) -> float:
    return seconds(lambda: [json.loads(path.read_bytes()) for path in results.glob("*/run_logs/training_status.json")])


def measure() -> Iterator[Row]:
    for origin in ("launched here", "made by hand"):
        with scratch_project() as project:
            project.train("0") if origin == "launched here" else write_run(project.results / "0")
            for number in range(1, _RUNS):
                shutil.copytree(project.results / "0", project.results / str(number))
            project.server.ok("list_runs")
            pairs = [(call_seconds(project.server, "list_runs"), _plain_read(project.results)) for _ in range(_REPEATS)]
            ours, plain = map(median, zip(*pairs, strict=True))
            allowed = 2 * plain + 0.1
            yield Row(
                f"`list_runs`, 1,000 runs {origin}",
                f"{ms(ours)}; the plain read takes {ms(plain)}",
                f"Twice the plain read plus 100 ms: {ms(allowed)}",
                ours < allowed,
            )
