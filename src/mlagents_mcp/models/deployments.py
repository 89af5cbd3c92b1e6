"""Which run each model in the game came from. It is stored by the model's hash, so a rename does not lose it."""

from pathlib import Path

from mlagents_mcp.host.files import sha256
from mlagents_mcp.project import Project
from mlagents_mcp.records import Record, load


class Deployment(Record):
    """The run and the checkpoint that a deployed model came from."""

    run_id: str
    run_uid: str | None = None
    behavior_name: str
    step: int
    sha256: str
    destination: str
    deployed_at: float
    decision_period: int | None = None  # as it was when the run was launched

    def store(self, project: Project) -> None:
        self.save(project.stored("deployments") / f"{self.sha256}.json")


def deployment_of(project: Project, model: Path) -> Deployment | None:
    folder = project.store / "deployments"
    return load(Deployment, folder / f"{sha256(model)}.json") if folder.is_dir() and model.is_file() else None
