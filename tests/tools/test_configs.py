import os
import sys

import pytest

from support.client import reply_of
from support.workspace import codes, snapshot

TEXT = (
    "\ufeff# Walker\r\nbehaviors:\r\n  Walker:  # the name\r\n    trainer_type: ppo\r\n    max_steps: 5e5\r\n"
    "    hyperparameters:\r\n      learning_rate: 3e-4  # was 1e-3\r\n"
)
RATE = "behaviors.Walker.hyperparameters.learning_rate"


@pytest.fixture
def config(project):
    path = project.root / "config" / "walk.yaml"
    path.parent.mkdir()
    path.write_bytes(TEXT.encode())
    return path


def test_numbers_are_read_as_the_trainer_means_them_from_either_folder(project, config):
    for name in ("walk.yaml", "config/walk.yaml", str(config)):
        reply = project.ask("get_config", config_path=name)
        walker = reply["config"]["behaviors"]["Walker"]
        assert reply["config_path"] == str(config)
        assert (walker["max_steps"], walker["hyperparameters"]["learning_rate"]) == (500_000, 0.0003)
    assert project.ask("get_config", config_path="run.yaml")["available_configs"] == ["walk.yaml"]


def test_an_edit_changes_one_line_and_a_dry_run_none(project, config):
    planned = project.ask("update_config", config_path="walk.yaml", updates={RATE: 3e-5}, dry_run=True)
    assert config.read_bytes() == TEXT.encode() and "+      learning_rate: 3.0e-05" in planned["diff"]
    project.ask("update_config", config_path="walk.yaml", updates={RATE: 3e-5})
    assert config.read_bytes() == TEXT.replace("3e-4", "3.0e-05").encode()


def test_save_as_leaves_the_source_and_replaces_nothing(project, config):
    arguments = {"config_path": "walk.yaml", "save_as": "v2/fine.yaml", "remove": ["behaviors.Walker.max_steps"]}
    saved = project.ask("update_config", **arguments, updates={}, note="A corrective pass")
    text = (config.parent / "v2/fine.yaml").read_text(encoding="utf-8")
    assert saved["config_path"] == str(config.parent / "v2/fine.yaml") and config.read_bytes() == TEXT.encode()
    assert "# A corrective pass" in text and "max_steps" not in text
    assert project.ask("update_config", **arguments, updates={RATE: 1})["code"] == "file_exists"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"updates": {"behaviors.Walker.hyperparameters.learning_rat": 1}}, "config_invalid"),
        ({"config_path": "absent.yaml"}, "config_not_found"),
        ({"config_path": "notes.txt"}, "invalid_argument"),
        ({"save_as": "../Assets/Agent.cs"}, "invalid_argument"),
    ],
)
def test_a_refused_edit_changes_nothing(project, config, arguments, code):
    config.with_name("notes.txt").write_text("a: 1\n")
    before = snapshot(project.root)
    assert (
        project.ask("update_config", **{"config_path": "walk.yaml", "updates": {RATE: 1}} | arguments)["code"] == code
    )
    assert snapshot(project.root) == before


def test_an_edit_that_the_trainer_would_ignore_is_made_with_a_warning(project, config):
    reply = project.ask(
        "update_config", config_path="walk.yaml", updates={"behaviors.Walker.network_settings.units": 8}
    )
    assert reply["written"] and codes(reply) == {"config_suspect"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_link_stays_a_link(project, config):
    os.symlink(config, config.with_name("current.yaml"))
    project.ask("update_config", config_path="current.yaml", updates={RATE: 0.5})
    assert config.with_name("current.yaml").is_symlink() and b"0.5" in config.read_bytes()


def test_servers_that_edit_at_once_lose_no_edit(project, config):
    servers = [project.serve() for _ in range(3)]
    calls = [
        servers[n % 3].begin("update_config", config_path="walk.yaml", updates={f"environment_parameters.p{n}": n})
        for n in range(24)
    ]
    assert all(reply_of("update_config", call.result(120))["written"] for call in calls)
    parameters = project.ask("get_config", config_path="walk.yaml")["config"]["environment_parameters"]
    assert parameters == {f"p{n}": n for n in range(24)}
