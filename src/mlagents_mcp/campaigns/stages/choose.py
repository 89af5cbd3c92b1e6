"""Finding the best of the models that a night could go on from. Rewards change, so their old curves cannot say."""

from collections.abc import Callable

from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.budget import FEWEST_EPISODES
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.records import CampaignEnd, CampaignRecord, ChooseStage, Start
from mlagents_mcp.campaigns.request import Job, Ship
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.evaluation import calls
from mlagents_mcp.models.lookup import DEPLOYED
from mlagents_mcp.models.request import Rank
from mlagents_mcp.runs.options import Model, RunModel
from mlagents_mcp.runs.view.run import Run

_WAIT_SECONDS = 3.0  # and then the driver looks whether it is asked to stop


def _as_model(start: Start) -> Model:
    given = start.init_from
    return DEPLOYED if given.run_id == DEPLOYED else RunModel(run_id=given.run_id, checkpoint=given.checkpoint)


class ChooseStrategy(Strategy):
    """Ranks the models. If that fails or takes too long, the night goes on from the first."""

    stage: ChooseStage

    def __init__(self, campaign: Campaign, record: CampaignRecord, stage: ChooseStage) -> None:
        super().__init__(campaign, record, stage)
        request = campaign.plan().request
        ship = request.ship or Ship()
        self._asked = Rank(
            models=[_as_model(start) for start in stage.starts],
            episodes=min(ship.episodes, 2 * FEWEST_EPISODES),
            env_path=stage.env_path,
            behavior_name=ship.behavior_name,
            goal=(request.auto and request.auto.goal) or ship.goal,
            wait_timeout=_WAIT_SECONDS,
        )

    def ending(self) -> CampaignEnd | None:
        return CampaignEnd(status="completed", reason="finished") if self.stage.chosen else None

    def advance(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        if self.is_overdue:
            self._give_up("There was no time to play them all.")
            return False
        self.record.doing = "It is playing the models that it could go on from."
        try:
            answer = calls.rank(self.campaign.project, self._asked, Progress(), last_lesson=True)
        except (Failure, OSError) as problem:
            self._give_up(f"They could not be played. {as_failure(problem, 'Playing').message}")
            return False
        if answer.result:
            ranking = answer.result.ranking
            first = next((standing for standing in ranking if not standing.falls_short_on), ranking[0])
            name = answer.plan.entrants[first.entrant].name
            run_id = name if isinstance(name, str) else name["run_id"]
            self.stage.chosen = next(start for start in self.stage.starts if start.init_from.run_id == run_id)
            self.stage.decisions.append(f"Of the models that fit, {self.stage.chosen.label} came first in play.")
        return False

    def _give_up(self, why: str) -> None:
        self.cancel()
        self.stage.chosen = self.stage.starts[0]
        self.stage.decisions.append(f"Of the models that fit, it takes {self.stage.chosen.label}. {why}")

    def cancel(self) -> None:
        calls.cancel(self.campaign.project, self._asked)
