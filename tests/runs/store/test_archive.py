from pathlib import Path

from support.runs import write_run
from support.workspace import snapshot


def test_restoring_refuses_a_live_run_and_archives_what_it_displaces(project):
    before = snapshot(write_run(project.results / "run"))
    archived = project.launch_endless("run")["archived"]
    assert project.server("restore_archived", archive_id=archived)["code"] == "run_is_live"
    final = Path(project.server.ok("stop_training", run_id="run")["models"][0]).read_bytes()
    displaced = project.server.ok("restore_archived", archive_id=archived)["archived"]
    assert snapshot(project.results / "run") == before
    project.server.ok("restore_archived", archive_id=displaced)
    assert (project.results / "run/Seeker.onnx").read_bytes() == final
