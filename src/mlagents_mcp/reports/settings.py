"""What the runs were trained with, and what a campaign was asked to do."""

from collections.abc import Iterator, Sequence

from mlagents_mcp.campaigns.request import Dimension, StartCampaign
from mlagents_mcp.campaigns.sweep_planning import trial_count
from mlagents_mcp.reports.content import Omissions, RunEntry, Settings, counted
from mlagents_mcp.trainer.config.values import same

_MOST_BEHAVIORS, _MOST_SHARED, _MOST_DIFFERENT = 6, 90, 16
_ELSEWHERE = "Each run's configuration.yaml has them all."


def settings_of(entries: Sequence[RunEntry], omit: Omissions) -> list[Settings]:
    by_behavior: dict[str, dict[str, dict[str, object]]] = {}
    for one in (one for entry in entries for one in entry.behaviors if one.settings):
        by_behavior.setdefault(one.name, {})[one.run.id] = one.settings
    found = []
    for name, runs in omit.first(list(by_behavior.items()), _MOST_BEHAVIORS, "behaviors' settings", _ELSEWHERE):
        keys, first = sorted({key for own in runs.values() for key in own}), next(iter(runs.values()))
        shared = [key for key in keys if all(same(own.get(key), first.get(key)) for own in runs.values())]
        different = [key for key in keys if key not in shared]
        shared = omit.first(shared, _MOST_SHARED, f"shared settings of {name}", _ELSEWHERE)
        different = omit.first(different, _MOST_DIFFERENT, f"settings that differ for {name}", _ELSEWHERE)
        own_values = {run_id: {key: own.get(key) for key in different} for run_id, own in runs.items()}
        found.append(Settings(name, {key: first[key] for key in shared}, own_values if different else {}))
    return found


def plan_of(request: StartCampaign) -> Iterator[str]:
    """Tells in sentences what was asked for."""
    if sweep := request.sweep:
        seeds = sweep.seeds if isinstance(sweep.seeds, int) else len(sweep.seeds)
        space = "; ".join(f"{key} {_range(one)}" for key, one in (sweep.space or {}).items())
        tries = f"Try {counted(trial_count(sweep), 'setting')} with {counted(seeds, 'seed')} each"
        yield f"{tries}, chosen by the {sweep.sampler} sampler{space and ': '}{space}."
        if sweep.confirm_top:
            yield f"Train the best {sweep.confirm_top} again on fresh seeds."
    if jobs := request.jobs:
        tuned = sum(job.tuned for job in jobs)
        yield f"Train {counted(len(jobs), 'job')}" + (f", {tuned:,} with the winning values." if tuned else ".")
    if ship := request.ship:
        floor = "" if ship.at_least is None else f" and scores at least {ship.at_least:g}"
        then = "deploy nothing" if ship.rank_only else f"deploy the winner if it beats the game's model{floor}"
        yield f"Rank the last runs' best and final models, and {then}."
    if request.max_minutes:
        yield f"Stop after {request.max_minutes:g} minutes at the latest."


def _range(one: Dimension) -> str:
    if one.choices is not None:
        return f"among {', '.join(map(str, one.choices))}"
    return f"from {one.low:g} to {one.high:g}{' on a log scale' * one.log}"
