"""Reading a ledger of format 1, which had one set of fields for all stages."""

from mlagents_mcp.campaigns import auto
from mlagents_mcp.campaigns.records import (
    CampaignEnd,
    CampaignPlan,
    CampaignRecord,
    MeasureStage,
    QueueStage,
    ShipStage,
    SweepStage,
    stages_of,
)

_FINISHED = CampaignEnd(status="completed", reason="finished")
_TUNING_DEADLINE = 0.55  # of the night, which is what its trials were sized for
_MOVED = {
    "measure": {"speed_trials": "trials"},
    "sweep": {"trials": "trials"},
    "queue": {},
    "ship": {"ship_env_path": "env_path"}
    | {key: key for key in ("episodes_to_rank", "ranking_began", "winner", "outcome")},
}


def from_format_1(record: CampaignRecord, plan: CampaignPlan, config_path: str) -> CampaignRecord:
    """The driver of an auto campaign then added its sweep and its job to the plan's arguments."""
    request = plan.request
    stages = stages_of(request)
    fields = dict(record)
    if plan.auto:
        if not request.jobs:
            stages = [stage for stage in stages if not isinstance(stage, ShipStage)]
        stages.insert(0, auto.first_stage(plan.auto, config_path, request.max_minutes or 0))
    for number, stage in enumerate(stages):
        moved = {new: fields.pop(old) for old, new in _MOVED[stage.kind].items() if old in fields}
        stages[number] = stage.model_validate(dict(stage) | moved, extra="allow")
    record = CampaignRecord.model_validate(fields | {"format": 2, "stages": stages})
    measuring = record.last(MeasureStage)
    if measuring and (present := record.last(QueueStage) or record.last(SweepStage)):
        budget = auto.budget_of(request, measuring, behaviors=1)
        tuning_ends = _TUNING_DEADLINE * budget.seconds
        present.until = (budget.training_ends if isinstance(present, QueueStage) else tuning_ends) / 60
        if verdict := getattr(plan.auto, "tuning", ""):
            present.decisions = [verdict]
        for stage in record.stages[: record.stages.index(present)]:
            stage.ending = _FINISHED
    return record
