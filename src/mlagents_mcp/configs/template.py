"""A first config for a game, with the reason for each choice beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import yaml

TrainerType = Literal["ppo", "sac", "poca"]

USUAL_STEPS = 2_000_000

_SMALLEST_FOR_SIMPLE = 20  # the usual encoder's filters do not fit a smaller image
_SMALLEST_FOR_MATCH3 = 5
_SHORT_RUN = 200_000


@dataclass(frozen=True)
class Behavior:
    """What decides a behavior's settings. A sensor whose size is set in code is left out of `observations`."""

    name: str
    observations: Sequence[tuple[int, ...]]
    continuous: bool
    groups: bool
    self_play: bool
    needs_graphics: bool = False


def _lines(behavior: Behavior, trainer_type: TrainerType | None, steps: int) -> Iterator[str]:
    kind = trainer_type or ("poca" if behavior.groups else "ppo")
    why = (
        "As you asked."
        if trainer_type
        else "Its agents act in groups."
        if behavior.groups
        else "The steadiest trainer."
    )
    yield f"trainer_type: {kind}  # {why}"
    yield f"max_steps: {steps}  # Decisions of all agents together. A resume can add more."
    yield f"summary_freq: {max(1, min(50_000, steps // 50))}  # Steps between two points on the curves."
    yield f"checkpoint_interval: {steps // 10}  # Steps between two saved models."
    yield "keep_checkpoints: 12  # Those ten, and the one that is saved at the end."
    yield f"time_horizon: {1000 if behavior.self_play else 128}  # Steps after which later reward is only estimated."
    yield "hyperparameters:"
    yield from (f"  {line}" for line in _hyperparameters(behavior, kind, steps))
    yield "network_settings:  # A run can be resumed only with the values that it began with."
    yield from (f"  {line}" for line in _network(behavior))
    yield "reward_signals:"
    yield "  extrinsic:"
    yield "    gamma: 0.99  # Raise it if the reward comes hundreds of decisions after the action that earned it."
    yield "    strength: 1.0"
    if behavior.self_play:
        save = max(1, min(50_000, steps // 20))
        yield "self_play:  # The game has several teams. Delete this section if they do not play against each other."
        yield f"  save_steps: {save}  # Steps between two copies of the policy, which become its opponents."
        yield f"  swap_steps: {max(1, save // 5)}  # Steps between two changes of opponent."
        yield f"  team_change: {5 * save}  # Steps until the other team takes its turn to learn."
        yield "  window: 10  # How many earlier copies it may meet."


def _hyperparameters(behavior: Behavior, kind: TrainerType, steps: int) -> Iterator[str]:
    actions, is_short = "Continuous" if behavior.continuous else "Discrete", steps < _SHORT_RUN
    rate = "0.001  # High, for a short run." if is_short else "0.0003  #"
    yield f"learning_rate: {rate} Lower it if reward collapses."
    # A policy whose opponents keep improving must keep learning.
    yield f"learning_rate_schedule: {'constant' if kind == 'sac' or behavior.self_play else 'linear'}"
    if kind == "sac":
        yield "batch_size: 256"
        yield f"buffer_size: {max(10_000, min(500_000, steps // 2))}  # Past steps that it learns from again."
        yield "buffer_init_steps: 1000  # Steps of exploring before it starts to learn."
        yield "steps_per_update: 10  # About the number of agents. Lower learns more from each step, and runs slower."
        yield f"init_entcoef: {0.5 if behavior.continuous else 0.05}  # {actions} actions start to explore with this."
        return
    batch = max(128, min(2048 if behavior.continuous else 512, steps // 1000 // 128 * 128))
    yield f"batch_size: {batch}  # Continuous actions and long runs want more, and discrete actions less."
    yield f"buffer_size: {8 * batch}  # Steps collected before each update."
    yield "beta: 0.005  # Higher keeps it exploring for longer."
    yield "num_epoch: 3  # Passes over the buffer in each update."


def _network(behavior: Behavior) -> Iterator[str]:
    values = sum(shape[0] for shape in behavior.observations if len(shape) == 1)
    images = [shape for shape in behavior.observations if len(shape) == 3]
    units = 512 if values > 200 else 256 if values > 50 or images else 128
    yield f"hidden_units: {units}  # More observations need more."
    yield "num_layers: 2"
    yield f"normalize: {str(behavior.continuous).lower()}  # Helps when observations are not between -1 and 1."
    if images:
        side = min(min(shape[1:]) for shape in images)
        encoder = (
            "simple"
            if side >= _SMALLEST_FOR_SIMPLE
            else "match3"
            if side >= _SMALLEST_FOR_MATCH3
            else "fully_connected"
        )
        yield f"vis_encode_type: {encoder}  # Its smallest image or grid has a side of {side}."


def config_text(behaviors: Sequence[Behavior], trainer_type: TrainerType | None, steps: int) -> str:
    """Images have their channels first."""
    lines = ["# A starting point, chosen from the game's behaviors. A sweep can improve on it.", "behaviors:"]
    for behavior in behaviors:
        name = yaml.safe_dump(behavior.name, default_style='"', width=10**6).strip()
        lines.append(f"  {name}:  # Must match the Behavior Name in Unity.")
        lines += (f"    {line}" for line in _lines(behavior, trainer_type, steps))
    lines.append("default_settings:  # For a behavior that appears only later in the game, and is not named above.")
    # The trainer also gives these to every named behavior, and POCA's settings are valid for PPO too.
    lines.append(f"  trainer_type: {'sac' if trainer_type == 'sac' else 'poca'}")
    lines += [f"  max_steps: {steps // 10}", f"  checkpoint_interval: {steps // 10}"]
    return "\n".join([*lines, ""])
