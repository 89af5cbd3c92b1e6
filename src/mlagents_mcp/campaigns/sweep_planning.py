"""Checking a sweep before it starts, and counting its runs."""

import math

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import UnknownOption, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.planning import check_job, invalid, is_trial_id, refuse_used, with_campaign_settings
from mlagents_mcp.campaigns.request import MAX_RUNS, StartCampaign, Sweep
from mlagents_mcp.campaigns.space import default_space, is_whole, overrides_for
from mlagents_mcp.checks.config.whole import check_config
from mlagents_mcp.checks.overrides import check_overrides
from mlagents_mcp.project.settings import Project, check_name
from mlagents_mcp.runs.game import game_in
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.runs.launch.plan import LaunchPlan, with_overrides
from mlagents_mcp.runs.launch.request import MAX_SEED

BASELINE = -1  # its number among the trials, which count from 0

_USUAL_TRIALS = 20
_FEWEST_FRESH_SEEDS = 3


def trial_count(sweep: Sweep) -> int:
    if sweep.sampler != "grid":
        return sweep.trials or _USUAL_TRIALS
    size = math.prod(len(one.choices or ()) for one in (sweep.space or {}).values())
    return min(size, sweep.trials or size)


def seed_count(sweep: Sweep) -> int:
    return len(sweep.seeds) if isinstance(sweep.seeds, list) else sweep.seeds


def seeds_for_confirming(sweep: Sweep) -> int:
    return max(_FEWEST_FRESH_SEEDS, seed_count(sweep))


def trial_run_count(sweep: Sweep) -> int:
    trials = trial_count(sweep)
    return trials * seed_count(sweep) + min(sweep.confirm_top, trials) * seeds_for_confirming(sweep)


def run_count(sweep: Sweep) -> int:
    """The runs of the trials and of the baseline."""
    return trial_run_count(sweep) + seed_count(sweep) + (seeds_for_confirming(sweep) if sweep.confirm_top else 0)


def run_stem(campaign: str, trial: int) -> str:
    """What the ids of a trial's runs begin with."""
    return f"{campaign}-baseline" if trial == BASELINE else f"{campaign}-t{trial:03}"


def _check_seeds(sweep: Sweep) -> None:
    seeds = sweep.seeds if isinstance(sweep.seeds, list) else []
    if bad := [seed for seed in seeds if not 0 <= seed <= MAX_SEED or seeds.count(seed) > 1]:
        raise invalid(
            f"The seed {bad[0]} is out of range, or is given twice.", f"Give different seeds from 0 to {MAX_SEED}."
        )
    if "env_settings.seed" in (sweep.space or {}):
        raise invalid(
            "A sweep sets each run's seed itself.", "Take env_settings.seed out of the space, and use `seeds`."
        )


def check_sweep(project: Project, request: StartCampaign, sweep: Sweep, progress: Progress) -> LaunchPlan:
    """Fills in the default space, and gives the plan of the sweep's own job."""
    check_name(f"{run_stem(request.name, BASELINE)}-s00", "a run id")
    for run_id in project.run_ids():
        if is_trial_id(request.name, run_id):
            refuse_used(project, run_id)
    if sweep.job.tuned or sweep.job.require:
        raise invalid(
            "A sweep's job cannot be tuned, or have `require`.", "Put `tuned` and `require` on a job in `jobs`."
        )
    if sweep.job.after:
        raise invalid("A sweep's job cannot come after another.", "Remove `after`; init_from may name a finished run.")
    job = with_campaign_settings(sweep.job, request).model_copy(update={"run_id": f"{request.name}-t000"})
    plan = check_job(project, job, progress)
    sweep.space = sweep.space or default_space(plan.config.data)
    if sweep.sampler == "grid" and (ranges := [key for key, one in sweep.space.items() if one.choices is None]):
        raise invalid(f"A grid needs choices, and {ranges[0]} is a range.", "Give it choices, or use the tpe sampler.")
    if trial_run_count(sweep) > MAX_RUNS:
        message = f"The sweep's trials have {trial_run_count(sweep):,} runs, and the limit is {MAX_RUNS:,}."
        raise Failure("limit_exceeded", message, "Use fewer trials, choices or seeds.")
    _check_seeds(sweep)
    for key, one in sweep.space.items():
        if (
            one.low is not None
            and one.high is not None
            and is_whole(key, one, plan.config.data)
            and math.ceil(one.low) > one.high
        ):
            raise invalid(
                f"{key} takes whole numbers, and there is none from {one.low} to {one.high}.", "Widen the range."
            )
        for value in (one.choices or (one.low, one.high))[:MAX_RUNS]:
            overrides = overrides_for({key: value}, plan.config.data)
            found = check_config(with_overrides(plan.config, overrides), has_build=True)
            if not errors(found):
                launch.refuse_too_many_envs(game_in(overrides))
            # A key that the trainer ignores would spend the whole sweep on nothing.
            ignored = [one for one in found if isinstance(one, UnknownOption) and one not in plan.findings]
            for finding in [*check_overrides(overrides, plan.config.data), *(errors(found) or ignored)]:
                if finding.code not in (job.ignore or ()):
                    raise Failure("config_invalid", f"In the space, {key} = {value!r}: {finding.message}", finding.fix)
    return plan
