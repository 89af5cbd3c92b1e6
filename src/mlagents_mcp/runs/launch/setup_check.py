"""The checks of check_setup: those of a launch, the trainer's own parser, and a look at the running build."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.causes import recognise
from mlagents_mcp.checks.environment import check_api
from mlagents_mcp.checks.facts import GameFacts, RunFacts
from mlagents_mcp.checks.game import Spaces, check_behavior_names, check_cameras, check_demonstrations
from mlagents_mcp.checks.player_failures import LOST_PLAYER, lost_player
from mlagents_mcp.checks.player_logs import check_player_logs
from mlagents_mcp.host import ports
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.game import game_in
from mlagents_mcp.runs.launch import warm_start
from mlagents_mcp.runs.launch.preflight import Preflight, check_ports, choosing_ports
from mlagents_mcp.trainer import builds, probe
from mlagents_mcp.trainer.arguments import EDITOR_PORT, FIRST_BUILD_PORT, GameSettings, timeout_in
from mlagents_mcp.trainer.config import document
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.console import Console
from mlagents_mcp.trainer.locate import Trainer, find_trainer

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
    if game.env_path is None:
        checks.skipped.append("The build: no env_path was given, so the Editor is assumed.")
        with choosing_ports():  # looking takes the port for a moment, which must not fail a launch
            checks.findings += check_ports(EDITOR_PORT, 1)
    return checks, trainer, config


def probe_build(checks: Preflight, config: Document | None) -> list[dict[str, Any]] | None:
    """Starts the build for a moment, and gives its real behaviors."""
    trainer, game = checks.usable_trainer, checks.game
    unrunnable = any(one.code in ("build_missing", "build_unrunnable") for one in errors(checks.findings))
    if trainer is None or game.env_path is None or unrunnable:
        checks.skipped.append("The probe: it needs a build that can run, and the trainer's Python.")
        return None
    seconds = timeout_in(config.data if config else {}) or probe.BUILD_SECONDS
    with ports.claim(FIRST_BUILD_PORT, 1) as port:
        answer = probe.examine_build(checks.project, trainer, game, port or FIRST_BUILD_PORT, checks.progress, seconds)
    behaviors: list[dict[str, Any]] = answer["behaviors"]
    checks.versions |= {"build_package": answer["package_version"], "build_communication_api": answer["api_version"]}
    wrong_api = list(check_api(answer["api_version"], checks.versions, "error", "The build"))
    checks.findings += [*wrong_api, *check_player_logs([answer["player_log"]], whole=True)]
    if answer["error"] and not wrong_api:
        program = builds.launched_program(checks.project.root, game.env_path)
        checks.findings.append(_failure(answer, program, trainer, probe.is_headless(game)))
    if behaviors:
        _compare_with_build(checks, config, behaviors)
    return behaviors


def _compare_with_build(checks: Preflight, config: Document | None, behaviors: list[dict[str, Any]]) -> None:
    """Replaces the guesses from saved assets with what the build itself has reported."""
    checks.findings = [finding for finding in checks.findings if finding.code not in _SETTLED_BY_A_PROBE]
    spaces = {one["name"]: _spaces(one) for one in behaviors}
    # A grid sensor has three dimensions too, but needs no graphics.
    seeing = {agent.behavior_name for agent in checks.agents if agent.uses_camera}
    cameraless = {agent.behavior_name for agent in checks.agents} - seeing
    cameras = [name for name, one in spaces.items() if name not in cameraless and 3 in map(len, one.observations)]
    checks.findings += check_cameras(cameras, checks.game, checks.has_display)
    if config:
        each = {name: {one} for name, one in spaces.items()}
        checks.findings += check_behavior_names(config.data, set(spaces), certain=True)
        checks.findings += check_demonstrations(checks.project.root, config.data, each, certain=True)


def _spaces(behavior: dict[str, Any]) -> Spaces:
    observations = tuple(map(tuple, behavior["observations"]))
    return Spaces(observations, behavior["continuous_actions"], tuple(behavior["discrete_branches"]))


def _failure(answer: dict[str, Any], program: Path | None, trainer: Trainer, headless: bool) -> Finding:
    error, log = answer["error"], [line for line in answer["player_log"] if line]
    if LOST_PLAYER.search(error):
        game = GameFacts(log, program, no_graphics=headless, variables=trainer.environment())
        console = Console(connected="The build connected." if answer["connected"] else None)
        return lost_player(RunFacts(console, game=game), error)
    evidence = "\n".join([error[:200], *(line[:200] for line in log[-5:])])
    fix = "Start the build by hand and read its Player log."
    return recognise(error) or Finding("player_crashed", "error", "The build ended during the probe.", evidence, fix)
