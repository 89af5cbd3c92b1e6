"""Findings about the build and its ports."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes.fixes import NO_GRAPHICS_FIX
from mlagents_mcp.host import ports, processes
from mlagents_mcp.host.executables import SYSTEM, why_refused, why_unrunnable
from mlagents_mcp.trainer import builds
from mlagents_mcp.trainer.arguments import EDITOR_PORT, GameSettings


def check_build(root: Path, env_path: str) -> Iterator[Finding]:
    program, meant = builds.launched_program(root, env_path), builds.meant_build(root, env_path)
    if program and (meant is None or program.resolve().parent.is_relative_to(meant.resolve().parent)):
        if problem := why_unrunnable(program):
            yield Finding("build_unrunnable", "error", f"The build cannot run: {problem[0]}.", str(program), problem[1])
        elif problem := why_refused(program):
            yield Finding(
                "build_unrunnable", "warning", f"The build may not start: {problem[0]}.", str(program), problem[1]
            )
    elif meant is None and "\\" in env_path and SYSTEM != "Windows":
        fix = f"Write it as {PureWindowsPath(env_path).as_posix()}."
        yield Finding("build_missing", "error", f"On {SYSTEM} a backslash does not separate folders.", env_path, fix)
    elif meant is None:
        near = ", ".join(path.name for path in builds.builds_near(root, env_path)[:5])
        yield Finding(
            "build_missing",
            "error",
            f"There is no build at {env_path}.",
            f"Looked for {root / env_path}." + (f" That folder holds: {near}." if near else ""),
            "Give the built program, relative to the project root. A run with no env_path trains in the Editor.",
        )
    elif meant.suffix not in {"Linux": (".x86_64", ".x86", ""), "macOS": (".app",), "Windows": (".exe",)}[SYSTEM]:
        fix = f"Build for {SYSTEM} in Unity (File > Build Profiles)."
        yield Finding("build_unrunnable", "error", f"That is not a build for {SYSTEM}.", str(meant), fix)
    else:
        yield Finding(
            "build_unrunnable",
            "error",
            "The build exists, but the trainer mangles its path and would not start it.",
            f"{meant}: the trainer drops .app, .exe and .x86 wherever they stand, and reads [ ] * ? as a pattern.",
            "Rename the build or the folder above it so that the path holds none of those.",
        )


def check_display(root: Path, game: GameSettings) -> Iterator[Finding]:
    """For a machine that has no display."""
    program = builds.launched_program(root, game.env_path) if game.env_path else None
    draws = not game.no_graphics and "-nographics" not in map(str.lower, game.env_args)
    # Only Unity's own player is known to open a window. A script in its place may bring a display.
    if draws and program and program.with_name("UnityPlayer.so").is_file():
        message = "There is no display, so the build will fail at its start unless it is a Dedicated Server build."
        evidence = "Neither DISPLAY nor WAYLAND_DISPLAY is set, and no_graphics is off."
        yield Finding("build_unrunnable", "warning", message, evidence, NO_GRAPHICS_FIX)


def check_background(runs_in_background: bool | None) -> Iterator[Finding]:
    if runs_in_background is False:
        message = "The game will stand still whenever the Editor is not the window in front."
        fix = "Turn on Project Settings > Player > Resolution and Presentation > Run In Background."
        yield Finding("config_suspect", "warning", message, "ProjectSettings.asset has runInBackground: 0.", fix)


def port_taken(port: int) -> Finding:
    holder = ports.holder(port)
    mark = processes.marker_of(holder) if holder else None
    if holder is None:
        who = "a run that is starting, or another user's program"
    elif mark and mark.role == "trainer":
        who = f"run {Path(mark.folder).name!r} (pid {holder.pid}, in {Path(mark.folder).parent})"
    elif mark and mark.role == "relay":
        who = f"the relay of a campaign or a call that uses the Editor (pid {holder.pid}, for {mark.folder})"
    else:
        who = f"pid {holder.pid}: {' '.join(processes.command_line(holder))[:200]}"
    fix = (
        "Editor runs always use this port, one at a time. Stop the other trainer, or train a build (env_path)."
        if port == EDITOR_PORT
        else "Leave base_port out, and free ports are chosen for you."
    )
    if mark and mark.role == "relay":
        fix = "Stop Play in the Editor, or stop_campaign if a campaign is using it. Or train a build (env_path)."
    return Finding("port_in_use", "error", f"Port {port} is held by {who}.", f"Port {port} cannot be bound.", fix)
