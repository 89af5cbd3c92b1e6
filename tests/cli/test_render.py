import shlex

from mlagents_mcp.cli import render
from mlagents_mcp.cli.commands import for_terminal


def shown(tool, reply):
    with render.out.capture() as captured:
        render.show(tool, reply)
    return [line.split() for line in captured.get().splitlines()]


def test_a_behaviors_many_fields_fit_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    fields = {"step": 12000, "max_steps": 500000, "learning": "too_early", "reward": -1.0054, "episodes": 12}
    fields |= {"reward_std": 0.0965, "observations": [{"name": "CameraSensor", "shape": [3, 84, 84]}]}
    lines = shown("get_run_status", {"by_behavior": {"Striker": fields, "Goalie": {"step": 3000}}})
    assert ["Striker", "Goalie"] in lines and ["step", "12,000", "3,000"] in lines
    assert ["observations", "CameraSensor:", "3", "x", "84", "x", "84"] in lines


def test_a_run_may_have_the_name_of_a_field():
    differences = {"trainer_type": {"bytes": "ppo", "shares": "sac"}}
    lines = shown("compare_runs", {"comparison": {}, "settings_differences": differences})
    assert lines[-3:] == [["trainer_type"], ["bytes:", "ppo"], ["shares:", "sac"]]


def test_advice_becomes_a_command_that_can_be_pasted():
    assert for_terminal("restore_archived(archive_id='My Brain.onnx-1')") == "`restore --archive-id 'My Brain.onnx-1'`"
    assert shlex.split(for_terminal("""restore_archived(archive_id="Bob's")""").strip("`"))[-1] == "Bob's"
