"""Projects that keep their runs and configs somewhere else than `results` and `config`."""

import os

import pytest

from mlagents_mcp.project import search
from support.runs import write_run
from support.workspace import codes, snapshot


def listed(project):
    reply = project.ask("list_runs")
    return [run["run_id"] for run in reply["runs"]], reply.get("note", "")


@pytest.mark.parametrize("place", ["Assets/results", "Training/results", "Game/Assets/Results"])
def test_the_only_results_folder_is_found_and_reading_writes_nothing(project, place):
    write_run(project.root / place / "walk")
    before = snapshot(project.root)
    assert listed(project) == (["walk"], f"The results folder is {place}.")
    assert project.status("walk")["status"] == "completed"
    assert "error" not in project.ask("prune_runs", run_ids=["walk"], keep="nothing")
    assert snapshot(project.root) == before


def test_a_setting_wins_and_the_other_folder_is_named(project):
    write_run(project.root / "Training/results/walk")
    project.env["MLAGENTS_RESULTS_DIR"] = "results"
    runs, note = listed(project)
    assert not runs and "MLAGENTS_RESULTS_DIR to Training/results" in note


@pytest.mark.parametrize("places", [["A/results", "B/results"], ["ml/out/2024/runs"], ["."]])
def test_folders_that_cannot_be_chosen_are_named(project, places):
    for number, place in enumerate(places):
        write_run(project.root / place / f"walk{number}", exited=False)
    runs, note = listed(project)
    assert not runs and f"lie in {', '.join(places)}." in note
    assert f"MLAGENTS_RESULTS_DIR to {places[0]}," in project.status("walk0")["fix"]
    assert "MLAGENTS_RESULTS_DIR" in project.status("absent")["fix"]


def test_a_run_inside_a_folder_of_its_own_name_is_not_called_untrained(project):
    write_run(project.results / "run5/run5")
    write_run(project.results / "other")
    assert "MLAGENTS_RESULTS_DIR to results/run5," in listed(project)[1]
    status = project.status("run5")
    assert codes(status) == {"holds_other_runs"} and "run5/run5" in status["detail"]
    assert "MLAGENTS_RESULTS_DIR" in project.ask("deploy_model", run_id="run5")["fix"]


def test_the_default_folder_stays_once_it_has_runs_or_an_archive(project):
    write_run(project.results / "ours")
    write_run(project.root / "Training/results/theirs")
    runs, note = listed(project)
    assert runs == ["ours"] and "Training/results" in note
    project.ask("prune_runs", run_ids=["ours"], keep="weights", dry_run=False)
    assert not project.settings.run_ids() and project.settings.results == project.results


def test_a_found_folder_stays_once_we_have_written_to_it(project):
    found = write_run(project.root / "Training/results/walk").parent
    project.ask("prune_runs", run_ids=["walk"], keep="weights", dry_run=False)
    write_run(project.results / "later")
    assert project.settings.results == found
    assert "MLAGENTS_RESULTS_DIR to results," in listed(project)[1]


@pytest.mark.parametrize("place", ["Library", "Temp", "node_modules", ".git", "py/Lib"])
def test_caches_and_environments_are_not_searched(project, place):
    write_run(project.root / place / "results/walk")
    (project.root / "py").mkdir(exist_ok=True)
    (project.root / "py/pyvenv.cfg").touch()
    assert listed(project) == ([], "")


@pytest.mark.parametrize("place", ["py/results", "py/Scripts/results", "logs"])
def test_runs_are_not_overlooked_in_the_places_where_people_train(project, place):
    write_run(project.root / place / "walk")
    (project.root / "py").mkdir(exist_ok=True)
    (project.root / "py/pyvenv.cfg").touch()
    assert place in listed(project)[1]


def test_the_search_is_bounded(project, monkeypatch):
    for number in range(3 * search.NEAR.folders):
        (project.root / f"art{number}").mkdir()
    write_run(project.root / "training/results/walk")
    read, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: read.append(path) or scandir(path))
    assert project.settings.results == project.root / "training/results"
    assert len(read) < search.NEAR.folders + 10


def test_configs_are_found_outside_the_config_folder(project):
    text = (project.root / "config" / project.config()).read_text()
    write_run(project.root / "Old/runs/walk")
    files = {"Assets/ML/walk.yaml": text, "top.yml": text, "Library/x.yaml": text, "ci.yaml": "jobs: {}"}
    for name, content in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_text(content)
    available = project.ask("get_config", config_path="walk.yaml")["available_configs"]
    assert available == ["seeker.yaml", "Assets/ML/walk.yaml", "top.yml"]
    assert all("config" in project.ask("get_config", config_path=name) for name in available)
    project.env["MLAGENTS_CONFIG_DIR"] = "Assets/ML"
    assert project.settings.config_names() == ["walk.yaml"]
