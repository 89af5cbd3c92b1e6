"""Following a run whose folder, or whole project, is renamed or moved while it trains."""

from contextlib import suppress
from pathlib import Path

from mlagents_mcp.host import processes
from mlagents_mcp.host.files import folder_id, move_file, same_folder
from mlagents_mcp.runs.store.files import RunFiles
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.trainer.results import EVENT_FILE, event_files, names_in


class FolderTracker:
    """Keeps a supervisor's store pointing at its run, and brings back what the trainer writes to the old place."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._id = folder_id(store.files.path)
        self.given_path = store.files.path  # as the trainer is told it

    def path_for_trainer(self, trainer: Trainer) -> Path:
        """A relative path still leads to the run after the project has moved. A wrapper may change folder, though."""
        folder = self._store.files.path
        self.given_path = Path(self._store.project.shorten(folder)) if trainer.python else folder
        return self.given_path

    def follow(self) -> None:
        store = self._store
        if (
            folder_id(store.files.path) != self._id
            and (log := processes.own_log())
            and folder_id(log.parents[2]) == self._id
        ):
            store.project, store.files = store.project.moved_to(Path.cwd()), RunFiles(log.parents[2])
            store.journal.add("moved", f"Its folder is now {store.files.path}.")
            self.written_to.logs.mkdir(parents=True, exist_ok=True)  # the trainer needs it to save

    @property
    def written_to(self) -> RunFiles:
        return RunFiles(self._store.project.root / self.given_path)

    def is_cut_off(self) -> bool:
        """Whether the trainer's path no longer leads to the run's records."""
        return not (self._store.files.record.exists() and same_folder(self.written_to.path, self._store.files.path))

    def gather(self) -> None:
        """Moves the last save of a trainer that was cut off into the run's folder."""
        stray, files = self.written_to, self._store.files
        is_another_run = stray.record.exists() or not event_files(stray.path).keys() <= event_files(files.path).keys()
        if not same_folder(stray.path, files.path) and not is_another_run:
            for path in stray.trainer_files():
                target = files.path / path.relative_to(stray.path)
                if EVENT_FILE.match(path.name):  # TensorBoard went on with the same file, at the old path
                    with target.open("ab") as whole:
                        whole.write(path.read_bytes())
                    path.unlink()
                else:
                    move_file(path, target)
            for folder in (*(stray.path / name for name in names_in(stray.path)), stray.path):
                with suppress(OSError):  # a folder that is not empty stays
                    folder.rmdir()
