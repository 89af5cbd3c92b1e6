"""The settings that suit a behavior, from what random play has shown of it and from the length of the run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from mlagents_mcp.configs.curriculum import Curriculum

TrainerType = Literal["ppo", "sac", "poca"]

_USUAL_AGENTS = 8
_USUAL_SPEED = 500.0
_SHORT_RUN = 150_000  # longer runs scale their settings from those that the benchmark found for this length
_SMALLEST_FOR_SIMPLE = 20  # the usual encoder's filters do not fit a smaller image
_SMALLEST_FOR_MATCH3 = 5
_UPDATING_SHARE = 0.25  # of the game's own time
_SECONDS_FOR_A_STEP = 8e-6  # of a pass, on one slow core, whatever the network
_SECONDS_FOR_A_WEIGHT = 3e-10
_WEIGHTS_FOR_A_PIXEL = 200
_TIMES_FOR_GROUPS = 20  # POCA's critic attends to every member


@dataclass(frozen=True)
class Measured:
    """What a behavior has shown in a few seconds of random play."""

    agents: int
    steps_per_second: float
    episodes: int  # that ended
    episode_length: float | None
    time_limit: int | None  # in decisions, if most episodes ran into one
    typical_return: float  # the size of the discounted reward from a step on
    reward_is_sparse: bool  # nearly every step pays the same
    largest_observation: float
    has_only_flags: bool

    def times(self, copies: int) -> "Measured":
        """What so many copies of the game come to together."""
        return replace(self, agents=copies * self.agents, steps_per_second=copies * self.steps_per_second)


@dataclass(frozen=True)
class Behavior:
    """What decides a behavior's settings. A sensor whose size is set in code is left out of `observations`."""

    name: str
    observations: Sequence[tuple[int, ...]]
    continuous: bool
    groups: bool
    self_play: bool
    needs_graphics: bool = False
    actions: tuple[int, tuple[int, ...]] | None = None  # the continuous ones, and the branches
    measured: Measured | None = None
    inherited: dict[str, Any] | None = None  # the trainer_type and network_settings of the model that it starts from
    curriculum: Curriculum | None = None  # if it is this behavior that passes the lessons
    demonstrations: str | None = None

    @property
    def images(self) -> list[tuple[int, ...]]:
        return [shape for shape in self.observations if len(shape) == 3]

    @property
    def values(self) -> int:
        return sum(math.prod(shape) for shape in self.observations if len(shape) < 3)


class Choice(NamedTuple):
    """A setting's value, and the reason for it."""

    value: Any
    reason: str


def _power_of_two(value: float, least: int, most: int) -> int:
    return int(min(most, max(least, 2 ** round(math.log2(value)))))


def trainer_type(behavior: Behavior, asked: TrainerType | None) -> Choice:
    if asked:
        return Choice(asked, "As you asked.")
    if behavior.inherited and behavior.inherited["trainer_type"] == "sac":
        return Choice("sac", "The model that it starts from was trained with it.")
    return Choice("poca", "Its agents act in groups.") if behavior.groups else Choice("ppo", "The steadiest trainer.")


def network(behavior: Behavior, steps: int) -> dict[str, Choice]:
    if behavior.inherited:
        settings = behavior.inherited["network_settings"]
        return {key: Choice(value, "As in the model that it starts from.") for key, value in settings.items()}
    is_long = steps >= 1_000_000
    units = 128 * (1 + (is_long and (behavior.values > 50 or bool(behavior.images)))) * (1 + (behavior.values > 200))
    chosen = {
        "hidden_units": Choice(units, "More observations and a longer run can use more."),
        "num_layers": Choice(2, "Enough for most games."),
        "normalize": _normalize(behavior),
    }
    if behavior.images:
        side = min(min(shape[1:]) for shape in behavior.images)
        smaller = "match3" if side >= _SMALLEST_FOR_MATCH3 else "fully_connected"
        encoder = "simple" if side >= _SMALLEST_FOR_SIMPLE else smaller
        chosen["vis_encode_type"] = Choice(encoder, f"Its smallest image or grid has a side of {side}.")
    return chosen


def _normalize(behavior: Behavior) -> Choice:
    if not (measured := behavior.measured):
        return Choice(True, "It makes observations of any size equally easy to learn from.")
    if measured.has_only_flags:
        return Choice(False, "No vector observation was other than 0 or 1.")
    return Choice(True, f"Observations reached {measured.largest_observation:.3g}. This gives them all one size.")


def gamma(behavior: Behavior, steps: int) -> Choice:
    """Looking far ahead is noisy, so a short run looks only as far as it must."""
    measured = behavior.measured
    farthest = 200 if steps >= 5_000_000 else 100
    if measured and measured.episodes and not measured.time_limit:
        ahead = 200
        why = "The game ends episodes before Max Step, and a quick gain must not hide such an end."
    elif not (measured and measured.time_limit):
        ahead = farthest
        why = "Random play showed no time limit." if measured else "Raise it if reward comes later than that."
    elif measured.reward_is_sparse:
        ahead = min(2 * farthest, max(20, measured.time_limit))
        why = f"Reward is rare, in episodes of up to {measured.time_limit}."
    else:
        ahead = min(farthest, max(20, measured.time_limit * farthest // 400))
        why = f"Reward comes often, in episodes of up to {measured.time_limit}."
    return Choice(round(1 - 1 / ahead, 4), f"It looks about {ahead} decisions ahead. {why}")


def strength(behavior: Behavior) -> Choice:
    """The stock critic learns slowly outside a few units. The improved learner takes any scale."""
    size = behavior.measured.typical_return if behavior.measured else 0.0
    if not size:
        return Choice(1.0, "No reward was measured.")
    # Where reward is rare, random play says little about how large it gets.
    is_small = size < 0.1 and not (behavior.measured and behavior.measured.reward_is_sparse)
    if size > 10 or is_small:
        return Choice(
            float(f"{2 / size:.1g}"), f"Random play's returns are near {size:.2g}. This brings them to about 2."
        )
    return Choice(1.0, f"Random play's returns are near {size:.2g}, which needs no scaling.")


def agents_of(behavior: Behavior) -> int:
    return behavior.measured.agents if behavior.measured else _USUAL_AGENTS


def buffer_size(behavior: Behavior, steps: int) -> int:
    for_the_run = _power_of_two(1024 * math.sqrt(steps / _SHORT_RUN), 1024, 16_384)
    return max(for_the_run, _power_of_two(32 * agents_of(behavior), 1, 65_536))


def time_horizon(behavior: Behavior, steps: int) -> Choice:
    """The trainer updates once it has more than a buffer, so agents in step must bring just over one."""
    agents = agents_of(behavior)
    share = buffer_size(behavior, steps) / agents
    horizon = math.floor(share / math.ceil(share / 512)) + 1
    return Choice(horizon, f"Steps until an agent hands over what it has seen. It is sized for {agents} agents.")


def _epochs(behavior: Behavior, steps: int, has_groups: bool) -> Choice:
    units = network(behavior, steps)["hidden_units"].value
    weights = units * (behavior.values + units) + _WEIGHTS_FOR_A_PIXEL * sum(map(math.prod, behavior.images))
    seconds = (_SECONDS_FOR_A_STEP + _SECONDS_FOR_A_WEIGHT * weights) * (_TIMES_FOR_GROUPS if has_groups else 1)
    speed = behavior.measured.steps_per_second if behavior.measured else _USUAL_SPEED
    epochs = min(8, max(3, int(_UPDATING_SHARE / speed / seconds)))
    return Choice(epochs, f"Passes over the buffer, as many as a game of {speed:,.0f} steps a second has time for.")


def cloning(behavior: Behavior, kind: TrainerType, steps: int) -> dict[str, Choice]:
    own = {key: choice.value for key, choice in hyperparameters(behavior, kind, steps).items()}
    slices = 1 if kind == "sac" else own["num_epoch"] * own["buffer_size"] // own["batch_size"]
    return {
        "demo_path": Choice(behavior.demonstrations, "Recorded with this agent's observations and actions."),
        "strength": Choice(1.0, "How hard it is pulled towards them, as a share of the learning rate."),
        "steps": Choice(steps // 4, "The pull fades over these steps, so that it can get better than they are."),
        "samples_per_update": Choice(own["batch_size"], "One slice in each pass, however long the recordings are."),
        "num_epoch": Choice(slices, "As many slices as the policy's own update has."),
    }


def hyperparameters(behavior: Behavior, kind: TrainerType, steps: int) -> dict[str, Choice]:
    # A policy whose opponents keep improving must keep learning.
    is_constant = kind == "sac" or behavior.self_play
    schedule = Choice("constant", "It keeps learning.") if is_constant else Choice("linear", "It settles at the end.")
    if kind == "sac":
        return {
            "learning_rate": Choice(0.001 if steps < 200_000 else 0.0003, "Lower it if reward collapses."),
            "learning_rate_schedule": schedule,
            "batch_size": Choice(256, "Steps in each update."),
            "buffer_size": Choice(max(10_000, min(500_000, steps // 2)), "Past steps that it learns from again."),
            "buffer_init_steps": Choice(1000, "Steps of exploring before it starts to learn."),
            "steps_per_update": Choice(10, "Lower learns more from each step, and runs slower."),
            "init_entcoef": Choice(0.5 if behavior.continuous else 0.05, "How much it explores at first."),
        }
    buffer = buffer_size(behavior, steps)
    units = network(behavior, steps)["hidden_units"].value
    rate = 0.001 * min(1.0, _SHORT_RUN / steps) ** 0.15 * min(1.0, 128 / units) ** 0.5
    return {
        "learning_rate": Choice(float(f"{rate:.1g}"), "Longer runs and wider networks take smaller steps."),
        "learning_rate_schedule": schedule,
        "buffer_size": Choice(buffer, f"Steps between two updates, so it makes about {max(1, steps // buffer):,}."),
        "batch_size": Choice(_power_of_two(8 * math.sqrt(buffer), 256, 2048), "Steps in each slice of an update."),
        "num_epoch": _epochs(behavior, steps, kind == "poca"),
        "beta": Choice(0.01, "Higher keeps it exploring for longer."),
        "epsilon": Choice(0.25, "How far one update may move the policy."),
        "lambd": Choice(0.98, "High, since a critic that has seen little must not hide what really followed."),
    }
