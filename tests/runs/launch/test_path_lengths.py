import pytest

from mlagents_mcp.base import path_limit
from mlagents_mcp.host.files import files_under
from mlagents_mcp.runs.launch.path_lengths import check_path_lengths
from support.workspace import refused

CONFIG = {"behaviors": {"Seeker": {}}}


@pytest.fixture(autouse=True)
def limited(monkeypatch):
    monkeypatch.setattr(path_limit, "applies", lambda: True)


def severity(project, length, *, resumes=False):
    folder = project.results / ("r" * (length - len(str(project.results)) - 1))
    return next((one.severity for one in check_path_lengths(project.settings, folder, CONFIG, resumes=resumes)), None)


def test_a_launch_that_could_not_save_is_refused_with_nothing_changed(project):
    config = project.config(behavior="B" * 120)
    assert refused(project, "force_training", **project.job("run", config_path=config)) == "path_too_long"


def test_a_run_that_fits_until_it_is_resumed_gets_a_warning_and_then_a_refusal(project):
    length = max(length for length in range(150, 260) if severity(project, length) != "error")
    assert (severity(project, length), severity(project, length, resumes=True)) == ("warning", "error")


@pytest.mark.slow
def test_no_file_of_a_run_is_longer_than_the_check_allows_for(project, monkeypatch):
    project.train("run")
    project.server.ok("resume_training", run_id="run", extra_steps=500)
    project.finish("run")
    folder = project.results / "run"
    monkeypatch.setattr(path_limit, "_LONGEST_FILE", max(len(str(path)) for path in files_under(folder)) - 1)
    assert [one.severity for one in check_path_lengths(project.settings, folder, CONFIG, resumes=True)] == ["error"]


def test_with_long_paths_turned_on_nothing_is_said(project, monkeypatch):
    monkeypatch.setattr(path_limit, "applies", lambda: False)
    assert severity(project, 300, resumes=True) is None
