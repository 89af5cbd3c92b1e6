"""Where levels of difficulty go in the Unity project, and whether they are what was asked for."""

from collections.abc import Iterator, Mapping, Sequence

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.levels import NEAR
from mlagents_mcp.evaluation.records import Level, Plan
from mlagents_mcp.models import deploy
from mlagents_mcp.models.request import Deploy
from mlagents_mcp.project.settings import Project, check_name


def destination_of(folder: str | None, behavior: str, name: str) -> str:
    return f"{folder or f'Assets/Models/{behavior}'}/{name}.onnx"


def check_destinations(project: Project, folder: str | None, behavior: str, names: Sequence[str]) -> None:
    """Refuses before anything is played what would be refused after it."""
    if len({name.casefold() for name in names}) < len(names):
        raise Failure("invalid_name", "Two levels differ only in case, and would share a file.", "Rename one.")
    if folder and folder.lower().endswith(".onnx"):
        raise Failure("invalid_argument", "destination is a folder, with a file for each level.", "Give that folder.")
    for name in names:
        deploy.destination_for(project, behavior, destination_of(folder, behavior, check_name(name, "a level's name")))


def prepare_level(project: Project, plan: Plan, name: str, entrant: int, behavior: str) -> deploy.Prepared:
    """A file is taken from the copy that was played, since it may be one of the levels that are being replaced."""
    model = plan.entrants[entrant].main
    is_copy = not model.run_id or model.path.endswith(".onnx")
    request = Deploy(
        run_id=model.path if is_copy else str(model.run_id),
        checkpoint=None if is_copy else model.step,
        behavior_name=behavior,
        destination=destination_of(plan.folder, behavior, name),
    )
    return deploy.prepare(project, request, Progress())


def check_levels(wanted: Mapping[str, float], levels: Sequence[Level], in_matches: bool) -> Iterator[Finding]:
    for level in levels:
        aim = wanted[level.name]
        if abs(level.reached - aim) > NEAR:
            twins = [other.name for other in levels if other.entrant == level.entrant and other is not level]
            evidence = f"The nearest reaches {level.reached:.2f}."
            evidence += f" It is also the model of {', '.join(twins)}." if twins else ""
            fix = "Add more models, or train with keep_early and a lower checkpoint_interval."
            if in_matches and aim > 0.5:
                fix = "Ask for at most 0.5, which is what the best model wins against itself."
            yield Finding("level_missed", "warning", f"No model is near {aim:g}, for {level.name}.", evidence, fix)
