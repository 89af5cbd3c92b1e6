"""What a campaign runs next. The driver only carries out what its strategy says."""

from mlagents_mcp.campaigns.records import Campaign, CampaignPlan, CampaignRecord
from mlagents_mcp.campaigns.strategies.base import Strategy
from mlagents_mcp.campaigns.strategies.queue import QueueStrategy


def strategy_for(campaign: Campaign, plan: CampaignPlan, record: CampaignRecord) -> Strategy:
    if plan.request.sweep is None:
        return QueueStrategy(plan.request.jobs or [], record)
    from mlagents_mcp.campaigns.strategies.sweep import SweepStrategy  # Optuna is slow to import

    return SweepStrategy(campaign, plan, plan.request.sweep, record)
