"""The tool that finds a run's models."""

from pydantic import Field

from mlagents_mcp.base.findings import worst_first
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.models import export
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.missing_files import check_missing_files
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.evaluate import Evaluated, evaluated
from mlagents_mcp.tools.replies import CheckpointFile, ModelFile, OfRun
from mlagents_mcp.tools.tool import LastN, RunArguments, tool

_THREE_SCORES = (
    "A checkpoint's reward is the trainer's mean of the last few episodes, and best_score is the curve around that "
    "step. Both are from training. An evaluation is of the model in play, and is the one to trust."
)


class ExportModel(RunArguments):
    """The arguments of export_model."""

    behavior_name: str | None = Field(default=None, description="List only this behavior's files.")
    last_n: LastN = 5


class Exported(OfRun, total=False):
    """The reply of export_model."""

    models: list[ModelFile]
    total_models: int
    checkpoints: list[CheckpointFile]
    total_checkpoints: int
    final_model: str | None
    final_step: int | None
    latest_model: str | None
    best_model: str | None
    best_step: int | None
    best_score: float | None
    init_path: str | None
    evaluations: list[Evaluated]


@tool("reads", legacy=True)
def export_model(project: Project, args: ExportModel, _: Progress) -> Exported:
    """Find the paths of a run's final and best model, and its past evaluations. It copies nothing: to put a model in
    the game, use deploy_model.
    """
    run = Run.named(project, args.run_id)
    behavior = run.behavior(args.behavior_name)
    listed = [behavior] if behavior and args.behavior_name else run.behaviors[::-1]
    models, checkpoints = replies.model_files(run, listed), replies.checkpoint_files(run, listed)
    reply: Exported = {
        **replies.of_run(run, behavior),
        "models": replies.newest(models, args.last_n),
        "total_models": len(models),
        "checkpoints": replies.newest(checkpoints, args.last_n),
        "total_checkpoints": len(checkpoints),
        "final_model": None,
        "best_model": None,
        "init_path": None,
    }
    if behavior:
        reply.update(_choices(run, behavior))
    if findings := worst_first([*(run.state.findings if run.state.inferred else ()), *check_missing_files(run)]):
        reply["findings"] = findings
    if measured := [evaluated(found) for found in run.store.evaluations() if found.behavior_name == behavior]:
        reply["evaluations"] = replies.newest(measured, args.last_n)
        reply["note"] = f"{reply.get('note', '')} {_THREE_SCORES}".strip()
    return reply


def _choices(run: Run, behavior: str) -> Exported:
    found = run.checkpoints(behavior)
    final, latest, best = found.final, found.latest, found.best
    weights = export.starting_weights(run, behavior)
    reply: Exported = {
        "final_model": str(final.model) if final else None,
        "final_step": final.step if final else None,
        "latest_model": str(latest.model) if latest else None,
        "best_model": str(best.model) if best else None,
        "best_step": best.step if best else None,
        "best_score": replies.rounded(found.score.around(best.step)) if best else None,
        "init_path": str(weights) if weights else None,
    }
    if found.unranked:
        steps = ", ".join(map(str, sorted(found.unranked)[:8]))
        reply["note"] = f"The checkpoints at {steps} may be from an earlier run, so none of them is named best_model."
    if found.final_file and not final:
        why = "is older than latest_model" if latest else "is untrained, cut short or only a pointer"
        reply["note"] = f"{found.final_file.name} {why}, so it is not offered as final_model."
    return reply
