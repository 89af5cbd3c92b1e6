"""Saying what the night's best model does. Shipping is over by then, so nothing here can fail a campaign."""

from collections.abc import Callable

from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.records import CampaignEnd, ExplainStage
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.evaluation import calls
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.runs.view.run import Run


class ExplainStrategy(Strategy):
    """Asks for the explanation, and gives up when its time is over."""

    stage: ExplainStage

    def ending(self) -> CampaignEnd | None:
        if self.is_overdue and not (self.stage.explanation or self.stage.decisions):
            self._give_up("There was no time left.")
        is_over = self.stage.explanation or self.stage.decisions
        return CampaignEnd(status="completed", reason="finished") if is_over else None

    def advance(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        self.record.doing = "It is playing its best model, to say what that does."
        try:
            answer = calls.explain(self.campaign.project, self.stage.asked, Progress(), last_lesson=True)
            if answer.result:
                write_atomically(self.campaign.picture, answer.job.picture.read_bytes())
                self.stage.findings = answer.result.findings
                self.stage.explanation = answer.result.explanation
        except (Failure, OSError) as problem:
            self._give_up(as_failure(problem, "Playing").message)
        return False

    def _give_up(self, why: str) -> None:
        self.cancel()
        self.stage.decisions.append(f"It could not say what its best model does. {why} explain_model tries again.")

    def cancel(self) -> None:
        calls.cancel(self.campaign.project, self.stage.asked)
