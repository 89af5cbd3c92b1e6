import json

import pytest
import yaml

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer.config.values import differences, dump, expand_dotted, flatten, for_json, merge


def test_mappings_merge_and_anything_else_replaces():
    base = {"a": {"b": 1, "c": [1, 2], "d": 2}, 7: {"x": 1}}
    merged = merge(base, {"a": {"c": [3], "d": None}, "7": {"y": 2}})
    assert merged == {"a": {"b": 1, "c": [3], "d": None}, 7: {"x": 1, "y": 2}}
    assert base == {"a": {"b": 1, "c": [1, 2], "d": 2}, 7: {"x": 1}}


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        ({"behaviors.My.Agent.x": 1}, {"behaviors": {"My.Agent": {"x": 1}}}),
        ({"behaviors.New.v2.max_steps": 1}, {"behaviors": {"New.v2": {"max_steps": 1}}}),
        ({"behaviors": {"A.b": {"x": 1}}}, {"behaviors": {"A.b": {"x": 1}}}),
        ({"a.b": 1, "a.c": 2}, {"a": {"b": 1, "c": 2}}),
        ({"list.0.x": 5, "list.1.y": 6}, {"list": [{"x": 5}, {"x": 2, "y": 6}]}),
    ],
)
def test_dotted_keys_resolve_against_the_config(updates, expected):
    assert expand_dotted(updates, {"behaviors": {"My": {}, "My.Agent": {}}, "list": [{"x": 1}, {"x": 2}]}) == expected


def test_an_index_outside_its_list_is_refused():
    with pytest.raises(Failure, match="not in the list"):
        expand_dotted({"list.2": 0}, {"list": [1]})


def test_flatten_keeps_lists_whole():
    assert flatten({"a": {"b": [1], 7: {}}}) == {"a.b": [1], "a.7": {}}


def test_differences_ignore_spelling():
    a = {"h": {"learning_rate": "3e-4", "beta": 1, "memory": None}, "run_id": "1e3"}
    b = {"h": {"learning_rate": 0.0003, "epsilon": 2}, "run_id": "10e2"}
    assert differences(a, b) == {"h.beta": (1, None), "h.epsilon": (None, 2), "run_id": ("1e3", "10e2")}


def test_for_json_makes_numbers_of_numbers_only():
    data = yaml.safe_load("{beta: 3e-4, max_steps: 5e5, run_id: 1e3, env_args: [1e3], 7: .nan, day: 2024-01-02}")
    expected = '{"beta": 0.0003, "max_steps": 500000, "run_id": "1e3", "env_args": ["1e3"], "7": null, "day": '
    assert json.dumps(for_json(data), allow_nan=False) == expected + '"2024-01-02"}'


def test_dump_is_ascii_that_reads_back_the_same():
    shared = {"rate": 3e-5, "text": ["no", "007", "a: b #c\n", "Á日😀", "3e-4"]}
    data = {"z": shared, "é": shared}
    assert dump(data).isascii()
    assert "&" not in dump(data)
    assert list(yaml.safe_load(dump(data)).items()) == list(data.items())
