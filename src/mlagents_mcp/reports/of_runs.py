"""Gathering the report of runs that need not belong together, and that we need not have launched."""

from collections import Counter
from collections.abc import Sequence

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.models.origins import deployed_among
from mlagents_mcp.project.settings import Project
from mlagents_mcp.reports.charts import charts_of, comparable_groups
from mlagents_mcp.reports.content import Omissions, Report, counted
from mlagents_mcp.reports.entries import MOST_RUNS, read_entry, shared_findings
from mlagents_mcp.reports.evaluations import evaluation_tables
from mlagents_mcp.reports.leaderboards import runs_board
from mlagents_mcp.reports.runs_outcome import NAMED_AT_MOST, outcome_of_runs
from mlagents_mcp.reports.settings import settings_of
from mlagents_mcp.runs.processes import ProcessTable
from mlagents_mcp.runs.view.listing import find_runs
from mlagents_mcp.runs.view.run import Run


def gather(project: Project, run_ids: Sequence[str]) -> Report:
    omit = Omissions()
    process_table = ProcessTable()
    every = run_ids or find_runs(project, None, process_table)[::-1]
    if not every:
        fix = "Start one with force_training. list_runs says if runs lie in another folder."
        raise Failure("run_not_found", f"There are no runs in {project.results}.", fix)
    advice = f"It is about the {'first' if run_ids else 'newest'} {MOST_RUNS}; name others in run_ids."
    shown = omit.first(every, MOST_RUNS, "runs", advice)
    runs = [Run(project, project.results / run_id, process_table) for run_id in shown]
    deployed = deployed_among(project, runs)
    entries = [read_entry(run, run.id in deployed, omit) for run in runs]
    boards = [runs_board(group) for group in comparable_groups(entries) if len(group) > 1]
    statuses = Counter(one.state.status if one.state else "not read" for one in entries)
    steps = sum(one.step for entry in entries for one in entry.behaviors[:1])
    return Report(
        title=", ".join(shown) if len(every) <= NAMED_AT_MOST else counted(len(every), "run"),
        outcome=outcome_of_runs(entries, boards, len(every)),
        figures={
            **{f"run{'s' * (count != 1)} {status}": f"{count:,}" for status, count in statuses.most_common()},
            "steps": f"{steps:,}",
        },
        charts=charts_of(entries, omit),
        leaderboards=boards,
        evaluations=evaluation_tables(entries, omit),
        findings=shared_findings(entries, omit),
        runs=entries,
        settings=settings_of(entries, omit),
        left_out=omit.sentences,
    )
