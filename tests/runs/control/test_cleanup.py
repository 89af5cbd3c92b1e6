import pytest

from mlagents_mcp.host import processes
from support.workspace import Workspace


@pytest.mark.slow
def test_cleanup_ends_only_what_this_projects_ended_runs_left(project, tmp_path):
    with Workspace(tmp_path / "neighbour") as neighbour:
        for workspace in (project, neighbour):
            workspace.launch_endless("dead")
            processes.kill([*workspace.processes("supervisor"), workspace.attempt("dead").process.find()])
        left = {process.pid for process in project.processes()}
        project.launch_endless("live")
        planned = project.ask("cleanup_processes", dry_run=True)
        assert ({one["pid"] for one in planned["would_kill"]}, planned["killed"]) == (left, [])
        cleaned = project.ask("cleanup_processes")
        assert {one["pid"] for one in cleaned["killed"]} == left
        assert "unity-build" in {one["type"] for one in cleaned["killed"]}
        assert neighbour.players() and project.status("live")["status"] == "running"
