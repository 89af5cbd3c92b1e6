import os
import shutil
from pathlib import Path

from support.runs import PEAKED, write_run
from support.unity import write_agent_prefab, write_asset
from support.workspace import refused, snapshot


def names_left(run):
    return sorted(path.name for path in (run / "Seeker").iterdir() if "tfevents" not in path.name)


def test_pruning_shows_what_goes_and_keeps_final_best_deployed_and_the_users_own(game):
    (game.run / "Seeker/notes.txt").write_text("mine")
    shutil.copy(game.run / "Seeker/Seeker-2000.onnx", game.root / "Assets/Easy.onnx")
    before = snapshot(game.root)
    shown = game.ask("prune_runs", run_ids=["run"])
    assert snapshot(game.root) == before and shown["bytes"] == sum(map(os.path.getsize, shown["files"]))
    assert game.ask("prune_runs", run_ids=["run"], dry_run=False)["files"] == shown["files"]
    kept = [f"Seeker-{step}{suffix}" for step in (14000, 2000, 6000) for suffix in (".onnx", ".pt")]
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
    assert project.ask("prune_runs", run_ids=["run"], dry_run=False)["total_files"] == 0 and used.exists()


def test_the_final_model_of_a_pruned_run_outlasts_a_resume(game):
    final = (game.run / "Seeker.onnx").read_bytes()
    game.ask("prune_runs", run_ids=["run"], dry_run=False)
    game.server.ok("resume_training", run_id="run", config_path=game.config(max_steps=14500), env_path=game.build())
    assert game.finish("run")["completed"] and (game.run / "Seeker/Seeker-14000.onnx").read_bytes() == final
