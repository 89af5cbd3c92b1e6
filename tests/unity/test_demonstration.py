import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.unity.demonstration import Demonstration, demo_files, read_demonstration
from support.samples import SAMPLES, needs_samples
from support.unity import write_demonstration


def test_reads_what_was_recorded(tmp_path):
    write_demonstration(tmp_path / "a.demo", ((3, 8, 8), (200,)), 1, (3, 2), behavior_name="Läufer")
    assert read_demonstration(tmp_path / "a.demo") == Demonstration("Läufer", ((3, 8, 8), (200,)), 1, (3, 2))


@pytest.mark.parametrize(("continuous", "expected"), [(1, (5, ())), (0, (0, (5,)))])
def test_reads_actions_recorded_before_there_were_action_specs(tmp_path, continuous, expected):
    brain, step = bytes([0x1A, 1, 5, 0x30, continuous]), bytes([0x0A, 5, 0x6A, 3, 0x0A, 1, 4])
    (tmp_path / "a.demo").write_bytes(b"\x02\x18\x01".ljust(33, b"\0") + b"\x05" + brain + b"\x07" + step)
    assert read_demonstration(tmp_path / "a.demo") == Demonstration("", ((4,),), *expected)


@pytest.mark.parametrize(
    ("content", "named"),
    [(b"", "not a demonstration"), (b"\xff" * 99, "not a demonstration"), (b"version https://git-lfs", "Git LFS")],
    ids=["empty", "noise", "lfs"],
)
def test_refuses_other_files(tmp_path, content, named):
    (tmp_path / "a.demo").write_bytes(content)
    with pytest.raises(Failure, match=named):
        read_demonstration(tmp_path / "a.demo")


def test_refuses_a_recording_without_steps(tmp_path):
    write_demonstration(tmp_path / "a.demo", steps=0)
    with pytest.raises(Failure, match="no recorded"):
        read_demonstration(tmp_path / "a.demo")


def test_a_cut_or_mangled_file_is_read_or_refused(tmp_path):
    path = tmp_path / "a.demo"
    write_demonstration(path, steps=1)
    data = path.read_bytes()

    @given(st.integers(0, len(data)), st.binary(max_size=12), st.booleans())
    def check(at, noise, cut):
        path.write_bytes(data[:at] + noise + (b"" if cut else data[at + len(noise) :]))
        try:
            assert read_demonstration(path).observations
        except Failure as failure:
            assert failure.code == "demo_invalid"

    check()


def test_finds_the_files_that_the_trainer_would_load(tmp_path):
    for name in ("b.demo", "a.demo", "a.demo.meta", "c.DEMO", "deeper/d.demo", "other/notes.txt"):
        write_demonstration(tmp_path / name)
    assert demo_files(tmp_path) == [tmp_path / "a.demo", tmp_path / "b.demo"]
    assert demo_files(tmp_path / "b.demo") == [tmp_path / "b.demo"]
    for name, named in (("other", "holds no"), ("c.DEMO", "is not a"), ("absent.demo", "does not exist")):
        with pytest.raises(Failure, match=named):
            demo_files(tmp_path / name)


@needs_samples
def test_reads_a_real_recording():
    (path,) = (SAMPLES / "unity").rglob("*.demo")
    assert read_demonstration(path) == Demonstration("3DBallLearning", ((8,),), 2, ())
