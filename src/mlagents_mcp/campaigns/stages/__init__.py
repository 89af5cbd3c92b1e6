"""What a campaign does next in each kind of stage. The driver only carries out what a stage's strategy says."""

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.records import (
    AnyStage,
    CampaignRecord,
    ChooseStage,
    ExplainStage,
    MeasureStage,
    QueueStage,
    SweepStage,
)
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.campaigns.stages.choose import ChooseStrategy
from mlagents_mcp.campaigns.stages.explain import ExplainStrategy
from mlagents_mcp.campaigns.stages.measure import MeasureStrategy
from mlagents_mcp.campaigns.stages.queue import QueueStrategy
from mlagents_mcp.campaigns.stages.ship import ShipStrategy


def strategy_for(campaign: Campaign, record: CampaignRecord, stage: AnyStage) -> Strategy:
    if isinstance(stage, MeasureStage):
        return MeasureStrategy(campaign, record, stage)
    if isinstance(stage, ChooseStage):
        return ChooseStrategy(campaign, record, stage)
    if isinstance(stage, ExplainStage):
        return ExplainStrategy(campaign, record, stage)
    if isinstance(stage, QueueStage):
        return QueueStrategy(campaign, record, stage)
    if isinstance(stage, SweepStage):
        from mlagents_mcp.campaigns.stages.sweep import SweepStrategy  # Optuna is slow to import

        return SweepStrategy(campaign, record, stage)
    return ShipStrategy(campaign, record, stage)
