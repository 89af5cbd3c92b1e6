import os
import shutil
import sys
from pathlib import Path

import pytest

from support.runs import write_run
from support.unity import write_agent_prefab, write_asset, write_model
from support.workspace import codes, snapshot

links = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
PEAKED = [0, 0, 0, 5, 5, 5, 5, 5, 1, 1, 1, 1, 1, 1]


@pytest.fixture
def game(project):
    """One agent with a brain, and a run whose best checkpoint is at step 6,000."""
    project.brain = project.root / "Assets/Models/Brain.onnx"
    project.guid = write_model(project.brain)
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=project.guid)
    project.run = write_run(project.results / "run", PEAKED, checkpoints=[2000, 6000, 11000, 14000])
    return project


def refused(project, tool, **arguments):
    before = snapshot(project.root.parent)
    reply = project.ask(tool, **arguments)
    assert snapshot(project.root.parent) == before
    return reply["code"]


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


def names_left(run):
    return sorted(path.name for path in (run / "Seeker").iterdir() if "tfevents" not in path.name)


def test_pruning_shows_what_goes_and_keeps_final_best_deployed_and_the_users_own(game):
    (game.run / "Seeker/notes.txt").write_text("mine")
    shutil.copy(game.run / "Seeker/Seeker-2000.onnx", game.root / "Assets/Easy.onnx")
    before = snapshot(game.root)
    shown = game.ask("prune_runs", run_ids=["run"])
    assert snapshot(game.root) == before and shown["bytes"] == sum(map(os.path.getsize, shown["files"]))
    assert game.ask("prune_runs", run_ids=["run"], dry_run=False)["files"] == shown["files"]
    kept = [f"Seeker-{step}{suffix}" for step in (2000, 6000) for suffix in (".onnx", ".pt")]
    assert names_left(game.run) == [*kept, "checkpoint.pt", "notes.txt"]
    exported = game.ask("export_model", run_id="run")
    assert (exported["final_step"], exported["best_step"]) == (14000, 6000)
    for keep in ("weights", "nothing"):
        assert refused(game, "prune_runs", run_ids=["run"], keep=keep, dry_run=False) == "run_is_deployed"


def test_pruning_keeps_the_newest_whole_pair_when_the_checkpoint_file_is_spoiled(game):
    os.truncate(game.run / "Seeker/checkpoint.pt", 100)
    game.ask("prune_runs", run_ids=["run"], dry_run=False)
    assert {"Seeker-14000.pt", "Seeker-14000.onnx"} <= set(names_left(game.run))


def test_parked_weights_start_a_run_until_their_archive_entry_is_pruned(game):
    parked = game.ask("prune_runs", run_ids=["run"], keep="weights", dry_run=False)["parked"]["run"]
    assert not game.run.exists() and not any(Path(path).is_relative_to(game.results) for path in parked["weights"])
    assert game.ask("prune_runs", run_ids=[parked["archive_id"]], keep="weights", dry_run=False)["files"] == []
    for which, step in (("final", 14000), ("best", 6000)):
        game.train(which, init_from={"run_id": "run", "checkpoint": which})
        assert game.status(which)["parents"]["Seeker"]["step"] == step
    game.ask("prune_runs", run_ids=[parked["archive_id"]], keep="nothing", dry_run=False)
    assert game.ask("restore_archived")["entries"] == []


@links
def test_links_that_lead_out_are_never_followed(game):
    outside = write_run(game.root.parent / "outside", PEAKED, checkpoints=[2000, 6000, 14000])
    before = snapshot(outside)
    (game.root / "Assets/Out").symlink_to(outside)
    (game.root / "Assets/Link.onnx").symlink_to(outside / "Seeker.onnx")
    for destination in ("Assets/Out/New.onnx", "Assets/Link.onnx"):
        assert game.ask("deploy_model", run_id="run", destination=destination)["code"] == "outside_project"
    (game.results / "linked").symlink_to(outside)
    assert game.ask("prune_runs", run_ids=["linked"], dry_run=False)["code"] == "outside_project"
    archived = game.launch("linked")["archived"]
    game.ask("prune_runs", run_ids=[archived], dry_run=False)
    game.ask("prune_runs", run_ids=[archived], keep="nothing", dry_run=False)
    shutil.rmtree(game.run / "Seeker")
    (game.run / "Seeker").symlink_to(outside / "Seeker")
    for keep in ("final", "nothing"):
        assert "error" not in game.ask("prune_runs", run_ids=["run"], keep=keep, dry_run=False)
    assert snapshot(outside) == before and not game.run.exists()


@links
def test_a_results_folder_that_is_a_link_works(project):
    real = project.root.parent / "disk" / "results"
    real.mkdir(parents=True)
    project.results.symlink_to(real)
    before = snapshot(write_run(project.results / "run"))
    archived = project.launch("run")["archived"]
    assert project.finish("run")["completed"]
    assert project.ask("prune_runs", run_ids=["run"], dry_run=False)["bytes"]
    project.ask("restore_archived", archive_id=archived)
    assert snapshot(real / "run") == before


def test_copies_that_a_user_made_are_neither_checkpoints_nor_behaviors_nor_pruned(game):
    early = game.run / "Seeker/Seeker-2000.onnx"
    mine = [game.run / name for name in ("best/Seeker-2000.onnx", "Seeker/a-14000.onnx", "try.onnx")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        shutil.copy(early, path)
    exported = game.ask("export_model", run_id="run")
    assert exported["behaviors"] == ["Seeker"] and exported["latest_model"].endswith("Seeker-14000.onnx")
    game.ask("prune_runs", run_ids=["run"], dry_run=False)
    assert all(path.exists() for path in mine) and not early.exists()


def test_a_checkpoint_that_an_agent_uses_from_results_under_assets_is_kept(project):
    project.env["MLAGENTS_RESULTS_DIR"] = "Assets/results"
    used = (
        write_run(project.root / "Assets/results/run", PEAKED, checkpoints=[2000, 6000, 14000])
        / "Seeker/Seeker-2000.onnx"
    )
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_asset(used, used.read_bytes()))
    assert project.ask("prune_runs", run_ids=["run"], keep="nothing")["code"] == "run_is_deployed"
    assert project.ask("prune_runs", run_ids=["run"], dry_run=False)["total_files"] == 2 and used.exists()


def test_the_final_model_of_a_pruned_run_outlasts_a_resume(game):
    final = (game.run / "Seeker.onnx").read_bytes()
    game.ask("prune_runs", run_ids=["run"], dry_run=False)
    game.server.ok("resume_training", run_id="run", config_path=game.config(max_steps=14500), env_path=game.build())
    assert game.finish("run")["completed"] and (game.run / "Seeker/Seeker-14000.onnx").read_bytes() == final


def test_replacing_a_brain_that_another_behavior_shares_is_pointed_out(game):
    write_agent_prefab(game.root / "Assets/Hider.prefab", "Hider", model_guid=game.guid)
    (finding,) = game.ask("deploy_model", run_id="run", dry_run=True)["findings"]
    assert finding["code"] == "behavior_mismatch" and "Hider" in finding["message"]
