import itertools
import math
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.metrics.event_file import MAX_RECORD_BYTES
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.schema import event_class
from mlagents_mcp.metrics.series import EMPTY, ENTROPY, REWARD, Episodes, Launch
from support.events import append_events, checksum, record, record_offsets, write_events
from support.samples import SAMPLES, needs_samples

START = 1_700_000_000.0


def rewards(steps, value=1.0):
    return [(step, {REWARD: value}) for step in steps]


def points(curves, tag=REWARD):
    series = curves.scalars.get(tag)
    return list(zip(series.steps, series.values, strict=True)) if series else []


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x40
    path.write_bytes(data)


def test_scalars_settings_and_the_launch_are_read(tmp_path):
    write_events(
        tmp_path, [(10, {REWARD: 0.0}), (20, {REWARD: 0.5, "自分/é": 2})], host="pc.lan", pid=7, settings="a: é"
    )
    curves = read_curves(tmp_path)
    assert points(curves) == [(10, 0.0), (20, 0.5)]
    assert points(curves, "自分/é") == [(20, 2.0)]
    assert curves.scalars[REWARD].times == [START + 10, START + 20]
    (path,) = tmp_path.iterdir()
    assert curves.launches == (Launch(START, 10, 20, START + 20, "pc.lan", 7, 0, False, "a: é", path.name, 10),)
    assert (curves.last_step, curves.last_time, curves.problems) == (20, START + 20, ())


def test_a_record_may_hold_several_values(tmp_path):
    path = write_events(tmp_path, rewards([1]))
    read_curves(tmp_path)
    values = [{"tag": tag.encode(), "simple_value": 3} for tag in (REWARD, ENTROPY)]
    with path.open("ab") as file:
        file.write(record(event_class()(wall_time=[START], step=[2], summary={"value": values}).SerializeToString()))
    append_events(path, rewards([3]))
    curves = read_curves(tmp_path)
    assert (points(curves), points(curves, ENTROPY)) == ([(1, 1), (2, 3), (3, 1)], [(2, 3)])


def test_nan_and_infinity_are_kept(tmp_path):
    write_events(tmp_path, [(1, {REWARD: math.nan}), (2, {REWARD: -math.inf})])
    first, second = read_curves(tmp_path).scalars[REWARD].values
    assert math.isnan(first) and second == -math.inf


def test_episodes_come_from_the_histogram(tmp_path):
    write_events(tmp_path, rewards([1, 2]), episodes={1: [1, 2, 6], 2: [0.1] * 3}, buckets=570)
    varied, equal = read_curves(tmp_path).episodes[REWARD]
    assert varied == pytest.approx(Episodes(1, 3, 3, statistics.pstdev([1, 2, 6]), 1, 6))
    assert equal.std == 0


def test_a_missing_folder_or_one_with_only_meta_files_is_empty(tmp_path):
    (tmp_path / "events.out.tfevents.1.pc.1.0.meta").write_text("fileFormatVersion: 2\nguid: 0123456789abcdef\n")
    (tmp_path / "events.out.tfevents.2.pc.1.0").mkdir()
    assert read_curves(tmp_path) is read_curves(tmp_path / "missing") is EMPTY
    assert (EMPTY.last_step, EMPTY.last_time) == (0, 0.0)


def test_a_file_without_scalars_is_a_launch_that_replaces_nothing(tmp_path):
    write_events(tmp_path, rewards([10, 20]))
    write_events(tmp_path, [], start=START + 99, settings="x")
    curves = read_curves(tmp_path)
    assert curves.summaries.steps == [10, 20]
    assert (curves.launches[1].first_step, curves.launches[1].last_step) == (None, None)


def test_a_file_name_from_the_tensorflow_era_has_no_pid(tmp_path):
    write_events(tmp_path, rewards([1])).rename(tmp_path / "events.out.tfevents.1590000000.DESKTOP-1")
    (launch,) = read_curves(tmp_path).launches
    assert (launch.host, launch.pid) == ("DESKTOP-1", None)


def test_a_resume_replaces_every_tag_from_its_first_step_on(tmp_path):
    first = [*rewards([10, 20]), (30, {REWARD: 1, ENTROPY: 1}), *rewards([40, 50])]
    write_events(tmp_path, first, episodes={20: [1], 40: [1]})
    earlier = read_curves(tmp_path)
    write_events(tmp_path, rewards([30], 2), start=START + 99)
    curves = read_curves(tmp_path)
    assert points(curves) == [(10, 1), (20, 1), (30, 2)]
    assert ENTROPY not in curves.scalars
    assert [row.step for row in curves.episodes[REWARD]] == [20]
    assert [(launch.replaced, launch.restarted) for launch in curves.launches] == [(0, False), (3, False)]
    assert points(earlier) == [(step, 1) for step in (10, 20, 30, 40, 50)]


def test_steps_that_start_over_inside_a_file_are_a_new_launch(tmp_path):
    path = write_events(tmp_path, rewards([10, 20, 30]) + rewards([10, 20], 2), settings="s")
    curves = read_curves(tmp_path)
    assert points(curves) == [(10, 2), (20, 2)]
    assert curves.launches == (
        Launch(START, 10, 30, START + 30, "elsewhere", 1, 0, False, "s", path.name, 10),
        Launch(START + 40, 10, 20, START + 50, "elsewhere", 1, 3, True, "s", path.name, 10),
    )


def test_a_snapshot_is_not_changed_by_later_polls(tmp_path):
    path = write_events(tmp_path, rewards([10, 20]), episodes={10: [1]})
    old = read_curves(tmp_path)
    append_events(path, rewards([20, 30], 5), episodes={30: [5]})
    assert points(read_curves(tmp_path)) == [(10, 1), (20, 5), (30, 5)]
    series = old.scalars[REWARD]
    assert (series.values[-5:], series.steps[::-1], series.steps[-1]) == ([1, 1], [20, 10], 20)
    assert (bisect_left(series.steps, 99), len(old.episodes[REWARD]), old.last_step) == (2, 1, 20)


@given(st.lists(st.lists(st.integers(0, 8), max_size=6), max_size=4))
def test_the_survivors_are_the_points_that_nothing_later_went_back_over(launches):
    written = []
    with tempfile.TemporaryDirectory() as name:
        for steps in launches:
            new = [(step, len(written) + n) for n, step in enumerate(steps)]
            write_events(Path(name), [(step, {REWARD: value}) for step, value in new], settings="summary_freq: 8")
            written += new
            expected = [p for n, p in enumerate(written) if all(step > p[0] for step, _ in written[n + 1 :])]
            assert points(read_curves(Path(name))) == expected


@given(st.lists(st.floats(0, 1), max_size=6))
def test_any_cut_gives_a_prefix_and_any_split_gives_the_whole(shares):
    with tempfile.TemporaryDirectory() as name:
        summaries = [(step, {REWARD: step, ENTROPY: 0}) for step in range(1, 7)]
        source = write_events(Path(name, "whole"), summaries, episodes={2: [1, 2], 5: [3]}, settings="s")
        data, whole = source.read_bytes(), read_curves(source.parent)
        growing = Path(name, source.name)
        cuts = [*sorted(int(share * len(data)) for share in shares), len(data)]
        for cut in cuts:
            with growing.open("ab") as file:
                file.write(data[file.tell() : cut])
            part = read_curves(growing.parent)
            assert points(part) == points(whole)[: len(points(part))]
            assert not part.problems
        assert part == whole


def test_a_flipped_bit_anywhere_is_reported_and_invents_nothing(tmp_path):
    path = write_events(tmp_path, [(step, {REWARD: step}) for step in (1, 2, 3)])
    sound, (_, *starts) = points(read_curves(tmp_path)), record_offsets(path)
    for offset in range(starts[0], path.stat().st_size):
        hit = bisect_left(starts, offset + 1) - 1
        in_header = offset - starts[hit] < 12
        flip(path, offset)
        curves = read_curves(tmp_path)
        assert points(curves) == sound[:hit] + ([] if in_header else sound[hit + 1 :])
        (problem,) = curves.problems
        assert path.name in problem and "corrupt" in problem
        flip(path, offset)


def test_a_file_ending_in_zeros_does_not_hide_later_launches(tmp_path):
    with write_events(tmp_path, rewards([1])).open("ab") as file:
        file.write(bytes(4096))
    write_events(tmp_path, rewards([2]))
    curves = read_curves(tmp_path)
    assert curves.summaries.steps == [1, 2]
    assert "4,096 bytes" in curves.problems[0]


@pytest.mark.parametrize(
    ("size", "problem"), [(3, "corrupt"), (MAX_RECORD_BYTES, "corrupt"), (MAX_RECORD_BYTES + 1, "over 4 MB")]
)
def test_a_record_that_is_no_event_or_too_long_costs_only_itself(tmp_path, size, problem):
    path = write_events(tmp_path, rewards([1]))
    with path.open("ab") as file:
        file.write(record(b"\xff" * size))
    append_events(path, rewards([2]), start=START + 10)
    curves = read_curves(tmp_path)
    assert curves.summaries.steps == [1, 2]
    assert [problem in sentence for sentence in curves.problems] == [True]


def test_a_record_claiming_exabytes_is_reported(tmp_path):
    length = struct.pack("<Q", 2**64 - 1)
    with write_events(tmp_path, rewards([1])).open("ab") as file:
        file.write(length + checksum(length))
    curves = read_curves(tmp_path)
    assert curves.last_step == 1
    assert "over 4 MB" in curves.problems[0]


def test_random_bytes_are_reported(tmp_path):
    (tmp_path / "events.out.tfevents.1.pc.1.0").write_bytes(random.Random(0).randbytes(5000))
    curves = read_curves(tmp_path)
    assert not curves.scalars and "corrupt at byte 0" in curves.problems[0]


def test_a_locked_file_is_reported_and_read_once_it_opens(tmp_path, monkeypatch):
    locked = write_events(tmp_path, rewards([1]))
    write_events(tmp_path, rewards([2]))
    real_open = Path.open

    def refusing(path, *args, **kwargs):
        if path == locked:
            raise PermissionError(13, "Permission denied")
        return real_open(path, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refusing)
        curves = read_curves(tmp_path)
    assert (curves.summaries.steps, curves.problems) == ([2], (f"{locked.name} cannot be read: Permission denied.",))
    curves = read_curves(tmp_path)
    assert (curves.summaries.steps, curves.problems) == ([1, 2], ())


def test_an_older_file_that_grows_or_goes_is_noticed(tmp_path):
    older = write_events(tmp_path, rewards([1]))
    write_events(tmp_path, rewards([5]))
    assert read_curves(tmp_path).summaries.steps == [1, 5]
    append_events(older, rewards([2]))
    assert read_curves(tmp_path).summaries.steps == [1, 2, 5]
    older.unlink()
    assert read_curves(tmp_path).summaries.steps == [5]


def test_threads_polling_a_growing_file_each_see_a_prefix(tmp_path):
    path = write_events(tmp_path, rewards([1]))
    with ThreadPoolExecutor(4) as pool:
        polls = []
        for step in range(2, 100):
            polls += [pool.submit(read_curves, tmp_path) for _ in range(2)]
            append_events(path, rewards([step]), start=START + step * 10)
    for poll in polls:
        steps = poll.result().scalars[REWARD].steps
        assert steps == range(1, len(steps) + 1)
    assert read_curves(tmp_path).last_step == 99


def test_reading_and_scoring_import_nothing_heavy(tmp_path):
    write_events(tmp_path, rewards([1]))
    code = (
        "import sys, pathlib; from mlagents_mcp.metrics import comparison, reader, score\n"
        "print(reader.read_curves(pathlib.Path(sys.argv[1])).last_step, {'numpy', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "1 set()"


def assert_same_as_tensorboard(folder):
    module = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    theirs = module.EventAccumulator(os.fspath(folder), {"scalars": 0, "histograms": 0}, purge_orphaned_data=False)
    tags, ours = theirs.Reload().Tags(), read_curves(folder)
    assert set(ours.scalars) == set(tags["scalars"])
    for tag, series in ours.scalars.items():
        expected = [(event.step, repr(event.value), event.wall_time) for event in theirs.Scalars(tag)]
        assert list(zip(series.steps, map(repr, series.values), series.times, strict=True)) == expected
    assert {f"{tag}_hist" for tag in ours.episodes} == set(tags["histograms"])
    for tag, rows in ours.episodes.items():
        for row, event in zip(rows, theirs.Histograms(f"{tag}_hist"), strict=True):
            full = event.histogram_value
            assert (row.step, row.count, row.low, row.high) == (event.step, full.num, full.min, full.max)
            assert (row.mean * row.count, (row.std**2 + row.mean**2) * row.count) == pytest.approx(
                (full.sum, full.sum_squares), rel=1e-5
            )
    assert not ours.problems


def test_every_point_matches_tensorboards_reader(tmp_path):
    summaries = [(step, {REWARD: step / 7, ENTROPY: 0}) for step in range(1, 60)]
    write_events(tmp_path, summaries, episodes={step: [0, step] for step in range(60)}, settings="s", buckets=570)
    assert_same_as_tensorboard(tmp_path)


@needs_samples
def test_every_point_of_the_sample_runs_matches_tensorboards_reader():
    folders = {path.parent for path in (SAMPLES / "runs").rglob("events.out.tfevents.*")}
    assert folders
    for folder in folders:
        assert_same_as_tensorboard(folder)


@pytest.mark.parametrize("clocks", list(itertools.permutations([0, 1000, 2000])))
def test_a_resume_follows_the_launch_that_it_continues_whatever_the_clock_said(tmp_path, clocks):
    for number, clock in enumerate(clocks):
        steps = [30 * number + step for step in (10, 20, 30)]
        write_events(tmp_path, rewards(steps), start=START + clock, settings="summary_freq: 10")
        assert [step for step, _ in points(read_curves(tmp_path))] == list(range(10, steps[-1] + 1, 10))
