"""Reading a long run through get_metrics, side by side with TensorBoard's two loaders."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from long_run import accumulator_seconds, append_summary, make_run, rust_loader_seconds
from measuring import Row, call_seconds, ms, scratch_project

from support.client import Server
from support.workspace import Workspace

_SUMMARIES = 4500
_REPEATS, _POLLS, _MANY_RUNS = 7, 101, 200


def _new_server(project: Workspace) -> Server:
    """Past its imports, which TensorBoard's reader is not charged for either."""
    server = project.serve()
    for _ in range(2):
        call_seconds(server, "get_metrics", run_id="tiny")
    return server


def _first_read(project: Workspace) -> float:
    with closing(_new_server(project)) as server:
        return call_seconds(server, "get_metrics", run_id="long")


def _poll(project: Workspace, server: Server, run_id: str, tool: str = "get_metrics") -> float:
    append_summary(project.results / run_id)
    return call_seconds(server, tool, run_id=run_id)


def measure() -> Iterator[Row]:
    with scratch_project() as project:
        for run_id, summaries in (("tiny", 20), ("long", _SUMMARIES), ("longer", 10 * _SUMMARIES)):
            make_run(project.results / run_id, summaries)
        os.sync()
        long = project.results / "long"
        rounds = [(_first_read(project), rust_loader_seconds(long), accumulator_seconds(long)) for _ in range(_REPEATS)]
        first, rust, python = map(median, zip(*rounds, strict=True))
        measured = f"{python / first:.0f} times faster than `EventAccumulator` ({ms(first)}, {ms(python)})"
        yield Row("First read of 44 MB, checksums on", measured, "30 times", python >= 30 * first)
        measured = f"{first / rust:.2f} times the Rust loader's {ms(rust)}"
        yield Row("The same", measured, "1.5 times", first <= 1.5 * rust)

        server = _new_server(project)
        polls = [[_poll(project, server, run_id) for run_id in ("long", "longer")] for _ in range(_POLLS)]
        poll, longer_poll = map(median, zip(*polls, strict=True))
        measured = f"{python / poll:,.0f} times faster than `EventAccumulator` ({ms(poll)})"
        yield Row("A poll after one more summary", measured, "500 times", python >= 500 * poll)
        measured = f"{longer_poll / poll:.2f} times that at 44 MB"
        yield Row("The same at 440 MB", measured, "No slower, within 10% of noise", longer_poll <= 1.1 * poll)
        status = median(_poll(project, server, "long", "get_run_status") for _ in range(_POLLS))
        measured = f"{python / status:,.0f} times faster than `EventAccumulator` ({ms(status)})"
        yield Row("A poll by `get_run_status`, with health", measured, "500 times", python >= 500 * status)

        after_one = server.process.memory_info().rss / 1e6
        for number in range(_MANY_RUNS):
            shutil.copytree(long, project.results / f"copy-{number}", copy_function=os.link)
            call_seconds(server, "get_metrics", run_id=f"copy-{number}")
        after_many = server.process.memory_info().rss / 1e6
        measured = f"{after_one:.0f} MB after the 440 MB run; {after_many:.0f} MB after {_MANY_RUNS} more of 44 MB"
        yield Row("The server's memory", measured, "200 MB, and bounded", max(after_one, after_many) < 200)
