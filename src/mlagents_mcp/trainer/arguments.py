"""Writes the trainer's command line, and reads that of a trainer that was started by hand."""

import argparse
import copy
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.trainer import devices
from mlagents_mcp.trainer.config import document, settings

EDITOR_PORT = 5004
FIRST_BUILD_PORT = 5005
PLAYER_FLAG = "--mlagents-port"
TIMEOUT_FLAG = "--timeout-wait"

# Both of the trainer's commands, as programs, as modules and as source files.
_ENTRY_POINT = re.compile(
    r"(^|[/\\])mlagents-(learn|run-experiment)(\.exe|-script\.py)?$"
    r"|(^|^-\w*m|[/\\])mlagents[./\\]trainers[./\\](learn|run_experiment)(\.py)?$"
)


@dataclass(frozen=True)
class GameSettings:
    """Which game to run, and how. Without `env_path`, training uses the Editor."""

    env_path: str | None = None
    num_envs: int = 1
    num_areas: int = 1
    no_graphics: bool = False
    time_scale: float = 20.0
    env_args: tuple[str, ...] = ()
    torch_device: str | None = None
    seed: int = -1


def flags(config: Path, run_folder: Path, game: GameSettings, port: int, *modes: str) -> list[str]:
    """Returns the arguments for mlagents-learn. `modes` are flags such as --resume.

    The trainer must be started with the environment for `game.torch_device`.
    """
    # The `--flag=value` form keeps a value that begins with a dash from being read as a flag.
    words = [str(config), f"--run-id={run_folder.name}", f"--results-dir={run_folder.parent}", *modes]
    words += [f"--seed={game.seed}", f"--time-scale={game.time_scale}"]
    if game.env_path:
        words += [f"--env={os.path.expanduser(game.env_path)}", f"--num-envs={game.num_envs}", f"--base-port={port}"]
    if game.num_areas != 1:  # releases before 0.28 lack the flag
        words.append(f"--num-areas={game.num_areas}")
    if game.no_graphics:
        words.append("--no-graphics")
    if game.torch_device:
        words.append(f"--torch-device={devices.as_seen(game.torch_device)}")
    return words


def launch_config(data: dict[Any, Any], game: GameSettings) -> dict[Any, Any]:
    """Returns the config without the options that our flags decide.

    They must be removed, because no flag can switch off a `force`, `resume` or `no_graphics` that the config sets.
    """
    data = copy.deepcopy(data)
    data.pop("checkpoint_settings", None)
    decided = {
        "env_settings": ("env_path", "env_args", "base_port", "num_envs", "num_areas", "seed"),
        "engine_settings": ("no_graphics", "time_scale"),
        "torch_settings": ("device",),
    }
    for section, keys in decided.items():
        if isinstance(data.get(section), dict):
            data[section] = {key: value for key, value in data[section].items() if key not in keys}
    if game.env_path and game.env_args:
        # These go in the config, since `--env-args` mishandles `--` and words that look like trainer flags.
        data["env_settings"] = {**(data.get("env_settings") or {}), "env_args": list(game.env_args)}
    return data


def timeout_in(data: dict[Any, Any]) -> int | None:
    """Returns the seconds that the config gives the game to answer, if it gives a number that can be used."""
    with suppress(TypeError, ValueError, OverflowError):
        return max(1, int(settings.section(data, "env_settings").get("timeout_wait", "")))
    return None


def without_timeout(data: dict[Any, Any]) -> dict[Any, Any]:
    """Returns the config without timeout_wait, which releases before 1.0 refuse."""
    section = settings.section(data, "env_settings")
    if "timeout_wait" not in section:
        return data
    return data | {"env_settings": {key: value for key, value in section.items() if key != "timeout_wait"}}


def trainer_arguments(command: Sequence[str]) -> list[str] | None:
    """Returns the arguments after the trainer's name, or None if the command does not run the trainer."""
    is_python = bool(command) and PureWindowsPath(command[0]).name.lower().startswith(("python", "py.exe", "pypy"))
    for index, word in enumerate(command if is_python else command[:1]):
        if _ENTRY_POINT.search(word):
            return list(command[index + 1 :])
        if index and not word.startswith("-") and command[index - 1] not in ("-W", "-X"):
            break  # this is the script that Python runs, and the rest are that script's own arguments
    return None


def run_folder_of(arguments: Sequence[str], cwd: Path) -> Path:
    """Returns the folder that a trainer with these arguments writes to, going by its flags and its config."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--run-id")
    parser.add_argument("--results-dir")
    parser.add_argument("--env-args", nargs=argparse.REMAINDER)
    parser.add_argument("--env")  # so that it is not taken as short for --env-args
    given: dict[str, Any] = {}
    with suppress(argparse.ArgumentError, Failure, OSError, SystemExit):
        known, others = parser.parse_known_args(arguments)
        given = {key: value for key, value in vars(known).items() if value}
        for config in (word for word in others if word.endswith((".yaml", ".yml", ".json"))):
            given = settings.section(document.read(cwd / config).data, "checkpoint_settings") | given
    return cwd / str(given.get("results_dir") or "results") / str(given.get("run_id") or "ppo")
