from pathlib import Path

from mlagents_mcp.project.settings import Project


def test_the_root_falls_back_to_the_clients_project_and_then_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Project.from_environment({}).results == tmp_path / "results"
    claude = {"CLAUDE_PROJECT_DIR": str(tmp_path / "game")}
    assert Project.from_environment(claude).root == tmp_path / "game"
    assert Project.from_environment(claude | {"MLAGENTS_PROJECT_ROOT": "~"}).root == Path.home().resolve()
