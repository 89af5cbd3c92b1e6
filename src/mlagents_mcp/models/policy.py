"""What it takes to rebuild a run's policy outside of training: its settings, and the trainer's Python."""

from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.locate import Trainer, find_trainer
from mlagents_mcp.trainer.weights import Weights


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


def settings_from_layers(weights: Weights) -> dict[str, Any]:
    """Works out the same settings for weights that have lost their config. The export checks them layer by layer."""
    layers = " ".join(weights.shapes)
    first_filters = next(
        (shape[0] for name, shape in weights.shapes.items() if name.endswith("conv_layers.0.weight")), 0
    )
    encoder = {16: "simple", 32: "nature_cnn", 35: "match3"}.get(first_filters, "fully_connected")
    network = {
        "hidden_units": weights.hidden_units,
        "num_layers": weights.num_layers,
        "normalize": weights.normalize,
        "memory": {"memory_size": weights.memory_size, "sequence_length": 32} if weights.memory_size else None,
        "vis_encode_type": ("resnet" if ".sequential." in layers else encoder) if ".dense." in layers else None,
        "goal_conditioning_type": "hyper" if ".hypernet." in layers else "none",
    }
    # Only SAC computes the spread of its actions from the observations. Otherwise all trainers' policies are alike.
    trainer_type = "sac" if "log_sigma.weight" in layers else "ppo"
    return {
        "trainer_type": trainer_type,
        "network_settings": {key: value for key, value in network.items() if value is not None},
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
