"""A fault in one of our own checks costs only that check."""

import os

import pytest

from mlagents_mcp.project.journal import Journal
from mlagents_mcp.runs.diagnosis import health
from mlagents_mcp.runs.store.files import RunFiles
from support.runs import write_run
from support.workspace import FOR_EVER, codes

pytestmark = pytest.mark.slow

# Python imports this at the start of every process. It breaks one method, and only in the supervisor.
SABOTAGE = """
import os
if os.environ.get("MLAGENTS_MCP_MARK", "").startswith("supervisor"):
    from mlagents_mcp.runs.{module} import {owner}
    def broken(*_, **__):
        raise ZeroDivisionError("Broken on purpose")
    {owner}.{method} = broken
"""


@pytest.mark.parametrize(
    ("module", "owner", "method"),
    [
        ("supervisor.heartbeat", "HeartbeatWriter", "beat"),
        ("supervisor.stop_conditions", "StopConditions", "disk_full"),
        ("store.checkpoints", "Checkpoints", "protect_best"),
    ],
)
def test_the_stops_work_while_another_task_of_the_supervisor_fails(project, tmp_path, module, owner, method):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE.format(module=module, owner=owner, method=method))
    server = project.serve(PYTHONPATH=os.fspath(tmp_path))
    project.launch("run", server, overrides=FOR_EVER, stop_when={"at_least": 0.5})
    assert project.finish("run")["end_reason"] == "stop_when"
    assert project.ask("export_model", run_id="run")["final_model"]
    failures = Journal(RunFiles(project.results / "run").journal).entries("check_failed")
    assert 0 < len(failures) < 5 and all("Broken on purpose" in entry["reason"] for entry in failures)


def test_a_check_that_fails_is_reported_and_hides_no_other_finding(project, monkeypatch):
    def check_broken(_):
        raise ZeroDivisionError

    write_run(project.results / "run", [1, 2, float("nan")])
    monkeypatch.setattr(health, "CHECKS", [check_broken, *health.CHECKS])
    assert codes(project.status("run")) == {"internal_error", "nan_values"}
