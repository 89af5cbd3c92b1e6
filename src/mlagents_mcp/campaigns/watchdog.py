"""The process that replaces a campaign's driver when that dies or freezes. The driver replaces it in turn."""

import time
from contextlib import suppress

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tasks import notices
from mlagents_mcp.tasks.task import Silence

_MOST_QUICK_DEATHS = 10
_QUICK_SECONDS = 60


def main(project_json: str, name: str) -> None:
    campaign = Campaign(Project.from_json(project_json), name)
    with campaign.task("watchdog").working() as progress:
        driver = campaign.task("driver")
        silence = Silence(campaign.project)
        deaths = 0
        started_at = time.monotonic()
        while deaths < _MOST_QUICK_DEATHS:
            progress.report("")
            time.sleep(1 + deaths)
            is_frozen = silence.is_too_long(driver.heard_at)
            if driver.is_running() and not is_frozen:
                continue
            if not driver.is_unfinished:
                return
            driver.kill()
            deaths = deaths + 1 if time.monotonic() - started_at < _QUICK_SECONDS else 0
            campaign.journal.add("recovered", f"Its driver {'froze' if is_frozen else 'died'}, and was replaced.")
            with suppress(OSError):  # as when memory is short, and then the next round tries again
                campaign.start_task("driver")
            started_at = time.monotonic()
    driver.kill()
    if urls := " ".join(notices.addresses()):
        body = f"Its driver keeps dying. {driver.last_words} {campaign.how_to_continue}"
        notices.send(urls, f"Campaign {name} failed", body, campaign.journal)
