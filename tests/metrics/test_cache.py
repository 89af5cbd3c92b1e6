import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mlagents_mcp.metrics import reader
from mlagents_mcp.metrics.history import History
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.series import REWARD
from support.events import append_events, record_offsets, write_events

# Bounds a test that would otherwise hang.
DEADLINE_SECONDS = 30


def large_run(folder, summaries=80, value=1.0, odd_step=None):
    steps = range(1, summaries + 1)
    points = [(step, {REWARD: -value if step == odd_step else value}) for step in steps]
    return write_events(folder, points, episodes={step: [1, 2] for step in steps}, buckets=570, settings="é")


@pytest.fixture
def forget(monkeypatch):
    """Leaves only what a new process would have."""
    return lambda: monkeypatch.setattr(reader, "_memory", reader._Memory())


@pytest.fixture
def parsed(monkeypatch):
    """The records that have been parsed."""
    seen, add = [], History.add

    def counting(history, file, records):
        seen.extend(records)
        add(history, file, records)

    monkeypatch.setattr(History, "add", counting)
    return seen


def test_a_poll_parses_only_what_is_new_and_leaves_the_run_alone(tmp_path, parsed):
    path = large_run(tmp_path)
    read_curves(tmp_path)
    parsed.clear()
    append_events(path, [(81, {REWARD: 2})])
    assert read_curves(tmp_path).last_step == read_curves(tmp_path).last_step == 81
    assert len(parsed) == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("summaries", [70, 80, 90])
def test_a_rewritten_file_is_read_afresh_even_with_its_old_time(tmp_path, summaries, in_place):
    path = large_run(tmp_path / "run")
    read_curves(path.parent)
    old, other = path.stat(), large_run(tmp_path / "other", summaries, value=2)
    if in_place:
        path.write_bytes(other.read_bytes())
    else:
        other.replace(path)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert read_curves(path.parent).scalars[REWARD].values == [2] * summaries


def test_one_changed_point_in_a_file_of_the_same_size_is_noticed(tmp_path):
    path = large_run(tmp_path / "run")
    os.utime(path, (1e9, 1e9))
    read_curves(path.parent)
    path.write_bytes(large_run(tmp_path / "other", odd_step=7).read_bytes())
    assert read_curves(path.parent).scalars[REWARD].values[6] == -1


def test_a_truncated_file_is_noticed(tmp_path):
    path = large_run(tmp_path)
    read_curves(tmp_path)
    os.truncate(path, record_offsets(path)[6] + 5)
    assert read_curves(tmp_path).summaries.steps == [1, 2]


def test_memory_keeps_only_the_runs_read_last(tmp_path, monkeypatch, forget, parsed):
    forget()
    monkeypatch.setattr(reader, "MAX_MEMORY_BYTES", 30_000)
    folders = [write_events(tmp_path / str(n), [(1, {REWARD: n})]).parent for n in range(20)]
    for folder in folders:
        read_curves(folder)
    parsed.clear()
    read_curves(folders[-2])
    assert not parsed
    assert read_curves(folders[0]).last_step == 1
    assert parsed


def test_a_slow_read_does_not_hold_up_another_folder(tmp_path, monkeypatch):
    slow = write_events(tmp_path / "slow", [(1, {REWARD: 1})], host="slow").parent
    quick = write_events(tmp_path / "quick", [(2, {REWARD: 1})]).parent
    began, released, add = threading.Event(), threading.Event(), History.add

    def waiting(history, file, records):
        if "slow" in file.name:
            began.set()
            assert released.wait(DEADLINE_SECONDS)
        add(history, file, records)

    monkeypatch.setattr(History, "add", waiting)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_curves, slow)
        assert began.wait(DEADLINE_SECONDS)
        assert read_curves(quick).last_step == 2
        released.set()
        assert reading.result().last_step == 1


def test_an_interrupted_read_leaves_nothing_half_done(tmp_path, monkeypatch):
    path = write_events(tmp_path, [(1, {REWARD: 1})])
    read_curves(tmp_path)
    append_events(path, [(2, {REWARD: 1})])

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "add", interrupted)
        read_curves(tmp_path)
    assert read_curves(tmp_path).summaries.steps == [1, 2]
