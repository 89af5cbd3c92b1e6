"""Findings about weights that must fit a network, and settings that a resume must keep."""

from collections.abc import Iterator
from typing import Any

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.trainer.arguments import GameSettings
from mlagents_mcp.trainer.weights import Weights

ADAPTABLE = ("hidden_units", "num_layers", "memory_size")
ADAPT_FIX = "To carry them over, start a new run with init_from: {run_id: THE_OLD_RUN, adapt: true}."


def network_of(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide which layers there are."""
    network = settings["network_settings"]
    keys = ("hidden_units", "num_layers", "normalize", "vis_encode_type", "goal_conditioning_type")
    return {key: network.get(key) for key in keys} | {"memory_size": (network["memory"] or {}).get("memory_size", 0)}


def check_weights(
    behavior: str, weights: Weights, settings: dict[str, Any], source: str, *, adapts: bool = False
) -> Iterator[Finding]:
    wanted = network_of(settings)
    found = {key: getattr(weights, key) for key in (*(() if adapts else ADAPTABLE), "normalize")}
    if differing := {key: value for key, value in found.items() if value is not None and value != wanted[key]}:
        fix = f"Set network_settings to match the weights ({', '.join(f'{k}: {v}' for k, v in differing.items())})."
        yield Finding(
            "shape_mismatch",
            "error",
            f"The weights in {source} do not fit the network of {behavior}, which would start from random ones.",
            "; ".join(f"{key} is {value} in the weights and {wanted[key]} here" for key, value in differing.items()),
            f"{fix} {ADAPT_FIX}" if differing.keys() & set(ADAPTABLE) else fix,
        )


def check_settings_kept(behavior: str, before: dict[str, Any], now: dict[str, Any]) -> Iterator[Finding]:
    old, new = ({"trainer_type": settings["trainer_type"], **network_of(settings)} for settings in (before, now))
    if changes := [f"{key} was {old[key]} and is now {new[key]}" for key in old if old[key] != new[key]]:
        yield Finding(
            "settings_changed",
            "error",
            f"The trainer type or network of {behavior} has changed, so its checkpoint would not load whole.",
            "; ".join(changes),
            f"Put those settings back to resume with these weights. {ADAPT_FIX}",
        )


def check_game_kept(before: GameSettings, now: GameSettings) -> Iterator[Finding]:
    for name, old, new, effect in (
        ("num_envs", before.num_envs, now.num_envs, "Experience arrives in another mix, so the curve may shift."),
        ("env_path", before.env_path, now.env_path, "If observations or actions differ, the resume is undone."),
    ):
        if old != new:
            evidence = f"{name} was {old or 'the Editor'} and is now {new or 'the Editor'}."
            yield Finding(
                "settings_changed", "warning", f"{name} has changed. {effect}", evidence, "Nothing, if meant."
            )


def check_replay_buffer(behavior: str, settings: dict[str, Any], buffer_saved: bool) -> Iterator[Finding]:
    if settings["trainer_type"] == "sac" and not buffer_saved:
        yield Finding(
            "config_suspect",
            "warning",
            f"SAC resumes {behavior} with an empty replay buffer, so reward may dip for a while.",
            "The run has no last_replay_buffer.hdf5.",
            "Set hyperparameters.save_replay_buffer: true to keep it next time.",
        )


def check_build_kept(before: str | None, now: str | None, step: int | None = None) -> Iterator[Finding]:
    if before and now and before != now:
        yield Finding(
            "build_changed",
            "info",
            f"The game was rebuilt before the resume{f' at step {step:,}' if step else ''}.",
            f"The build's hash was {before[:12]} and is now {now[:12]}.",
            "Nothing, if that was meant. Rewards may differ now, so only the steps after it are judged.",
        )
