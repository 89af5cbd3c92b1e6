from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_mcp.checks.config.whole import check_config
from mlagents_mcp.trainer.config import settings
from mlagents_mcp.trainer.config.document import parse
from mlagents_mcp.trainer.config.values import dump, expand_dotted, flatten, merge

CONFIG = yaml.safe_load("""
default_settings:
  trainer_type: sac
  max_steps: 2e6
  hyperparameters: {batch_size: 64, learning_rate: 1e-3}
behaviors:
  Ball:
    threaded: "false"
    hyperparameters: {batch_size: 256}
    network_settings: {memory: {memory_size: 32}}
    reward_signals: {gail: {demo_path: a.demo}}
    behavioral_cloning: {demo_path: b.demo}
    self_play: {save_steps: 10}
  007: {}
env_settings: {num_envs: "4", seed: many, env_args: [--level, 2]}
environment_parameters:
  wind: {sampler_type: multirangeuniform, sampler_parameters: {intervals: [[1, 2]]}}
  mass: {curriculum: [{name: Only, value: 1}]}
""")


def test_a_behavior_overrides_default_settings_which_override_the_trainers():
    ball = settings.behavior_settings(CONFIG, "Ball")
    assert (ball["trainer_type"], ball["max_steps"], ball["summary_freq"]) == ("sac", 2_000_000, 50_000)
    assert [ball["hyperparameters"][name] for name in ("batch_size", "learning_rate", "tau")] == [256, 0.001, 0.005]
    assert ball["network_settings"]["memory"] == {"sequence_length": 64, "memory_size": 32}
    assert list(ball["reward_signals"]) == ["extrinsic", "gail"]
    assert ball["self_play"]["team_change"] == 50
    assert ball["threaded"] is True


def test_a_behavior_that_is_not_named_gets_default_settings():
    other = settings.behavior_settings(CONFIG, "Other")
    assert (other["hyperparameters"]["batch_size"], other["network_settings"]["memory"]) == (64, None)


def test_a_plugins_hyperparameters_are_kept():
    data = {"behaviors": {"A": {"trainer_type": "dqn", "hyperparameters": {"decay": "1e-2"}}}}
    assert settings.behavior_settings(data, "A")["hyperparameters"]["decay"] == 0.01


def test_names_sections_curricula_and_demos_are_listed():
    assert settings.behavior_names(CONFIG) == ["Ball", "7"]
    assert settings.section(CONFIG, "env_settings") == {"num_envs": 4, "env_args": ["--level", "2"]}
    assert settings.section({"env_settings": [1]}, "env_settings") == {}
    assert settings.curricula(CONFIG) == {"mass": [{"name": "Only", "value": 1}]}
    assert settings.demo_paths(CONFIG, "Ball") == ["b.demo", "a.demo"]


PREFIXES = sorted({key.rsplit(".", cut)[0] for key in flatten(CONFIG) for cut in range(4)})
ODD = [None, "x", 0, -1, 10**30, float("inf"), float("nan"), True, [], [[None]], {}, {1: {}}]


@given(st.dictionaries(st.sampled_from(PREFIXES), st.sampled_from(ODD), max_size=3))
def test_any_broken_config_still_resolves_and_can_be_checked(updates):
    data = CONFIG
    for key in sorted(updates, reverse=True):
        data = merge(data, expand_dotted({key: updates[key]}, data))
    assert isinstance(settings.behavior_settings(data, "Ball")["max_steps"], int)
    assert all(finding.fix for finding in check_config(parse(dump(data), Path("a.yaml"))))


PRINTED = (
    "\ttrainer_type:\tppo\n\tnetwork_settings:\t\n\t  memory:\t\n\t    memory_size:\t8\n\t  normalize:\tFalse\n"
    "\tinit_path:\tC:\\a b.pt\n\tbeta:\t5e-05\n\tself_play:\tNone\n"
)


@pytest.mark.parametrize(
    "text",
    [
        PRINTED,
        PRINTED.strip(),
        PRINTED.replace(":\t\n", ":\r\n"),
        f"[INFO] Hyperparameters for behavior name A: \n{PRINTED}[INFO] Next\n\ttrainer_type:\tsac\n",
    ],
)
def test_printed_hyperparameters_are_read_back(text):
    assert settings.parse_hyperparameter_text(text) == {
        "trainer_type": "ppo",
        "network_settings": {"memory": {"memory_size": 8}, "normalize": False},
        "init_path": "C:\\a b.pt",
        "beta": 5e-5,
        "self_play": None,
    }
