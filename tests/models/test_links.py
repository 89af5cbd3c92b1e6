"""Deploying and pruning where folders are symbolic links."""

import shutil
import sys

import pytest

from support.runs import PEAKED, write_run
from support.workspace import snapshot

links = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")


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
