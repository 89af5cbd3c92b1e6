"""Which models an auto campaign could go on from."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.records import Start
from mlagents_mcp.checks.network import check_weights, network_of
from mlagents_mcp.configs.calibration import Behavior
from mlagents_mcp.host.files import modified
from mlagents_mcp.models.from_onnx import network_in, recover
from mlagents_mcp.models.lookup import DEPLOYED, ModelLookup, choose, model_sha256
from mlagents_mcp.models.policy import settings_from_layers
from mlagents_mcp.models.starting_weights import starting_files
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.request import InitFrom
from mlagents_mcp.runs.launch.warm_start import from_file, invalid
from mlagents_mcp.runs.options import CheckpointChoice
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.config.settings import behavior_settings
from mlagents_mcp.trainer.weights import Weights
from mlagents_mcp.unity.signature import Signature, differences, read_signature

SCRATCH = "scratch"

_MOST_RUNS = 3
_MOST_LOOKED_AT = 30
_FEWEST_STEPS = 5000  # a shorter run was aborted, or measured the speed


def _config_of(names: list[str]) -> dict[str, Any]:
    return {"behaviors": {name: {} for name in names}} if names else {"default_settings": {}}


def _weights(project: Project, path: Path) -> Weights:
    return from_file(project, path).weights if path.suffix == ".pt" else network_in(path)


def named_start(project: Project, wanted: InitFrom, label: str, names: list[str], shipped: str | None) -> Start:
    """Reads the networks of a model. One that was trained under another name goes to the behavior that is shipped."""
    files = starting_files(project, wanted, _config_of(names))
    if len(files) == 1 and shipped and files.keys().isdisjoint(names):
        files = {shipped: next(iter(files.values()))}
    inherited = {name: settings_from_layers(_weights(project, found.path)) for name, found in files.items()}
    return Start(init_from=wanted, label=label, inherited=inherited)


def _refuse_misfit(
    project: Project, start: Start, behaviors: list[Behavior], config: dict[Any, Any] | None, models: dict[str, Path]
) -> None:
    """A checkpoint does not state its observations, so this goes by `models`, or by the one beside it."""
    by_name = {behavior.name: behavior for behavior in behaviors}
    for name, found in starting_files(project, start.init_from, _config_of(list(by_name))).items():
        behavior = by_name.get(name)
        if not (behavior and behavior.actions):
            raise invalid(f"It was trained for {name}.", "")
        if (model := models.get(name, found.path.with_suffix(".onnx"))).is_file():
            game = Signature(tuple(behavior.observations), *behavior.actions)
            if differing := differences(read_signature(model), game):
                raise invalid(differing[0], "")
        is_sac = start.inherited[name]["trainer_type"] == "sac"
        if config is None:
            if is_sac and behavior.groups:
                raise invalid("It was trained with SAC, which cannot train groups.", "")
            continue
        settings = behavior_settings(config, name)
        if misfit := next(check_weights(name, _weights(project, found.path), settings, ""), None):
            raise invalid(f"It has another network than the config: {misfit.evidence}.", "")
        encoder = start.inherited[name]["network_settings"].get("vis_encode_type")
        if encoder not in (None, network_of(settings)["vis_encode_type"]):
            raise invalid(f"It has another vis_encode_type than the config: {encoder}.", "")
        if behavior.continuous and is_sac != (settings["trainer_type"] == "sac"):
            raise invalid("SAC's continuous actions do not fit those of PPO and POCA.", "")


def _models(project: Project, shipped: str, is_alone: bool) -> Iterator[tuple[InitFrom, str, Path]]:
    """The game's model, and then the best checkpoint of each run, from the newest."""
    with suppress(Failure):
        model = ModelLookup(project, shipped).named(DEPLOYED)[0].main
        wanted = InitFrom(run_id=DEPLOYED, behavior_name=shipped if is_alone else None)
        yield wanted, f"the game's model, {model.label}", Path(model.path)
    run_ids = (run_id for run_id in project.run_ids() if (project.results / run_id / shipped).is_dir())
    newest = sorted(run_ids, key=lambda run_id: -modified(project.results / run_id / shipped))
    for run_id in newest[:_MOST_LOOKED_AT]:
        with suppress(Failure):
            run = Run.named(project, run_id)
            best = choose(run, shipped, "best" if run.checkpoints(shipped).best else None)
            if best.model and best.step >= _FEWEST_STEPS and not run.state.live:
                # Other behaviors count their own steps.
                which: CheckpointChoice = best.step if len(run.behaviors) == 1 else "latest"
                yield InitFrom(run_id=run_id, checkpoint=which), f"{run_id} at step {best.step:,}", best.model


def fitting_starts(
    project: Project, behaviors: list[Behavior], shipped: str, config: dict[Any, Any] | None, progress: Progress
) -> tuple[list[Start], str]:
    """Returns the models that fit the build and the user's `config`, and why the likeliest does not, if so."""
    names = [behavior.name for behavior in behaviors]
    starts: dict[str, Start] = {}
    passed_over = ""
    for wanted, label, model in _models(project, shipped, len(names) == 1):
        try:
            digest = model_sha256(model)
            start = named_start(project, wanted, label, names, shipped)
            _refuse_misfit(project, start, behaviors, config, {shipped: model})
            for found in starting_files(project, wanted, _config_of(names)).values():
                if found.path.suffix != ".pt":
                    recover(project, found.path, progress)
            starts.setdefault(digest, start)
        except Failure as failure:
            if not (starts or passed_over):
                passed_over = f"It cannot go on from {label}. {failure.message}"
        if len(starts) > _MOST_RUNS:
            break
    return list(starts.values()), passed_over
