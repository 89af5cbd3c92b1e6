import sys

import pytest

from mlagents_mcp.host.processes import Marker
from mlagents_mcp.tasks.task import Task


@pytest.mark.skipif(sys.platform == "win32", reason="only exec leaves a process without its variables")
def test_a_task_that_is_between_two_programs_counts_as_running(tmp_path):
    task = Task(tmp_path, Marker("evaluation", "", str(tmp_path)))
    for _ in range(10):
        task.start([*["env"] * 200, "sleep", "60"], tmp_path)
        seen = [task.is_running() for _ in range(20)]
        assert task.kill() and all(seen)
