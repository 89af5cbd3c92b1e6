"""The command that installs a trainer for the project."""

import os
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.cli import render
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer import install
from mlagents_mcp.trainer.locate import find_trainer
from mlagents_mcp.trainer.releases import RELEASES, Version
from mlagents_mcp.unity.package import find_package, paired_release
from mlagents_mcp.unity.project import find_unity_root


def _say(text: str) -> None:
    render.out.print(text, soft_wrap=True, markup=False)


def install_trainer(
    *,
    release: Annotated[
        Version | None, Parameter(help="The release of mlagents. By default, the one for the project's Unity package.")
    ] = None,
    cuda: Annotated[bool, Parameter(help="Install a torch for the NVIDIA card.", negative=())] = False,
) -> int:
    project = Project.from_environment(os.environ)
    unity_root = find_unity_root(project.root)
    package = find_package(unity_root) if unity_root else None
    chosen = RELEASES[release] if release else paired_release(package)
    if not release and package and package.version:
        _say(f"The project has Unity package {package.version}, so it gets mlagents {chosen.version}.")
    elif not release:
        _say(
            f"No version of the Unity package was found near {project.root}, so it gets mlagents {chosen.version}, "
            "which suits package 3 and later. For package 2, add --release 0.30.0."
        )
    with render.errors.status("This downloads several gigabytes" if cuda else "This takes a minute or two"):
        prefix = install.install(render.errors.print, chosen, cuda, project.root)
    _say(f"The trainer is in {prefix}.")
    used = None
    with suppress(Failure):
        used = find_trainer(project)
    if used and used.found_by == "install-trainer":
        _say(f"The project in {project.root} now uses it. Next, run `mlagents-mcp doctor`.")
    else:
        _say(
            f"Another trainer is set or found first{f' ({used})' if used else ''}. To use this one, set MLAGENTS_VENV "
            "to its folder, and leave MLAGENTS_LEARN unset."
        )
    if not cuda and (card := install.usable_card(chosen)):
        _say(f"It trains on the CPU. To use the {card.name}, which helps with cameras, run this again with --cuda.")
    return 0
