from pathlib import Path

import pytest
import yaml

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.models.starting_weights import starting_weights
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.launch.request import ForceRequest
from mlagents_mcp.trainer.config.settings import behavior_settings
from mlagents_mcp.trainer.config.values import merge
from mlagents_mcp.trainer.weights import read_weights
from support.runs import write_run
from support.workspace import snapshot


@pytest.mark.parametrize(
    ("config", "init_from", "expected"),
    [
        ({"checkpoint_settings": {"initialize_from": "old"}}, None, {"A": "A", "B": "B", "other": None}),
        ({}, "old", {"A": "A", "B": "B", "other": None}),
        (
            {"behaviors": {"A": {"init_path": None}}, "default_settings": {"init_path": "results/old/B/checkpoint.pt"}},
            None,
            {"A": None, "B": "B"},
        ),
    ],
)
def test_behaviors_that_only_default_settings_cover_get_their_weights(project, config, init_from, expected):
    for behavior in "AB":
        write_run(project.results / "old", behavior=behavior)
    config = merge({"default_settings": {"network_settings": {"hidden_units": 32}}}, config)
    (project.root / "any.yaml").write_text(yaml.safe_dump(config))
    given = starting_weights(
        project.settings, ForceRequest(run_id="new", config_path="any.yaml", init_from=init_from), Progress()
    )
    sources, findings = warm_start.choose(project.settings, given, config)
    written = warm_start.with_init_paths(config, {name: source.path for name, source in sources.items()})
    paths = {name: behavior_settings(written, name)["init_path"] for name in expected}
    assert {name: path and Path(path).parent.name for name, path in paths.items()} == expected and not findings


def test_weights_that_do_not_fit_never_train_from_scratch(trained):
    wider = {"behaviors.Seeker.network_settings": {"hidden_units": 64, "normalize": True}}
    refused = trained.server("force_training", **trained.job("wide", init_from="first", overrides=wider))
    assert refused["code"] == "shape_mismatch" and "hidden_units: 32, normalize: False" in refused["fix"]
    assert not (trained.results / "wide").exists()
    other_game = trained.build("--observations", 6, name="Other")
    failed = trained.server(
        "force_training", **trained.job("other", init_from="first", env_path=other_game), wait_timeout=600
    )
    assert (failed["status"], failed["code"]) == ("failed", "shape_mismatch")
    assert trained.server("evaluate_model", run_id="first", env_path=other_game)["code"] == "shape_mismatch"


@pytest.mark.core
def test_weights_of_the_run_being_replaced_start_the_next_one_skilled(trained):
    server, before = trained.server, snapshot(trained.results / "first")
    exported = server.ok("export_model", run_id="first")
    assert read_weights(Path(exported["init_path"])).step == exported["final_step"] >= 20000
    config = trained.config("next.yaml", max_steps=1000)
    server.ok(
        "update_config", config_path=config, updates={"behaviors": {"Seeker": {"init_path": exported["init_path"]}}}
    )

    launched = trained.launch("first", config_path=config)
    assert server.ok("wait_for_first_metrics", run_id="first")["first_reward"] > 0.5
    assert trained.finish("first")["completed"]
    assert max(one["steps"] for one in server.ok("export_model", run_id="first", last_n=-1)["checkpoints"]) < 2000

    restored = server.ok("restore_archived", archive_id=launched["archived"])
    assert snapshot(trained.results / "first") == before
    assert [entry["archive_id"] for entry in server.ok("restore_archived")["entries"]] == [restored["archived"]]


def test_initialize_from_reaches_a_behavior_that_only_default_settings_cover(trained):
    usual = yaml.safe_load((trained.root / "config/seeker.yaml").read_text())["behaviors"]["Seeker"]
    config = {"default_settings": usual | {"max_steps": 1000}, "checkpoint_settings": {"initialize_from": "first"}}
    (trained.root / "config/any.yaml").write_text(yaml.safe_dump(config))
    assert trained.train("child", config_path="any.yaml")["final_reward"] > 0.5
    trained.server.ok("resume_training", run_id="child", config_path="any.yaml", extra_steps=500, wait_timeout=600)
    assert trained.finish("child")["completed"]
