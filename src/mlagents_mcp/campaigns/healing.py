"""Deciding whether a campaign tries something again after a fault."""

from mlagents_mcp.base.codes import PASSING_FAULTS
from mlagents_mcp.base.findings import errors
from mlagents_mcp.campaigns.records import CampaignRecord, Retries
from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.view.run import Run

_FEWEST_TRIES = 4  # in a row, with no progress between them
_FIRST_PAUSE_MINUTES = 1 / 30
_PAUSE_GROWTH = 4
_LONGEST_PAUSE_SHARE = 0.05


def passing_fault(run: Run) -> str | None:
    """Says what ended the run, if another attempt may get past that."""
    state = run.state
    was_cut_off = state.end_reason in ("lost", "interrupted", "disk_full")
    if not (was_cut_off or state.status == "failed"):
        return None
    faults = errors(check_health(run)[1])
    if was_cut_off:
        return faults[0].message if faults else state.detail or "It was cut off."
    if faults and all(fault.code in PASSING_FAULTS for fault in faults):
        return faults[0].message
    return None


def allows_retry(record: CampaignRecord, work: str, progress: int, minutes: float | None) -> bool:
    """Counts a failure of the work, whose `progress` grows as it gets on. A campaign of more `minutes` waits longer."""
    retries = record.retries.setdefault(work, Retries())
    retries.failures = 1 if progress > retries.progress else retries.failures + 1
    retries.progress = max(progress, retries.progress)
    pause = _FIRST_PAUSE_MINUTES * _PAUSE_GROWTH ** (retries.failures - 1)
    retries.next_at = record.minutes_used + pause
    return retries.failures < _FEWEST_TRIES or pause <= _LONGEST_PAUSE_SHARE * (minutes or 0)


def is_paused(record: CampaignRecord, work: str) -> bool:
    return work in record.retries and record.minutes_used < record.retries[work].next_at
