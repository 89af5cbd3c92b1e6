"""Where our own files lie inside a run's folder. docs/formats.md describes them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mlagents_mcp.host.files import files_under
from mlagents_mcp.project.settings import OWN_FOLDER
from mlagents_mcp.trainer.results import ResultFolder

_CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class AttemptFiles:
    """The paths of one attempt, which is one start of the trainer."""

    path: Path

    @property
    def config(self) -> Path:
        """The config that the trainer was given."""
        return self.path / "config.yaml"

    @property
    def source_config(self) -> Path:
        """A copy of the user's config as it was at the launch."""
        return self.path / "source.yaml"

    @property
    def console(self) -> Path:
        return self.path / "console.log"

    @property
    def supervisor_log(self) -> Path:
        return self.path / "supervisor.log"

    @property
    def editor_log(self) -> Path:
        """What the Unity Editor logged while it was connected."""
        return self.path / "editor.log"

    @property
    def stop_request(self) -> Path:
        return self.path / "stop.json"

    @property
    def interrupt_sent(self) -> Path:
        return self.path / "interrupted"

    @property
    def heartbeat(self) -> Path:
        return self.path / "pulse.json"

    @property
    def report(self) -> Path:
        """The file that the plugin inside the trainer writes."""
        return self.path / "trainer.json"

    @property
    def job(self) -> Path:
        return self.path / "job.json"

    @property
    def job_script(self) -> Path:
        return self.path / "job.sh"

    @property
    def cancelled(self) -> Path:
        return self.path / "cancelled"

    @property
    def reserved_space(self) -> Path:
        """A file that is deleted to make room for the last records on a full disk."""
        return self.path / "ballast"

    @property
    def backup(self) -> Path:
        """Copies of what a resume could overwrite, until it has loaded its weights."""
        return self.path / "kept"

    @property
    def set_aside(self) -> Path:
        """Files that were moved out of the trainer's way in place of being deleted."""
        return self.path / "set-aside"

    @property
    def undone(self) -> Path:
        """What a failed resume wrote before it was undone."""
        return self.set_aside / "undone"

    @property
    def adaptation(self) -> Path:
        return self.path / "adapt.json"

    def starting_weights(self, number: int) -> Path:
        return self.path / "init" / f"{number}.pt"


class RunFiles(ResultFolder):
    """The paths of a run: the trainer's, and ours beside them."""

    @property
    def own(self) -> Path:
        return self.path / OWN_FOLDER

    @property
    def record(self) -> Path:
        return self.own / "run.json"

    @property
    def journal(self) -> Path:
        return self.own / "events.jsonl"

    @property
    def evaluations(self) -> Path:
        return self.own / "evaluations"

    def league(self, behavior: str) -> Path:
        return self.own / "league" / behavior

    def best(self, behavior: str) -> Path:
        """The folder with copies of the best checkpoint, where keep_checkpoints cannot delete it."""
        return self.own / "best" / behavior

    def _is_known(self, path: Path, trainers: Collection[Path]) -> bool:
        """Whether the trainer, Unity, a file manager or we put a file here. `trainers` is `trainer_files()`."""
        if path.name in _CLUTTER or (path.suffix == ".meta" and (path := path.with_suffix("")).is_dir()):
            return True
        is_log = path.parent == self.logs and re.fullmatch(r"Player-\d+(-prev)?\.log", path.name) is not None
        return is_log or path in trainers or path.is_relative_to(self.own)

    def foreign_files(self) -> list[Path]:
        """Returns the files that a person put into the run's folder."""
        trainers = set(self.trainer_files())
        return [path for path in files_under(self.path) if not self._is_known(path, trainers)]

    def attempt(self, number: int) -> AttemptFiles:
        return AttemptFiles(self.own / f"attempt-{number}")
