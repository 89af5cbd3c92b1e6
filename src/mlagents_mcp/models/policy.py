"""What it takes to rebuild a run's policy outside of training: its settings, and the trainer's Python."""

from typing import Any

from mlagents_mcp.errors import Failure
from mlagents_mcp.project import Project
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.locate import Trainer, find_trainer


def policy_settings(run: Run, behavior: str, *, deterministic: bool | None = None) -> dict[str, Any]:
    """Only what shapes the policy: demonstrations, reward signals and replay buffers are for training."""
    settings = run.settings(behavior)
    if settings is None:
        fix = "Resume it with its config_path, which saves the config with the run."
        raise Failure("config_not_found", f"Run {run.id!r} has no saved config for {behavior}.", fix)
    network = dict(settings["network_settings"])
    as_trained = network.pop("deterministic", False)  # older trainers do not know the key
    if as_trained if deterministic is None else deterministic:
        network["deterministic"] = True
    shaping = {key: settings["hyperparameters"].get(key) for key in ("batch_size", "shared_critic")}
    return {
        "trainer_type": settings["trainer_type"],
        "hyperparameters": {key: value for key, value in shaping.items() if value},
        "network_settings": network,
    }


def trainer_with_python(project: Project, purpose: str) -> Trainer:
    trainer = find_trainer(project)
    if trainer.python is None:
        raise Failure(
            "trainer_opaque",
            f"{purpose} needs the trainer's Python, and the trainer is behind a wrapper.",
            "Name the trainer with MLAGENTS_VENV or MLAGENTS_CONDA_ENV, "
            "or as `/path/python -m mlagents.trainers.learn`.",
        )
    return trainer
