"""The tool that writes a report."""

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.project.settings import Project
from mlagents_mcp.reports import write_campaign_report, write_runs_report
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import tool


class WriteReport(Arguments):
    """The arguments of write_report."""

    name: str | None = Field(default=None, description="A campaign.")
    run_ids: list[str] | None = Field(default=None, description="Or runs. Default: the newest.")


class Written(Reply, total=False):
    """The reply of write_report."""

    path: str


@tool("adds")
def write_report(project: Project, args: WriteReport, _: Progress) -> Written:
    """Write one HTML page about runs or a campaign, for a person to share. For one chart, use plot_metrics."""
    if args.name and args.run_ids:
        raise Failure("invalid_argument", "A report is of a campaign or of runs.", "Give name or run_ids, not both.")
    if args.name:
        return {"path": str(write_campaign_report(Campaign.existing(project, args.name)))}
    run_ids = list(dict.fromkeys(args.run_ids or []))
    if len(run_ids) == 1 and (campaign := Campaign.in_place_of_run(project, run_ids[0])):
        return {"path": str(write_campaign_report(campaign))}
    missing = [one for one in run_ids if not project.run_folder(one).is_dir()]
    if missing and missing == run_ids:
        project.existing_run(missing[0])  # its refusal says where the run may be
    reply: Written = {"path": str(write_runs_report(project, run_ids))}
    if missing:
        reply["note"] = (
            f"Not found: {', '.join(missing[:10])}{' and more' * (len(missing) > 10)}. list_runs shows the runs."
        )
    return reply
