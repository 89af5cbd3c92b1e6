"""Which run each model in the game came from. It is stored by the model's hash, so a rename does not lose it."""

import hashlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from mlagents_mcp.host.files import cached_sha256, sha256
from mlagents_mcp.project.records import Record, load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.unity.project import find_unity_root


class Deployment(Record):
    """The run and the checkpoint that a deployed model came from."""

    run_id: str
    run_uid: str | None = None
    behavior_name: str
    step: int | None
    sha256: str
    destination: str
    deployed_at: float
    decision_period: int | None = None  # as it was when the run was launched
    game: GameSettings | None = None  # where it was trained, for when the run is gone
    launched_at: float = 0.0

    def path(self, project: Project) -> Path:
        return project.store / "deployments" / f"{self.sha256}.json"

    def store(self, project: Project) -> None:
        project.stored("deployments")
        self.save(self.path(project))

    def is_from(self, run: Run) -> bool:
        """Goes by the run's uid, because its id may have gone to another run since. Release 1.0.0 stored no uid."""
        if self.run_uid:
            return self.run_uid == run.uid
        return self.run_id == run.id and (run.record is None or self.deployed_at > run.record.created_at)


class Levels(Record):
    """Assets that were deployed together, as one behavior's levels of difficulty."""

    behavior_name: str
    strengths: dict[str, float]  # as they were asked for, by asset

    @property
    def strongest(self) -> str:
        return max(self.strengths, key=self.strengths.__getitem__)

    def path(self, project: Project) -> Path:
        key = f"{self.behavior_name} {PurePosixPath(self.strongest).parent}"
        return project.store / "levels" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def level_sets(project: Project) -> list[Levels]:
    return [found for path in (project.store / "levels").glob("*.json") if (found := load_if_sound(Levels, path))]


def strongest_of(project: Project, assets: Iterable[str]) -> list[str]:
    """Puts the strongest level of a set in the place of any other, so that a better model never replaces Easy."""
    strongest = {asset: levels.strongest for levels in level_sets(project) for asset in levels.strengths}
    return sorted({strongest.get(asset, asset) for asset in assets})


def all_deployments(project: Project) -> list[Deployment]:
    paths = (project.store / "deployments").glob("*.json")
    return [found for path in paths if (found := load_if_sound(Deployment, path))]


def unity_root_of(project: Project) -> Path:
    return (find_unity_root(project.root) or project.root).resolve()


def _holds(path: Path, digest: str) -> bool:
    return path.is_file() and cached_sha256(path) == digest


def game_holds(project: Project, destination: str, digest: str) -> bool:
    return _holds(unity_root_of(project) / destination, digest)


def in_the_game(project: Project) -> list[Deployment]:
    """Returns the deployments whose model is still at its destination."""
    every = all_deployments(project)
    root = unity_root_of(project) if every else project.root
    return [one for one in every if _holds(root / one.destination, one.sha256)]


def deployment_of(project: Project, model: Path) -> Deployment | None:
    folder = project.store / "deployments"
    return load_if_sound(Deployment, folder / f"{sha256(model)}.json") if folder.is_dir() and model.is_file() else None
