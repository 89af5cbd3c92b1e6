import sys

import psutil
import pytest

from support.runs import write_run
from support.workspace import codes

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and memory limits")


def test_log_text_comes_without_control_characters(project):
    run = write_run(project.results / "run")
    (run / "run_logs/Player-0.log").write_bytes(b"\xef\xbb\xbf\x1b[31mred\x1b[0m\r\nbad \xff\x00 bytes\r\n")
    assert project.log("run", source="player") == "red\nbad \ufffd bytes"


@linux
def test_a_status_call_reads_only_the_end_of_a_player_log_of_5_gb(project):
    run = write_run(project.results / "run")
    project.status("run")
    with (run / "run_logs/Player-0.log").open("wb") as log:
        log.seek(5 * 10**9)
        log.write(b"\nNullReferenceException: Object reference not set\n")
    before = psutil.Process().io_counters().read_chars
    assert codes(project.status("run")) == {"script_exception"}
    assert psutil.Process().io_counters().read_chars - before < 5 * 2**20
