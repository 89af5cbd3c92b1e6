"""Reports: one HTML file about a campaign or about runs. `of_campaign` and `of_runs` gather, and `page` renders."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from mlagents_mcp.campaigns.records import Campaign, CampaignRecord
from mlagents_mcp.campaigns.report import of_campaign, of_runs, page
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.project.settings import Project


def write_campaign_report(campaign: Campaign, record: CampaignRecord | None = None) -> Path:
    """Replaces the campaign's report. `record` takes the place of the stored one, and its ending is the status."""
    used = record or campaign.read()
    write_atomically(campaign.report, page.render(of_campaign.gather(campaign, used), campaign.project))
    if record is None and (latest := campaign.read()).ending != used.ending:
        return write_campaign_report(campaign, latest)  # it ended meanwhile, and we may have replaced its last report
    return campaign.report


def write_runs_report(project: Project, run_ids: Sequence[str]) -> Path:
    """Writes a new file. With no run ids, it is about the newest runs."""
    html = page.render(of_runs.gather(project, run_ids), project)
    path = project.stored("reports") / f"runs-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}.html"
    write_atomically(path, html)
    return path
