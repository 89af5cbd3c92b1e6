"""Makes a model from weights that have none, with the trainer's own exporter and in a scratch folder."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host.files import copy_atomically
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.models.policy import policy_settings, settings_from_layers, trainer_with_python
from mlagents_mcp.models.spaces import Source, sources
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.checkpoints import Checkpoint
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.results import read_json
from mlagents_mcp.trainer.run_script import ScriptProcess, script_process
from mlagents_mcp.trainer.weights import Weights, read_weights
from mlagents_mcp.unity.onnx_file import read_whole_model
from mlagents_mcp.unity.signature import Signature, read_signature

_EXPORT_SECONDS = 300
_PURPOSE = "Exporting weights that have no model"
_BEHAVIOR = "Exported"  # a model does not hold its behavior's name
_FILES = {"weights_path": "weights.pt", "config_path": "config.yaml", "model_path": "model.onnx"}


@dataclass(frozen=True)
class ModelData:
    """A model's bytes and signature, with what there is to say about how it was made."""

    data: bytes
    signature: Signature
    findings: tuple[Finding, ...] = ()


def model_of(run: Run, chosen: Checkpoint, progress: Progress) -> ModelData:
    if chosen.model:
        signature = read_signature(chosen.model)
        return ModelData(read_whole_model(chosen.model), signature)
    assert chosen.weights
    trainer = trainer_with_python(run.project, _PURPOSE)
    settings = policy_settings(run, chosen.behavior) if run.settings(chosen.behavior) else None
    made, source = export_weights(
        run.project,
        chosen.weights,
        settings,
        lambda weights: sources(run, chosen.behavior, weights, trainer, progress),
        progress,
    )
    return replace(made, findings=(_how_it_was_made(chosen, source),))


def export_weights(
    project: Project,
    path: Path,
    settings: dict[str, Any] | None,
    sources_for: Callable[[Weights], Iterable[Source]],
    progress: Progress,
) -> tuple[ModelData, Source]:
    """Exports with the first source that fits every layer. Without `settings`, the layers tell the network."""
    misfits = {}
    with script_process(project, trainer_with_python(project, _PURPOSE)) as running:
        copy = running.folder / _FILES["weights_path"]
        copy_atomically(path, copy)  # a live run may delete it meanwhile
        weights = read_weights(copy)
        if weights is None:
            raise Failure("model_unreadable", f"{path.name} is damaged.", "Choose another checkpoint.")
        paths = export_files(running, settings or settings_from_layers(weights))
        for source in sources_for(weights):
            if source.spaces in misfits:
                continue
            misfit = run_export(running, source, paths, progress)
            if misfit is None:
                return ModelData(read_whole_model(paths["model_path"]), read_signature(paths["model_path"])), source
            misfits[source.spaces] = f"By {source.name}: {misfit}"
    evidence = " ".join(misfits.values()) or "Nothing tells its observations."
    raise Failure(
        "shape_mismatch",
        f"{path.name} has no model, and its network could not be rebuilt. {evidence}",
        "Save the agent with the sensors and actions that it was trained with, and use the release of mlagents that "
        "trained it. Or resume the run for a few steps, which exports a model.",
        evidence=evidence,
    )


def export_files(running: ScriptProcess, settings: dict[str, Any]) -> dict[str, Path]:
    """Writes the config, and returns the files that the export script works with."""
    paths = {key: running.folder / name for key, name in _FILES.items()}
    paths["config_path"].write_text(values.dump({"behaviors": {_BEHAVIOR: settings}}), encoding="utf-8")
    return paths


def run_export(running: ScriptProcess, source: Source, paths: dict[str, Path], progress: Progress) -> str | None:
    """Returns why the weights do not fit what the source says, or None once the model is written."""
    request = {"behavior_name": _BEHAVIOR, "channels_first": source.channels_first, **source.spaces._asdict()}
    reply = running.folder / "reply.json"
    reply.unlink(missing_ok=True)
    child = running.start("export.py", request | {key: str(path) for key, path in paths.items()}, reply)
    for _ in progress.polling(_EXPORT_SECONDS):
        progress.report("Exporting the weights as a model")
        if child.poll() is not None:
            break
    else:
        raise Failure(
            "timeout", f"The export did not end within {_EXPORT_SECONDS} s.", "Try again when less is running."
        )
    if not (answer := read_json(reply)):
        said = " ".join(line.strip() for line in last_lines(running.log, 2000)[0][-2:])
        raise Failure(
            "export_broken",
            f"The trainer could not export the weights: {said or f'it exited with {child.returncode}'}",
            "The weights are unharmed. Mend what check_setup finds, or run check_setup(install_trainer=true) and name "
            "that trainer in MLAGENTS_VENV. Then try again.",
        )
    misfit: str | None = answer["misfit"]
    return misfit


def _how_it_was_made(chosen: Checkpoint, source: Source) -> Finding:
    message = f"Step {chosen.step:,} has no model, so one was exported from its weights."
    evidence = f"By {source.name}, it has {source.spaces}."
    if not source.assumed:
        return Finding("export_broken", "info", message, evidence, "Nothing.")
    fix = "If the agent has several sensors, Unity will refuse this model. Save its scene, and deploy again."
    return Finding("export_broken", "warning", f"{message} It assumes a single sensor.", evidence, fix)
