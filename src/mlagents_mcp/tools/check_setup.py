"""The tool that checks everything before a launch."""

from pathlib import Path
from typing import Any

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.findings import Finding, errors, worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.summary import needing_attention
from mlagents_mcp.game.probe import SeenBrain
from mlagents_mcp.game.steps import behavior_of, team_of
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import setup_check
from mlagents_mcp.runs.launch.request import MAX_ENVS
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import tool
from mlagents_mcp.trainer import install
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.unity.package import find_package, paired_release
from mlagents_mcp.unity.project import find_unity_root


class CheckSetup(Arguments):
    """The arguments of check_setup."""

    config_path: str | None = Field(default=None, description="A trainer config to check.")
    env_path: Text | None = Field(default=None, description="A build to check.")
    num_envs: int | None = Field(default=None, ge=1, le=MAX_ENVS, description="Players planned.")
    probe: bool = Field(default=False, description="Start the build briefly, and report its real behaviors.")
    no_graphics: bool | None = Field(default=None, description="As planned for the launch.")
    torch_device: Text | None = Field(default=None, description="As planned for the launch.")
    install_trainer: bool = Field(
        default=False,
        description="First download the trainer for this project (3 GB), with CUDA if torch_device is cuda.",
    )


class Setup(Reply, total=False):
    """The reply of check_setup."""

    ok: bool
    trainer: str | None
    versions: dict[str, str | None]
    skipped: list[str]
    behaviors: list[dict[str, Any]]


@tool("adds")
def check_setup(project: Project, args: CheckSetup, progress: Progress) -> Setup:
    """Before training: check the trainer, Unity package, config, build and machine, with a fix for each problem. For a
    run that exists, use diagnose_run.
    """
    installed = None
    if args.install_trainer:
        unity_root = find_unity_root(project.root)
        release = paired_release(find_package(unity_root) if unity_root else None)
        cuda = args.torch_device.startswith("cuda") if args.torch_device else install.has_cuda(project.root)
        installed = install.install(progress.report, release, cuda, project.root)
    planned = args.model_dump(exclude={"config_path", "probe", "install_trainer"}, exclude_none=True)
    checks, trainer, config = setup_check.check_everything(project, args.config_path, planned, progress)
    brains = setup_check.check_running_build(checks, config) if args.probe else None
    reply: Setup = {
        "ok": not errors(checks.findings),
        "findings": worst_first([*checks.findings, *needing_attention(project)]),
        "trainer": str(trainer) if trainer else None,
        "versions": checks.versions,
        "skipped": checks.skipped,
    }
    if brains is not None:
        reply["behaviors"] = [_described(brain, seen) for brain, seen in brains.items()]
    if installed and (note := _about_installation(installed, trainer, checks.findings)):
        reply["note"] = note
    return reply


def _described(brain: str, seen: SeenBrain) -> dict[str, Any]:
    named = {"name": behavior_of(brain), "team": team_of(brain)}
    return named | seen.spec.spaces._asdict() | {"agents": seen.agents, "groups": seen.has_groups}


def _about_installation(prefix: Path, used: Trainer | None, findings: list[Finding]) -> str | None:
    """Where installing has changed nothing, a fix that advises it would otherwise lead round in a circle."""
    if used is None or not Path(used.command[0]).is_relative_to(prefix):
        return (
            f"The trainer is installed in {prefix}, but another is set or found first, and the findings are about that "
            "one. To use the installed one, set MLAGENTS_VENV to its folder, leave MLAGENTS_LEARN unset, and restart "
            "the server."
        )
    if any(finding.code in ("trainer_broken", "export_broken") for finding in findings):
        return f"A trainer that is already installed is left as it is. To install it afresh, first delete {prefix}."
    return None
