import difflib
from pathlib import Path

import pytest
import yaml
from hypothesis import assume, given
from hypothesis import strategies as st

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config.document import parse, read
from mlagents_mcp.trainer.config.edit import edit, unified_diff
from mlagents_mcp.trainer.config.values import flatten, merge, same
from support.samples import SAMPLES, needs_samples

CONFIG = """\
# Tuned by hand
behaviors:
    Ball:   # the small one
        max_steps: 5e5
        hyperparameters: &shared
            learning_rate: &rate 3e-4  # careful
            beta: 0.01

        # memory comes later
        network_settings: {hidden_units: 64, normalize: no}
    My.Cube:
        hyperparameters: *shared
        init_path: "old.pt"
        self_play:
    Cone:
        hyperparameters:
            <<: *shared
            epsilon: *rate
environment_parameters:
    mass:
        curriculum:
            - name: Easy  # first
              value: 1
            - name: Hard
              value: 2
    wind: [1, 2]
notes: |
    two
    lines
debug: false
"""


def document(text):
    return parse(text, Path("ball.yaml"))


def edited(text, updates, **more):
    return edit(document(text), updates, **more).text


@pytest.mark.parametrize(
    ("before", "updates", "after"),
    [
        ("a: 1  # why\nb: 2\n", {"a": 3}, "a: 3  # why\nb: 2\n"),
        ("\ufeffa: 1\r\nb: 2", {"a": 0, "c": {"d": 1}}, "\ufeffa: 0\r\nb: 2\r\nc:\r\n  d: 1"),
        ("a:\n    b: 1\n\n# c\nc: 2\n", {"a.x.y": 1}, "a:\n    b: 1\n    x:\n        y: 1\n\n# c\nc: 2\n"),
        ("a: {b: 1}\n", {"a.c": [1, {"d": 2}]}, "a: {b: 1, c: [1, {d: 2}]}\n"),
        ('{\n "a": 1  # x\n}\n', {"b": 2}, '{\n "a": 1,  # x\n b: 2\n}\n'),
        ("a:  # none yet\n", {"a": 1}, "a: 1  # none yet\n"),
        ("a: null  # none yet\n", {"a.b": 1}, "a:  # none yet\n  b: 1\n"),
        ("a:  # off soon\n  b: 1\nc: 2\n", {"a": None}, "a: null  # off soon\nc: 2\n"),
        ("a: 'x'\n", {"a": "y"}, "a: 'y'\n"),
        ("a: 1\na: 2\n", {"a": 3}, "a: 1\na: 3\n"),
        ("", {"a": 1}, "a: 1\n"),
        ("# empty", {"a": 1}, "# empty\na: 1"),
        ("---\n", {"a": 1}, "---\na: 1\n"),
        ("a:\n- 1  # one\n- 3\n", {"a": [1, 2, 3]}, "a:\n- 1  # one\n- 2\n- 3\n"),
        ("a:\n- 1\n- 2\n- 3  # three\n", {"a": [1, 3]}, "a:\n- 1\n- 3  # three\n"),
        ("a: &x 1\nb: *x\n", {"a": 2}, "a: &x 2\nb: 1\n"),
        ("a: &x 1\nb: *x\n", {"a": 2, "b": 2}, "a: &x 2\nb: *x\n"),
        ("a: &x {p: 1, q: 2}\nb: *x\n", {"b.q": 3}, "a: &x {p: 1, q: 2}\nb:\n  <<: *x\n  q: 3\n"),
        ("a: &x {p: 1}\nb:\n  <<: *x\n", {"a.p": 2}, "a: &x {p: 2}\nb:\n  <<: *x\n  p: 1\n"),
        ("a: &x {p: 1}\nb:\n  <<: *x\n", {"a.q": 2}, "a: &x {p: 1, q: 2}\nb:\n  p: 1\n"),
        ("beta: 1\n", {"beta": 3e-5}, "beta: 3.0e-05\n"),
        ("summary_freq: 1\n", {"summary_freq": 1e7}, "summary_freq: 10000000\n"),
        ("summary_freq: 1\n", {"summary_freq": "1e7"}, "summary_freq: 10000000\n"),
        ("summary_freq: 1e4\n", {"summary_freq": 10000}, "summary_freq: 10000\n"),
        ("environment_parameters: {a: 1e-3}", {"environment_parameters.a": 1e-3}, "environment_parameters: {a: 0.001}"),
        ("threaded: 1\n", {"threaded": True}, "threaded: true\n"),
        ("run_id: a\n", {"run_id": "no"}, "run_id: 'no'\n"),
        ("run_id: a\n", {"run_id": "007"}, "run_id: '007'\n"),
    ],
)
def test_an_update_changes_only_what_it_must(before, updates, after):
    assert edited(before, updates) == after


@pytest.mark.parametrize(
    ("before", "remove", "after"),
    [
        ("a: 1\nb:\n  c: 2\n# kept\nd: 3\n", ["b"], "a: 1\n# kept\nd: 3\n"),
        ("\ufeffa: 1\r\nb: 2\r\nc: 3", ["a", "c"], "\ufeffb: 2"),
        ("a:\n  b: 1\n", ["a.b"], "a: {}\n"),
        ("a: {b: 1, c: 2, d: 3}\n", ["a.b", "a.d"], "a: {c: 2}\n"),
        ("a:\n- b: 1\n  c: 2\n", ["a.0.b"], "a:\n- c: 2\n"),
        ("a: 1\nb: 2\na: 3\n", ["a"], "b: 2\n"),
        ("a: &x {p: 3e-4}\nb: *x\n", ["a"], "b: {p: 3e-4}\n"),
        ("a: &x {p: 1, q: 2}\nb:\n  <<: *x\n", ["b.p"], "a: &x {p: 1, q: 2}\nb:\n  q: 2\n"),
    ],
)
def test_a_removal_takes_only_its_own_lines(before, remove, after):
    assert edited(before, {}, remove=remove) == after


def test_a_merge_key_keeps_its_values_when_its_anchor_stops_being_a_mapping():
    result = edited("a: &shared\n  x: 1\nb:\n  <<: *shared\n  y: 2\n", {"a": None})
    assert yaml.safe_load(result) == {"a": None, "b": {"x": 1, "y": 2}}


def test_setting_equal_values_changes_nothing():
    ball = {"max_steps": 500000, "hyperparameters": {"learning_rate": 0.0003}, "network_settings": {"normalize": False}}
    assert edited(CONFIG, {"behaviors": {"Ball": ball}}) == CONFIG


def test_removing_an_unknown_key_names_the_nearest():
    with pytest.raises(Failure) as raised:
        edited(CONFIG, {}, remove=["behaviors.My.Cube.init_pth"])
    assert "'behaviors.My.Cube.init_path'" in raised.value.fix


def test_a_note_joins_the_header():
    assert edited("\ufeff# Old\r\n\r\na: 1\r\n", {}, note="Café") == "\ufeff# Old\r\n# Café\r\n\r\na: 1\r\n"


@given(st.text() | st.sampled_from(["x\ndebug: true", "x\rb: 1", "x\u2028b: 1", "x\x85b: 1", "Á\0"]))
def test_a_note_stays_a_comment_in_any_locale(note):
    assert yaml.safe_load(edited("a: 1\n", {}, note=note).encode().decode("cp1252")) == {"a": 1}


def test_a_layout_that_cannot_be_spliced_is_refused():
    with pytest.raises(Failure, match="left as it is"):
        edited("? a\n: 1\n", {"b": 2})


def test_updates_past_the_nesting_limit_are_refused():
    with pytest.raises(Failure) as raised:
        edited("a: 1\n", {"b." * 5000 + "c": 1})
    assert raised.value.code == "limit_exceeded"


def test_the_diff_shows_the_changed_line():
    before = document("a: 1\r\nb: 2")
    assert unified_diff(before, edit(before, {"b": 3})).endswith(" a: 1\n-b: 2\n+b: 3\n")
    assert unified_diff(before, before) == ""


AWKWARD = st.sampled_from(
    ["no", "007", "a: b", "a #b", "x\ny", "", " ", "Á日", "*a", "<<", "-", "null", "C:\\a", "a,b"]
)
SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([3e-5, 0.5, 1e22]) | AWKWARD
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3), max_leaves=6
)


def paths_of(data, above=()):
    for key, value in data.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from paths_of(value, (*above, key))


def nested(keys, value):
    return {keys[0]: nested(keys[1:], value)} if keys else value


@st.composite
def layouts(draw):
    data = draw(st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1))
    flow, indent = draw(st.sampled_from([False, None, True])), draw(st.integers(2, 4))
    dumped = yaml.safe_dump(data, default_flow_style=flow, indent=indent, width=30)
    text = draw(st.sampled_from([CONFIG, dumped]))
    assume("? " not in text)  # the long form of a key, which the editor may refuse
    text = text[:-1] if draw(st.booleans()) else text
    return draw(st.sampled_from(["", "\ufeff"])) + text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@given(layouts(), st.data())
def test_any_edit_reads_back_as_the_merge(text, data):
    expected = document(text).data
    removed = data.draw(st.lists(st.sampled_from(list(paths_of(expected))), max_size=1))
    for *above, last in removed:
        parent = expected
        for key in above:
            parent = parent[key]
        del parent[last]
    updates = {}
    for keys in data.draw(st.lists(st.sampled_from([("new",), *paths_of(expected)]), max_size=3)):
        updates = merge(updates, nested(keys, data.draw(VALUES)))

    result = edited(text, updates, remove=[".".join(keys) for keys in removed])

    assert same(yaml.safe_load(result) or {}, merge(expected, updates))
    assert result.startswith("\ufeff") == text.startswith("\ufeff")
    assert result.removeprefix("\ufeff").isascii()
    if "\r\n" in text and text.endswith("\n"):
        assert result.count("\n") == result.count("\r\n")


def changed_lines(before, after):
    changes = [line[0] for line in difflib.ndiff(before.splitlines(True), after.splitlines(True))]
    return changes.count("-"), changes.count("+")


UNSHARED = [key for key, value in flatten(document(CONFIG).data).items() if "hyper" not in key and "env" not in key]


@given(st.sampled_from([key for key in UNSHARED if key != "notes"]), SCALARS)
def test_setting_one_value_leaves_every_other_line(key, value):
    result = edited(CONFIG, {key: value})
    assert changed_lines(CONFIG, result) in [(0, 0), (1, 1)]


@needs_samples
def test_every_sample_takes_an_edit_of_one_line():
    paths = list(SAMPLES.glob("configs/**/*.yaml"))
    assert paths
    for before in map(read, paths):
        key = next(key for key in flatten(before.data) if key.endswith("max_steps"))
        after = edit(before, {key: 12345})
        assert flatten(after.data) == {**flatten(before.data), key: 12345}
        assert changed_lines(before.text, after.text) == (1, 1)
