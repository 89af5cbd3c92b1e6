"""Reports: one HTML file about a campaign or about runs. `of_campaign` and `of_runs` gather, and `page` renders."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.project.settings import Project
from mlagents_mcp.reports import of_campaign, of_runs, page


def write_campaign_report(campaign: Campaign) -> Path:
    """Replaces the campaign's report."""
    record = campaign.read()
    write_atomically(campaign.report, page.render(of_campaign.gather(campaign, record), campaign.project))
    if campaign.read().ending != record.ending:  # it ended meanwhile, and we may have replaced its last report
        return write_campaign_report(campaign)
    return campaign.report


def write_runs_report(project: Project, run_ids: Sequence[str]) -> Path:
    """Writes a new file. With no run ids, it is about the newest runs."""
    html = page.render(of_runs.gather(project, run_ids), project)
    path = project.stored("reports") / f"runs-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}.html"
    write_atomically(path, html)
    return path


def main(project_json: str, name: str) -> None:
    """A campaign's driver starts this at its end."""
    write_campaign_report(Campaign(Project.from_json(project_json), name))
