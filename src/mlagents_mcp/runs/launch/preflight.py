"""The checks before a launch. They change nothing, and are quick once the trainer has been examined."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, UnknownOption, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.build import check_background, check_build, check_display, port_taken
from mlagents_mcp.checks.config.whole import check_config
from mlagents_mcp.checks.devices import check_device, check_threads_on_gpu
from mlagents_mcp.checks.environment import check_environment, check_package
from mlagents_mcp.checks.game import (
    check_behavior_names,
    check_behavior_types,
    check_cameras,
    check_demonstrations,
    check_saved_images,
    check_workable,
    spaces_of,
)
from mlagents_mcp.checks.parameters import check_parameters_are_read, parameters_set_in
from mlagents_mcp.checks.resources import check_machine
from mlagents_mcp.checks.trainer_failures import with_release
from mlagents_mcp.game.builds import check_stale
from mlagents_mcp.host import machine, ports
from mlagents_mcp.host.locks import locked, machine_locks
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view.resources import MeasuredUse
from mlagents_mcp.trainer import probe
from mlagents_mcp.trainer.arguments import GameSettings, launch_config, without_timeout
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.trainer.releases import is_before_1
from mlagents_mcp.unity.agent import Agent
from mlagents_mcp.unity.package import find_package
from mlagents_mcp.unity.project import find_unity_root, scan
from mlagents_mcp.unity.settings import runs_in_background


@dataclass
class Preflight:
    """Collects findings about the trainer, the config, the build and the Unity project."""

    project: Project
    game: GameSettings
    progress: Progress
    on_this_machine: bool = True  # a login node says nothing of a compute node's devices, cores or libraries
    findings: list[Finding] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    versions: dict[str, Any] = field(default_factory=dict)
    agents: list[Agent] = field(default_factory=list)
    usable_trainer: Trainer | None = None

    @property
    def has_display(self) -> bool:
        """Whether the game will have a display. A wrapper such as xvfb-run may bring its own."""
        return self.usable_trainer is None or (self.on_this_machine and machine.has_display())

    def trainer(self, trainer: Trainer, config: Document | None) -> None:
        if trainer.python is None:
            self.skipped.append("The trainer's environment: it is behind a wrapper, whose Python is unknown.")
            return
        device = self.game.torch_device if self.on_this_machine else "cpu"
        try:
            answer = probe.examine_environment(self.project, trainer, device, self.progress)
        except Failure as failure:
            self.findings.append(failure.as_finding())
            return
        self.versions = dict(answer["versions"])
        self.usable_trainer = None if answer["import_error"] else trainer
        self.findings += check_environment(answer)
        if self.usable_trainer:
            self.findings += check_device(answer, device)
        data = config.data if config else {}
        threaded = [name for name in behavior_names(data) if behavior_settings(data, name)["threaded"]]
        self.findings += check_threads_on_gpu(answer, threaded)

    def config(self, config: Document, *, ask_trainer: bool = False) -> None:
        """The trainer's own parser is slow, so a launch asks it only before refusing: a fork may have more options."""
        found = check_config(config, has_build=True)  # `build` says so when there is none
        if self.usable_trainer and (ask_trainer or errors(found)):
            data = without_timeout(launch_config(config.data, GameSettings()))
            rejected = probe.parser_error(self.project, self.usable_trainer, data, self.progress)
            if rejected and not errors(found):
                fix = "Correct the option that the evidence names."
                refusal = Finding("config_invalid", "error", "The trainer rejects the config.", rejected[:500], fix)
                found.append(with_release(refusal, self.versions.get("mlagents")))
            elif not rejected:
                found = [one for one in found if not isinstance(one, UnknownOption) or one.severity != "error"]
        elif ask_trainer:
            self.skipped.append("The config by the trainer's own parser; our own checks did run.")
        self.findings += found

    def build(self) -> None:
        game = self.game
        if game.env_path:
            self.findings += [*check_build(self.project.root, game.env_path), *check_stale(self.project, game)]
            if self.on_this_machine and not self.has_display:
                self.findings += check_display(self.project.root, game)
        elif game.num_envs > 1:
            message, fix = "The Editor is a single player.", "Give env_path to train a build, or leave num_envs out."
            self.findings.append(Finding("config_invalid", "error", message, f"num_envs is {game.num_envs}.", fix))
        elif root := find_unity_root(self.project.root):
            self.findings += check_background(runs_in_background(root))
        if self.on_this_machine:
            measured = MeasuredUse(self.project).memory(game)
            self.findings += check_machine(machine.measure(self.project.results), game.num_envs, measured)

    def assets(self, config: Document | None) -> None:
        root, all_saved = find_unity_root(self.project.root), True
        channels_first = None
        if root is None:
            self.skipped.append("The Unity package and agents: no Assets folder is in or near the project root.")
        else:
            found = scan(root)
            self.agents, all_saved = found.agents, not found.builders
            self.findings += check_parameters_are_read(parameters_set_in(config.data if config else {}), found.read)
            if package := find_package(root):
                self.versions["unity_package"], channels_first = package.version, package.channels_first
                visual = any(len(one.shape or ()) == 3 for agent in self.agents for one in agent.observations)
                self.findings += check_package(package, self.versions, self.game.env_path is None, visual)
        if config:
            names = behavior_names(config.data)
            trained = [one for one in self.agents if one.behavior_type == "default" or "type" in one.left_to_code]
            meant = [agent for agent in self.agents if agent.behavior_name in names]
            if all_saved and all("name" not in agent.left_to_code for agent in trained):
                in_game = {agent.behavior_name for agent in (*trained, *meant)}
                self.findings += check_behavior_names(config.data, in_game, certain=False)
            self.findings += check_behavior_types(meant or ([] if trained or not all_saved else self.agents))
            named = [agent for agent in trained if agent.behavior_name in names]
            if channels_first is None:  # the trainer has to pair with the package
                channels_first = not is_before_1(self.versions.get("mlagents"))
            spaces = spaces_of(named, channels_last=not channels_first)
            self.findings += check_demonstrations(self.project.root, config.data, spaces, certain=False)
            cameras = [agent.behavior_name for agent in named if agent.uses_camera]
            self.findings += check_cameras(cameras, self.game, self.has_display)
        else:
            meant = self.agents
        self.findings += check_saved_images(self.versions.get("unity_package"), meant)
        self.findings += check_workable(meant)


def choosing_ports() -> AbstractContextManager[None]:
    """The lock that keeps two launches on this machine from choosing the same ports."""
    return locked(machine_locks(), "a choice of ports")


def check_ports(first: int, count: int) -> Iterator[Finding]:
    if first + count - 1 > ports.LAST_PORT:
        message = f"{count} ports from {first} go past the last, {ports.LAST_PORT}."
        yield Finding("port_in_use", "error", message, "", "Lower base_port, or leave it out.")
    elif taken := ports.first_taken(first, count):
        yield port_taken(taken)
