"""The notices about one run: when it breaks while it goes on, and when it has ended."""

import os
import time

from mlagents_mcp.runs.diagnosis.health import check_health
from mlagents_mcp.runs.diagnosis.verdict import verdict_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tasks import notices

_LOOK_SECONDS = 10.0
_NEXT_STEP = "rank_models finds its best checkpoint, and deploy_model with only_if_better puts that in the game."


class Notifier:
    """Sends each kind of notice at most once for a launch."""

    def __init__(self) -> None:
        self._urls = os.environ.get(notices.SETTING, "").strip()
        self._due: float | None = 0.0

    def look(self, run: Run) -> None:
        if self._urls and self._due is not None and time.monotonic() >= self._due:
            self._due = time.monotonic() + _LOOK_SECONDS
            health, findings = check_health(run)
            if health == "broken":
                self._due = None
                body = f"{findings[0].message} {findings[0].fix}"
                notices.send(self._urls, f"Run {run.id} is broken", body, run.store.journal)

    def ended(self, run: Run) -> None:
        if not self._urls or run.stopped_by == "user":
            return
        problems = [finding for finding in check_health(run)[1] if finding.severity != "info"]
        verdict = verdict_of(run, run.behavior(None)).sentence if run.has_checkpoint else ""
        usual = _NEXT_STEP if run.state.status == "completed" else "diagnose_run says how to go on."
        advice = f"{problems[0].message} {problems[0].fix}" if problems else usual
        body = " ".join(filter(None, [run.state.detail, verdict, advice]))
        notices.send(self._urls, f"Run {run.id} {run.state.status}", body, run.store.journal)
        notices.wait_until_sent(run.store.journal)
