"""The checks of check_setup: those of a launch, the trainer's own parser, and a look at the running build."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.environment import check_api
from mlagents_mcp.checks.game import check_behavior_names, check_cameras, check_demonstrations, needs_graphics
from mlagents_mcp.game.probe import SeenBrain, has_seen_behaviors, has_seen_episodes, probe_build
from mlagents_mcp.game.relay import Relay
from mlagents_mcp.game.steps import BehaviorSpec, behavior_of
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.game import game_in
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.launch.preflight import Preflight, check_ports, choosing_ports
from mlagents_mcp.trainer.arguments import EDITOR_PORT, GameSettings, timeout_in
from mlagents_mcp.trainer.config import document
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.locate import Trainer, find_trainer
from mlagents_mcp.trainer.releases import is_before_1

_SETTLED_BY_A_PROBE = ("behavior_mismatch", "blind_cameras", "demo_invalid")


def check_everything(
    project: Project, config_path: str | None, changes: dict[str, Any], progress: Progress
) -> tuple[Preflight, Trainer | None, Document | None]:
    findings: list[Finding] = []
    config = trainer = None
    try:
        config = document.read(project.config_file(config_path)) if config_path else None
    except Failure as failure:
        findings.append(failure.as_finding())
    try:
        trainer = find_trainer(project)
    except Failure as failure:
        findings.append(failure.as_finding())
    game = replace(game_in(config.data) if config else GameSettings(), **changes)
    checks = Preflight(project, game, progress, findings=findings)
    if trainer:
        checks.trainer(trainer, config)
    if config:
        checks.config(config, ask_trainer=True)
        checks.findings += warm_start.choose(project, None, config.data)[1]
    elif not config_path:
        checks.skipped.append("The config: no config_path was given.")
    checks.build()
    checks.assets(config)
    if game.env_path is None and not project.relayed:
        checks.skipped.append("The build: no env_path was given, so the Editor is assumed.")
        with choosing_ports():  # looking takes the port for a moment, which must not fail a launch
            checks.findings += () if Relay(project).is_spare else check_ports(EDITOR_PORT, 1)
    return checks, trainer, config


def check_running_build(
    checks: Preflight, config: Document | None, rewards_at: Mapping[str, Any] | None = None
) -> dict[str, SeenBrain] | None:
    """Starts the build for a moment, and gives its real behaviors.

    `rewards_at` has the environment parameters at which it also plays long enough to judge the reward.
    """
    trainer, game = checks.usable_trainer, checks.game
    unrunnable = any(finding.code in ("build_missing", "build_unrunnable") for finding in errors(checks.findings))
    if trainer is None or not (game.env_path or checks.project.relayed) or unrunnable:
        checks.skipped.append("The probe: it needs a build that can run, and the trainer's Python.")
        return None
    patience = timeout_in(config.data if config else {})
    is_over = has_seen_behaviors if rewards_at is None else has_seen_episodes
    probe = probe_build(
        checks.project,
        trainer,
        game,
        checks.progress,
        patience,
        is_over,
        parameters=rewards_at,
        also_idle=rewards_at is not None,
    )
    api = probe.versions.get("api")
    checks.versions |= {"build_package": probe.versions.get("package"), "build_communication_api": api}
    checks.findings += (
        list(check_api(api, checks.versions, "error", "The build" if game.env_path else "The Editor")) or probe.findings
    )
    if probe.brains:
        _compare_with_build(checks, config, {behavior_of(brain): seen.spec for brain, seen in probe.brains.items()})
    return probe.brains


def _compare_with_build(checks: Preflight, config: Document | None, specs: dict[str, BehaviorSpec]) -> None:
    """Replaces the guesses from saved assets with what the build itself has reported."""
    checks.findings = [finding for finding in checks.findings if finding.code not in _SETTLED_BY_A_PROBE]
    cameras = [name for name, spec in specs.items() if needs_graphics(checks.agents, name, spec.shapes)]
    checks.findings += check_cameras(cameras, checks.game, checks.has_display)
    if config:
        channels_last = is_before_1(checks.versions.get("mlagents"))
        spaces = {name: {spec.spaces.as_recorded(channels_last)} for name, spec in specs.items()}
        checks.findings += check_behavior_names(config.data, set(specs), certain=True)
        checks.findings += check_demonstrations(checks.project.root, config.data, spaces, certain=True)
