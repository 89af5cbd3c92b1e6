"""Refusing in the evening what is certain to keep a campaign from shipping in the morning."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mlagents_mcp.base.errors import Failure, did_you_mean, refuse_on_error
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.budget import LONGEST_EPISODE
from mlagents_mcp.campaigns.planning import invalid, last_jobs
from mlagents_mcp.campaigns.request import Ship, StartCampaign
from mlagents_mcp.checks.build import check_build
from mlagents_mcp.checks.causes.fixes import NO_EPISODES_FIX
from mlagents_mcp.checks.models import check_fit, check_replacement
from mlagents_mcp.evaluation.inference import Policy
from mlagents_mcp.evaluation.planning import MAX_MODELS, check_can_be_played_for
from mlagents_mcp.game.probe import Probe, SeenBrain, probe_build
from mlagents_mcp.game.steps import behavior_of
from mlagents_mcp.metrics.goal import as_goal
from mlagents_mcp.models import deploy
from mlagents_mcp.models.policy import trainer_with_python
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.trainer.arguments import timeout_in
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings
from mlagents_mcp.unity.signature import Signature, read_signature

_PROBE_SECONDS = 25.0


def check_ship(project: Project, request: StartCampaign, ship: Ship, progress: Progress) -> int | None:
    """Returns the number of agents in the game, if it has shown them."""
    jobs = last_jobs(request.jobs or []) or ([request.sweep.job] if request.sweep else [])
    configs = [launch.config_of(project, job)[2].data for job in jobs]
    names = {name for data in configs for name in behavior_names(data)}
    if ship.behavior_name and names and ship.behavior_name not in names:
        fix = f"{did_you_mean(ship.behavior_name, names)}They train: {', '.join(sorted(names))}."
        raise Failure("behavior_not_found", f"The last jobs train no behavior {ship.behavior_name!r}.", fix)
    names = {ship.behavior_name} if ship.behavior_name else names
    self_play = any(behavior_settings(data, name)["self_play"] for data in configs for name in names or [""])
    if self_play and ship.at_least is not None:
        message = "Under self-play, a score says only how a model does against the other candidates."
        raise invalid(message, "Leave ship.at_least out. The winner must still beat the model in the game.")
    if len(names) > 1:
        message = f"The last jobs train {', '.join(sorted(names))}, and ship deploys one behavior's model."
        raise invalid(message, "Name it in behavior_name. deploy_model with only_if_better can ship the others.")
    if 2 * len(jobs) > MAX_MODELS:
        raise invalid(f"ship ranks at most {MAX_MODELS // 2} last jobs.", "Chain them, or leave ship out.")
    trainer = trainer_with_python(project, "Shipping")
    check_can_be_played_for(as_goal(ship.goal))
    if ship.env_path:
        refuse_on_error(check_build(project.root, ship.env_path))
    name = next(iter(names), None)
    target = deploy.destination_for(project, name, ship.destination) if name and not ship.rank_only else None
    old = _playable(target) if target and target.exists() else None

    def brains_in(probe: Probe) -> list[SeenBrain]:
        return [seen for brain, seen in probe.brains.items() if name in (None, behavior_of(brain))]

    def is_over(probe: Probe, _: int, seconds: float) -> bool:
        brains = brains_in(probe)
        return seconds > _PROBE_SECONDS or _is_endless(brains) or any(seen.has_ended_an_episode for seen in brains)

    game = launch.plan_force(project, jobs[0].model_copy(update={"run_id": "probe"})).settings.game
    game = replace(game, env_path=ship.env_path or game.env_path)
    if not (game.env_path or project.relayed):  # Play has not been pressed yet
        return None
    probe = probe_build(project, trainer, game, progress, timeout_in(configs[0]), is_over)
    if not (brains := brains_in(probe)):  # a crash now proves nothing about the morning
        return None
    findings = list(_check_episodes(brains))
    if name and target:
        findings += _check_shapes(project, name, target, Signature(*brains[0].spec.spaces), old)
    refuse_on_error(findings, jobs[0].ignore or ())
    return sum(seen.agents for seen in probe.brains.values())


def _playable(model: Path) -> Signature:
    try:
        signature = read_signature(model)
        if not signature.problems:
            Policy(model, signature, seed=0, deterministic=False)
    except Failure as failure:
        message = f"The model in the game cannot be played, so no new one could be shown to beat it. {failure.message}"
        raise Failure(failure.code, message, f"{failure.fix} Or give another destination.") from None
    return signature


def _is_endless(brains: Sequence[SeenBrain]) -> bool:
    if not brains or any(seen.has_ended_an_episode for seen in brains):
        return False
    return sum(seen.decisions for seen in brains) > LONGEST_EPISODE * sum(seen.agents for seen in brains)


def _check_episodes(brains: Sequence[SeenBrain]) -> Iterator[Finding]:
    if _is_endless(brains):
        message = "The game never ends an episode, so no model could be judged."
        evidence = f"Each agent made {LONGEST_EPISODE:,} random decisions."
        yield Finding("no_episodes", "error", message, evidence, NO_EPISODES_FIX)


def _check_shapes(project: Project, name: str, target: Path, new: Signature, old: Signature | None) -> list[Finding]:
    """Makes the checks of a deployment now, for a model with the shapes that the build has."""
    users, agents = deploy.agents_for(project, name, target)
    findings = list(check_fit(new, agents))
    if errors(findings) and project.relayed:
        message = "The agent in the Editor differs from the saved one, which a model that it trains would not fit."
        return [replace(findings[0], message=message, fix="Stop Play, save the scene, and ask again.")]
    if errors(findings):
        message = "The build is stale: a model that it trains would not fit the saved agent."
        return [replace(findings[0], code="build_stale", message=message, fix="Save the scene, and build it again.")]
    message = f"The game has other observations or actions than {target.name}, so no model could be compared with it."
    fix = "Give another destination, or build the game again if the build is stale."
    return [replace(finding, message=message, fix=fix) for finding in check_replacement(new, old, target.name, users)]
