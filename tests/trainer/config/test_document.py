from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config.document import MAX_BYTES, parse, read
from mlagents_mcp.trainer.config.values import same

PATH = Path("ball.yaml")


def test_text_is_kept_as_in_the_file(tmp_path):
    text = "\ufeffa:\r\n  b: 3e-4  # é\r\n  c: no"
    (tmp_path / PATH).write_bytes(text.encode())
    document = read(tmp_path / PATH)
    assert (document.text, document.data) == (text, {"a": {"b": "3e-4", "c": False}})


@pytest.mark.parametrize("text", ["", "\ufeff", "# nothing\n", "---\n"])
def test_an_empty_file_has_no_keys(text):
    assert parse(text, PATH).data == {}
    assert parse(text, PATH).line_of("a") is None


def test_aliases_are_separate_copies():
    data = parse("a: &x {b: [1]}\nc: *x\n", PATH).data
    data["a"]["b"].append(2)
    assert data["c"] == {"b": [1]}


@pytest.mark.parametrize(
    ("keys", "line"),
    [(["a"], 1), (["a", "b", 1, "d"], 4), (["a", "missing"], 1), (["e", "b"], 2), (["7"], 8), (["missing"], None)],
)
def test_line_of_gives_the_deepest_key_found(keys, line):
    text = "a: &x\n  b:\n  - c: 1\n  - d: 2\ne:\n  <<: *x\n007: 1\n007: 2\n"
    assert parse(text, PATH).line_of(*keys) == line


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (b"a:\n\tb: 1\n", 2, "tab"),
        (b"a: 1\t\n", 1, "tab"),
        ("a: 1\n".encode("utf-16"), 1, "UTF-8"),
        ("a: 1\n".encode("utf-16-le"), 1, "UTF-16"),
        ("a: 1\n# é\n".encode("latin-1"), 2, "UTF-8"),
        (b"- a\n", 1, "a list"),
        (b"a: 1\n---\nb: 2\n", 2, "second YAML document"),
        (b"a:\n  b: !!python/tuple [1]\n", 2, "!!python"),
        ("a:\n  b:\u00a01\n  c: 2\n".encode(), 2, "non-breaking space"),
        ("a: “b: c”\n".encode(), 1, "smart quote"),
        (b"a: 1\nb:2\nc: 3\n", 2, "no space"),
        (b'a: "C:\\Users\\me"\n', 1, "forward slashes"),
        (b'a: 1\nb: "\\UFFFFFFFF"\n', 2, "forward slashes"),
        (b'a: "open\nb: 2\n', 1, "never closed"),
        (b"a:\n    b: 1\n  c: 2\n", 3, "line up"),
        (b"a: *b\n", 1, "no anchor"),
        (b"a: 2024-13-45\n", 1, "timestamp"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_line_and_cause(tmp_path, content, line, words):
    (tmp_path / PATH).write_bytes(content)
    with pytest.raises(Failure) as raised:
        read(tmp_path / PATH)
    finding = raised.value.as_finding()
    assert finding.code == "config_invalid"
    assert f"line {line}:" in finding.message
    assert finding.evidence.startswith(f"ball.yaml:{line}: ")
    assert words in finding.message + finding.fix


def test_a_missing_file_is_a_failure(tmp_path):
    with pytest.raises(Failure, match="cannot be read"):
        read(tmp_path / PATH)


def test_a_saved_configuration_may_hold_tuples():
    assert parse("a:\n- !!python/tuple\n  - 1\n  - 2\n", PATH, saved=True).data == {"a": [[1, 2]]}


def multiplied(template):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {template.replace('*', f'*a{n}')}\n" for n in range(15))


PAST_A_LIMIT = {
    "size": "#" * (MAX_BYTES + 1),
    "flow nesting": "a: " + "[" * 100_000,
    "block nesting": "- " * 100_000,
    "aliases": multiplied("[*, *, *, *, *]"),
    "merges": multiplied("{<<: [*, *, *, *, *]}"),
    "repeated text": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]",
    "recursion": "a: &a [*a]",
    "digits": "a: " + "9" * 5000,
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(name):
    with pytest.raises(Failure) as raised:
        parse(PAST_A_LIMIT[name], PATH)
    assert raised.value.code == "limit_exceeded"


PIECES = ["a: ", "b:", "\n", "\r\n", "\n  ", " ", "- ", "1e3", "no", "#", "'", '"', "\\", "{}", "[]", ",", "<<: ", "\t"]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map(lambda pieces: "k: " + "".join(pieces)))
def test_any_text_reads_as_the_trainer_reads_it(text):
    try:
        expected = yaml.safe_load(text)
    except yaml.YAMLError:
        with pytest.raises(Failure):
            parse(text, PATH)
    else:
        assert same(parse(text, PATH).data, expected)
