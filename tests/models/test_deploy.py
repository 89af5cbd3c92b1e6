from pathlib import Path

import pytest

from support.runs import write_run
from support.unity import write_agent_prefab, write_model
from support.workspace import codes, refused, snapshot


def test_a_deploy_keeps_the_guid_and_archives_the_old_model_outside_assets(game):
    old, before = game.brain.read_bytes(), snapshot(game.root)
    assert game.ask("deploy_model", run_id="run", dry_run=True)["step"] == 14000 and snapshot(game.root) == before
    deployed = game.ask("deploy_model", run_id="run", checkpoint="best")
    assert (deployed["guid"], deployed["step"]) == (game.guid, 6000)
    changed = {name for name, digest in snapshot(game.root).items() if before.get(name) != digest}
    assert {Path(name) for name in changed if name.startswith("Assets")} == {Path("Assets/Models/Brain.onnx")}
    assert game.brain.read_bytes() == (game.run / "Seeker/Seeker-6000.onnx").read_bytes()
    assert game.ask("deploy_model", run_id="run", checkpoint=6000)["archived"] is None
    game.ask("restore_archived", archive_id=deployed["archived"])
    assert game.brain.read_bytes() == old


def test_a_new_asset_gets_a_guid_and_is_listed_with_its_run(game):
    deployed = game.ask("deploy_model", run_id="run", destination="Assets\\Brains\\Néw.onnx")
    assert f"guid: {deployed['guid']}" in (game.root / "Assets/Brains/Néw.onnx.meta").read_text()
    (other,) = game.ask("inspect_agents")["other_models"]
    assert (other["path"], other["trained_by"]["run_id"]) == ("Assets/Brains/Néw.onnx", "run")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"run_id": "wide"}, "shape_mismatch"),
        ({"run_id": "wide", "destination": "Assets/New.onnx"}, "shape_mismatch"),
        ({"run_id": "other"}, "destination_needed"),
        ({"run_id": "other", "destination": "Assets/Models/Brain.onnx"}, "shape_mismatch"),
        ({"destination": "."}, "outside_project"),
        ({"destination": "../Brain.onnx"}, "outside_project"),
        ({"destination": "Assets/../../Brain.onnx"}, "outside_project"),
        ({"destination": "Assets/Seeker.prefab"}, "invalid_argument"),
        ({"checkpoint": 5}, "checkpoint_not_found"),
    ],
)
def test_a_refused_deploy_changes_nothing(game, arguments, code):
    write_run(game.results / "wide", observations=((9,),))
    write_run(game.results / "other", behavior="Other", discrete=(3,))
    game.ask("inspect_agents")  # fills the cache
    assert refused(game, "deploy_model", **{"run_id": "run"} | arguments) == code


def test_a_mismatch_can_be_forced_and_then_shows(game):
    write_run(game.results / "wide", observations=((9,),))
    assert "shape_mismatch" in codes(game.ask("deploy_model", run_id="wide", allow_mismatch=True))
    assert game.ask("inspect_agents", behavior_name="Seeker")["agents"][0]["verdict"] == "mismatch"


def test_launch_and_deploy_warn_of_what_the_saved_assets_show(game):
    write_agent_prefab(game.root / "Assets/Eye.prefab", "Eye", camera=True)
    launched = game.launch("eye", config_path=game.config("eye.yaml", "Eye"), no_graphics=True)
    assert "blind_cameras" in codes(launched, "warning")
    assert "behavior_mismatch" in codes(game.launch("typo", config_path=game.config("typo.yaml", "Seekr")), "warning")
    game.launch_endless("live")
    assert "resources_low" in codes(game.server.ok("deploy_model", run_id="live", checkpoint="latest"))
    assert game.server("prune_runs", run_ids=["run", "live"], dry_run=False)["code"] == "run_is_live"
    assert (game.run / "Seeker/Seeker-2000.onnx").exists()
    write_agent_prefab(game.root / "Assets/Seeker.prefab", "Seeker", model_guid=game.guid, decision_period=10)
    (finding,) = game.server.ok("inspect_agents")["findings"]
    assert finding["code"] == "settings_changed" and "Trained with 5" in finding["evidence"]


def test_replacing_a_brain_that_another_behavior_shares_is_pointed_out(game):
    write_agent_prefab(game.root / "Assets/Hider.prefab", "Hider", model_guid=game.guid)
    (finding,) = game.ask("deploy_model", run_id="run", dry_run=True)["findings"]
    assert finding["code"] == "behavior_mismatch" and "Hider" in finding["message"]


def test_a_copied_model_is_deployed_by_its_path_and_training_starts_from_what_is_deployed(project):
    brain = project.root / "Assets/Brain.onnx"
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(brain))
    assert project.server("force_training", **project.job("more", init_from="deployed"))["code"] == "init_invalid"
    project.train("run")
    copy = project.root / "Assets/Easy.onnx"
    copy.write_bytes((project.results / "run/Seeker/Seeker-1000.onnx").read_bytes())
    deployed = project.ask("deploy_model", run_id="Assets/Easy.onnx")
    assert (deployed["run_id"], deployed["step"], brain.read_bytes()) == ("run", 1000, copy.read_bytes())
    project.train("more", init_from="deployed")
    parent = project.status("more")["parents"]["Seeker"]
    assert (parent["run_id"], parent["step"]) == ("run", 1000)
