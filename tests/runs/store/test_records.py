from mlagents_mcp.runs.store.files import RunFiles
from support.runs import write_run


def test_a_damaged_record_hides_no_other_run(project):
    write_run(project.results / "whole")
    files = RunFiles(write_run(project.results / "damaged"))
    files.own.mkdir()
    files.record.write_text('{"format": 1, "attem')
    assert project.ask("list_runs")["total"] == 2 and project.status("damaged")["code"] == "record_damaged"
