"""The project's settings, and the rules for its paths and names."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import cast, get_args

from mlagents_mcp.base.codes import Speedups
from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.host.executables import SYSTEM
from mlagents_mcp.host.files import is_link, write_atomically
from mlagents_mcp.host.locks import locked
from mlagents_mcp.project import search

OWN_FOLDER = ".mlagents-mcp"
MAX_NAME_BYTES = 200

_CHOSEN_RESULTS = "results-folder"
_KEPT_IN_STORE = ("archive", "campaigns", "deployments")
_UNFIT_ANYWHERE = re.compile(r"[/\\\x00-\x1f]|^\.{0,2}$|^\s*$|^\..*\.tmp$|^\.mlagents-mcp$")
_UNFIT_ON_WINDOWS = re.compile(r'[<>:"|?*]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


def is_folder_name(name: str) -> bool:
    return not (_UNFIT_ANYWHERE.search(name) or (SYSTEM == "Windows" and _UNFIT_ON_WINDOWS.search(name)))


def check_name(name: str, what: str) -> str:
    """Returns the name, or refuses one that cannot name a folder on this system."""
    if not is_folder_name(name) or len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise Failure(
            "invalid_name",
            f"{name[:80]!r} cannot be {what}, which must be the name of one folder on {SYSTEM}.",
            f"Use at most {MAX_NAME_BYTES} bytes, with no slash, backslash or '..'; for example walker-01.",
        )
    return name


@dataclass(frozen=True)
class Project:
    """The folders and settings that a server or a command works with."""

    root: Path
    results: Path
    configs: Path
    learn: str | None = None
    venv: str | None = None
    conda_env: str | None = None
    conda_path: str | None = None
    stall_minutes: float = 10.0
    min_disk_mb: float = 300.0
    speedups: Speedups = "exact"
    unity: str | None = None
    results_found: bool = False  # by a search, and not by a setting or the default
    relayed: bool = False  # the relay holds the Editor, and whoever plays in it goes through that
    root_is_guess: bool = False  # no setting of ours names any of the folders

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> "Project":
        named = env.get("MLAGENTS_PROJECT_ROOT") or ""
        if "${" in named and not os.path.isdir(named):
            message = f"MLAGENTS_PROJECT_ROOT is {named!r}: the client did not fill in that variable."
            raise Failure("invalid_setting", message, "Write the full path of the project's folder there.")
        root = Path(named or env.get("CLAUDE_PROJECT_DIR") or ".").expanduser().resolve()
        given = env.get("MLAGENTS_RESULTS_DIR")
        found = None if given else _find_results(root)
        return cls(
            root=root,
            results=found or _under(root, given or "results"),
            results_found=found is not None,
            root_is_guess=not (named or given or env.get("MLAGENTS_CONFIG_DIR")),
            configs=_under(root, env.get("MLAGENTS_CONFIG_DIR") or "config"),
            learn=env.get("MLAGENTS_LEARN") or None,
            venv=env.get("MLAGENTS_VENV") or None,
            conda_env=env.get("MLAGENTS_CONDA_ENV") or None,
            unity=env.get("MLAGENTS_UNITY") or None,
            conda_path=env.get("MLAGENTS_CONDA_PATH") or None,
            stall_minutes=_number(env, "MLAGENTS_STALL_MINUTES", cls.stall_minutes),
            min_disk_mb=_number(env, "MLAGENTS_MIN_DISK_MB", cls.min_disk_mb),
            speedups=_speedups(env.get("MLAGENTS_SPEEDUPS", "").strip().lower() or cls.speedups),
        )

    def to_json(self) -> str:
        """Serializes the settings for the command line of a supervisor or a campaign's driver."""
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> "Project":
        fields = json.loads(text)
        return cls(**fields | {name: Path(fields[name]) for name in ("root", "results", "configs")})

    def moved_to(self, root: Path) -> "Project":
        """Returns the same project after its root folder has been renamed or moved."""
        results, configs = (root / self.shorten(path) for path in (self.results, self.configs))
        return replace(self, root=root, results=results, configs=configs)

    def path(self, given: str) -> Path:
        """Resolves a path that a user gave, which may be relative to the project root."""
        if "\0" in given:
            raise Failure("invalid_argument", "A path cannot hold a NUL character.", "Correct the path.")
        return _under(self.root, given)

    def shorten(self, path: Path | str) -> str:
        """Makes a path relative to the root where it can be, so that a stored path survives a move of the project."""
        path = Path(path)
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else str(path)

    @property
    def store(self) -> Path:
        """The folder for archives and campaigns. It is beside the results folder, so that archiving is a rename."""
        results = self.results.resolve()
        store = results.parent / OWN_FOLDER
        return store if results.name == "results" else store / f"for-{results.name}"

    def stored(self, name: str) -> Path:
        """Returns a folder inside the store, and makes it if it is missing."""
        folder = self.store / name
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # a prune must work on a full disk
            _keep_out_of_git(self.store)
            chosen = self.root / OWN_FOLDER / _CHOSEN_RESULTS
            # From now on the store holds something, so a results folder that appears later must not take its place.
            if self.results_found and _chosen_results(self.root) != self.results:
                _keep_out_of_git(chosen.parent)
                write_atomically(chosen, os.fsencode(self.shorten(self.results)))
        return folder

    def lock(self, name: str) -> AbstractContextManager[None]:
        return locked(self.stored("locks"), name)

    def run_ids(self) -> list[str]:
        """Returns the names of the folders in the results folder. A name may hold bytes that are not UTF-8."""
        try:
            with os.scandir(self.results) as entries:
                return [entry.name for entry in entries if entry.is_dir() and is_folder_name(entry.name)]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def runs_like(self, pattern: str | None) -> list[str]:
        """Returns the run ids that match a pattern with * and ?, in any case."""
        return [name for name in self.run_ids() if not pattern or fnmatchcase(name.casefold(), pattern.casefold())]

    def run_folder(self, run_id: str) -> Path:
        return self.results / check_name(run_id, "a run id")

    def existing_run(self, run_id: str) -> Path:
        *above, name = PureWindowsPath(run_id).parts or [""]
        if above and all(map(is_folder_name, [*above, name])) and os.path.isdir(self.results.joinpath(*above, name)):
            fix = f"Move it up into {self.results}. {self.how_to_use([self.results.joinpath(*above)], 'Or leave it')}"
            raise Failure("run_not_found", f"{run_id!r} lies in a folder below the results folder.", fix)
        folder = self.run_folder(run_id)
        if not folder.is_dir() and (self.store / "campaigns" / run_id).is_dir():
            fix = f"get_campaign(name='{run_id}') shows it, and lists its runs."
            raise Failure("run_not_found", f"{run_id!r} is a campaign, and not a run.", fix)
        if not folder.is_dir():
            fix = f"{did_you_mean(run_id, self.run_ids())}list_runs shows the runs, and restore_archived the archive."
            others = search.results_anywhere(self.root, self.results)
            holding = [other for other in others if os.path.isdir(other / run_id)]
            fix = self.how_to_use(holding, "It lies") or f"{fix} {self.how_to_use(others, 'Other runs lie')}".strip()
            raise Failure("run_not_found", f"There is no run {run_id!r} in {self.results}.", fix)
        return folder

    def how_to_use(self, folders: Sequence[Path], subject: str) -> str:
        """Returns sentences that name other results folders and the setting for them, or nothing if there are none."""
        if not folders:
            return ""
        names = [self.shorten(folder) for folder in folders[:8]]
        which = names[0] if len(names) == 1 else "one of them"
        return f"{subject} in {', '.join(names)}. Set MLAGENTS_RESULTS_DIR to {which}, and restart the server."

    def config_file(self, given: str) -> Path:
        """Finds a config by its path under the config folder or the project root."""
        for path in (self.path(str(self.configs / os.path.expanduser(given))), self.path(given)):
            if os.path.isfile(path):
                return path
        available = self.config_names()
        raise Failure(
            "config_not_found",
            f"There is no config {given!r} in {self.configs} or {self.root}.",
            f"{did_you_mean(given, available)}Give one of available_configs, or an absolute path.",
            available_configs=available,
        )

    def config_names(self) -> list[str]:
        """Returns the configs in the config folder and, unless a setting names another, those elsewhere."""
        found = (path for pattern in ("*.yaml", "*.yml") for path in sorted(self.configs.rglob(pattern)))
        names = [path.relative_to(self.configs).as_posix() for path in found if OWN_FOLDER not in path.parts]
        if self.configs == self.root / "config":
            others = map(self.shorten, search.configs_anywhere(self.root, {self.configs, self.results}))
            # A name is looked for in the config folder first, so one that is taken there needs its whole path.
            names += [(self.root / name).as_posix() if name in names else name for name in others]
        return names


def _keep_out_of_git(folder: Path) -> None:
    if not (folder / ".gitignore").exists():
        folder.mkdir(exist_ok=True)
        write_atomically(folder / ".gitignore", b"*\n", durable=False)


def _chosen_results(root: Path) -> Path | None:
    """Returns the folder that an earlier search found and that we have written to since, unless it has gone."""
    with suppress(OSError, ValueError):
        chosen = _under(root, os.fsdecode((root / OWN_FOLDER / _CHOSEN_RESULTS).read_bytes()).strip())
        if chosen != root and (chosen.is_dir() or (chosen.parent / OWN_FOLDER).is_dir()):
            return chosen
    return None


def _find_results(root: Path) -> Path | None:
    """Returns the project's only results folder, if the default one is not in use."""
    if chosen := _chosen_results(root):
        return chosen
    usual, store = root / "results", root / OWN_FOLDER
    in_use = is_link(usual) or any(map(_has_entries, (usual, *(store / name for name in _KEPT_IN_STORE))))
    # A client that names no project may start us in the home folder, whose results are some other project's.
    if in_use or root in (Path(os.path.realpath(os.path.expanduser("~"))), root.parent):
        return None
    found = search.results_nearby(root, usual)
    return found[0] if len(found) == 1 else None


def _has_entries(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return any(entry.is_dir() or entry.name.endswith(".json") for entry in entries)
    return False


def _under(root: Path, given: str) -> Path:
    return Path(os.path.normpath(root / os.path.expanduser(given)))


def _speedups(text: str) -> Speedups:
    if text not in get_args(Speedups):
        raise Failure("invalid_setting", f"MLAGENTS_SPEEDUPS is {text!r}.", "Set it to exact, batched or off.")
    return cast(Speedups, text)


def _number(env: Mapping[str, str], name: str, default: float) -> float:
    try:
        return float(env.get(name) or default)
    except ValueError:
        raise Failure("invalid_setting", f"{name} is {env[name]!r}, not a number.", "Correct it or unset it.") from None
