"""A run's folder may hold other runs, a person's files, or a model that the game uses. None of them is lost."""

import shutil
from pathlib import Path

import pytest

from support.runs import write_run
from support.unity import write_agent_prefab, write_asset
from support.workspace import refused


def test_a_folder_of_runs_is_neither_pruned_nor_forced(project):
    for name in ("exp/run1", "exp/deep/run2"):
        write_run(project.results / name)
    job = project.job("exp")
    for keep in ("final", "weights", "nothing"):
        assert refused(project, "prune_runs", run_ids=["exp"], keep=keep, dry_run=False) == "holds_other_runs"
    reply = project.ask("force_training", **job)
    assert reply["code"] == "holds_other_runs" and "exp/deep/run2, exp/run1" in reply["error"]


@pytest.mark.parametrize("keep", ["weights", "nothing"])
def test_a_persons_files_are_named_and_go_to_the_archive_when_the_run_is_removed(project, keep):
    run = write_run(project.results / "run")
    (run / "Seeker/notes.txt").write_text("mine")
    shown = project.ask("prune_runs", run_ids=["run"], keep=keep)
    assert (
        "Seeker/notes.txt" in shown["findings"][0]["evidence"] and str(run / "Seeker/notes.txt") not in shown["files"]
    )
    project.ask("prune_runs", run_ids=["run"], keep=keep, dry_run=False)
    (entry,) = (one for one in project.ask("restore_archived")["entries"] if one["kind"] == "files")
    (kept,) = project.ask("prune_runs", run_ids=[entry["archive_id"]], keep="nothing")["files"]
    assert not run.exists() and Path(kept).read_text() == "mine"


@pytest.mark.slow
def test_force_names_a_persons_files_and_a_queued_job_keeps_them(project):
    (write_run(project.results / "run") / "notes.txt").write_text("mine")
    assert "notes.txt" in project.launch("run")["findings"][-1]["evidence"]
    project.hold("a", 500)
    project.server.ok("start_campaign", name="night", jobs=[project.job("a"), project.job("b", after="a")])
    (project.results / "b/notes.txt").write_text("mine")
    project.release("a")
    assert project.server.ok("get_campaign", name="night", wait_timeout=600)["status"] == "completed"
    assert (project.results / "b/notes.txt").read_text() == "mine"


@pytest.fixture
def under_assets(project):
    """The results are under Assets, and the agent uses the final model of run `a` where it lies."""
    project.env["MLAGENTS_RESULTS_DIR"] = "Assets/results"
    project.model = write_run(project.root / "Assets/results/a") / "Seeker.onnx"
    write_run(project.root / "Assets/results/b")
    guid = write_asset(project.model, project.model.read_bytes())
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=guid)
    return project


def test_nothing_is_deployed_into_a_run_and_the_games_model_is_not_archived(under_assets):
    job = under_assets.job("a")
    assert refused(under_assets, "deploy_model", run_id="b") == "destination_needed"
    assert refused(under_assets, "force_training", **job) == "run_is_deployed"


def test_a_run_ships_its_own_bytes_although_its_final_model_was_overwritten(under_assets):
    own = under_assets.model.read_bytes()
    under_assets.model.write_bytes((under_assets.root / "Assets/results/b/Seeker.onnx").read_bytes())
    assert (
        Path(under_assets.ask("deploy_model", run_id="a", destination="Assets/A.onnx")["destination"]).read_bytes()
        == own
    )


def test_a_checkpoint_that_was_once_deployed_is_kept_after_the_run_is_renamed(game):
    game.ask("deploy_model", run_id="run", checkpoint=2000)
    game.ask("deploy_model", run_id="run")
    game.run.rename(game.results / "renamed")
    pruned = {Path(path).stem for path in game.ask("prune_runs", run_ids=["renamed"])["files"]}
    assert pruned == {"Seeker-11000"}


def test_a_persons_backup_of_a_behavior_is_no_behavior_and_is_kept(project):
    run = write_run(project.results / "run")
    shutil.copytree(run / "Seeker", run / "Seeker - Copy")
    (run / "backup").mkdir()
    shutil.copy(run / "Seeker/checkpoint.pt", run / "backup")
    assert project.status("run")["behaviors"] == ["Seeker"]
    doomed = {Path(path).parent.name for path in project.ask("prune_runs", run_ids=["run"], keep="nothing")["files"]}
    assert doomed == {"run", "Seeker", "run_logs"}


@pytest.mark.slow
def test_keep_checkpoints_in_a_resume_spares_the_model_that_the_game_uses(project):
    project.env["MLAGENTS_RESULTS_DIR"] = "Assets/results"
    used = write_run(project.root / "Assets/results/a", checkpoints=[1000, 2000, 3000]) / "Seeker/Seeker-1000.onnx"
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_asset(used, used.read_bytes()))
    project.server.ok("resume_training", **project.job("a"), extra_steps=9000)
    assert project.finish("a")["completed"] and used.exists() and not used.with_name("Seeker-2000.onnx").exists()
