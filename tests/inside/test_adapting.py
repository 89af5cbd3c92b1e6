"""Adapted networks against the old ones, as the real trainer builds them."""

import json
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.trainer.config.values import merge

SCRIPT = Path(__file__).parents[1] / "support/adapting.py"
CAMERA = [3, 20, 20]


def game(sensors=None, continuous=2, branches=(), trainer="ppo", signals=(), **network):
    network = {"hidden_units": 16, **network}
    rewards = {"extrinsic": {}, **{name: {} for name in signals}}
    settings = {"trainer_type": trainer, "network_settings": network, "reward_signals": rewards}
    return {
        "sensors": sensors or {"VectorSensor_size4": [4]},
        "continuous": continuous,
        "branches": branches,
        "settings": settings,
    }


def memory(size):
    return {"memory_size": size, "sequence_length": 2}


def case(old, new, seen=((0, [0, 1, 2, 3]),), actions=None, known="names", **asked):
    """`seen` says which sensor of the new game, and which of its values, each old sensor is."""
    recorded = [{"name": name * (known == "names"), "shape": shape} for name, shape in old["sensors"].items()]
    asked = {"observations": None, "continuous_actions": None, "sensors": recorded if known else [], **asked}
    actions = list(range(old["continuous"])) if actions is None else actions
    return {"old": old, "new": new, "asked": asked, "seen": seen, "actions": actions}


def everything(trainer, **more):
    old = game(None, 2, [3], trainer, normalize=True, memory=memory(8), **more)
    wider = {"hidden_units": 16 if trainer == "poca" else 24, "memory": memory(12)}
    return case(old, game({"VectorSensor_size7": [7]}, 3, [3, 2], trainer, normalize=True, **wider, **more))


STACKED = game({"StackingSensor_size2_VectorSensor_size2": [4]})
STACK_GROWN = game({"StackingSensor_size2_VectorSensor_size3": [6]})
EXACT = {
    "ppo": everything("ppo", signals=["curiosity", "rnd"]),
    "sac": everything("sac"),
    "poca": everything("poca"),
    "a shared critic": case(
        *(
            merge(one, {"settings": {"hyperparameters": {"shared_critic": True}}})
            for one in (game(), game({"VectorSensor": [5]}))
        )
    ),
    "reordered": case(
        game(normalize=True, trainer="sac"),
        game({"VectorSensor_size5": [5]}, 3, normalize=True, trainer="sac"),
        [(0, [4, 2, 0, 3])],
        [2, 0],
        observations=[2, None, 1, 3, 0],
        continuous_actions=[1, None, 0],
    ),
    "moved between sensors": case(
        game(normalize=True),
        game({"A": [1], "VectorSensor": [4]}, normalize=True),
        [(1, [1, 0, 2, 3])],
        observations=[None, 1, 0, 2, 3],
    ),
    "a stack grown": case(STACKED, STACK_GROWN, [(0, [0, 1, 3, 4])]),
    "a stack grown, from the shapes": case(STACKED, STACK_GROWN, [(0, [0, 1, 3, 4])], known="shapes"),
    "newly stacked": case(game(), game({"StackingSensor_size3_VectorSensor_size4": [12]}), [(0, [8, 9, 10, 11])]),
    "sensors added in front": case(
        game(), game({"Buffer": [5, 3], "Camera": CAMERA, "Rays": [4], "VectorSensor_size4": [4]}), [(3, None)]
    ),
    "a sensor added, from the shapes": case(
        game(), game({"Rays": [9], "VectorSensor": [4]}), [(1, None)], known="shapes"
    ),
    "from the weights alone": case(
        game({"Camera": CAMERA, "VectorSensor": [4]}),
        game({"Camera": CAMERA, "VectorSensor": [6]}, hidden_units=20),
        [(0, None), (1, [0, 1, 2, 3])],
        known=None,
    ),
    "a camera between vectors, and a buffer": case(
        game({"A VectorSensor": [2], "Buffer": [8, 3], "Camera": CAMERA, "VectorSensor": [4]}),
        game({"A VectorSensor": [3], "Buffer": [8, 3], "Camera": CAMERA, "VectorSensor": [4]}, hidden_units=20),
        [(0, [0, 1]), (1, None), (2, None), (3, None)],
    ),
    "beside a goal": case(
        game({"Goal": [2], "VectorSensor": [4]}),
        game({"Goal": [2], "VectorSensor": [6]}),
        [(0, None), (1, [0, 1, 2, 3])],
    ),
    "the first continuous actions": case(game(None, 0, [3], "sac"), game(None, 2, [3], "sac")),
}
INEXACT = {
    "an input removed": case(game(), game({"VectorSensor": [3]}), [], observations=[0, 1, 3]),
    "a sensor removed": case(game({"Camera": CAMERA, "VectorSensor": [4]}), game(), []),
    "a buffer's entries grown": case(game({"Buffer": [5, 3]}), game({"Buffer": [5, 4]}), []),
    "a layer added": case(game(), game(num_layers=3)),
    "a layer removed": case(game(), game(num_layers=1)),
    "narrower": case(game(trainer="poca"), game(trainer="poca", hidden_units=8)),
    "memory added": case(game(), game(memory=memory(8))),
    "a branch grown": case(game(None, 0, [3], "sac"), game(None, 0, [5], "sac")),
    "no old action left": case(game(), game(None, 0, [3]), []),
    "from ppo to sac": case(game(), game(trainer="sac")),
}
OTHERS = {
    "the critic now shared": case(game(), merge(game(), {"settings": {"hyperparameters": {"shared_critic": True}}})),
    "an action removed": case(game(continuous=3), game(), [], continuous_actions=[2, 0]),
    "a wider poca": case(game(trainer="poca"), game(trainer="poca", hidden_units=32)),
}
REFUSED = {
    "processors.0.dense.0": case(game({"Camera": CAMERA}), game({"Camera": [3, 21, 21]})),
    "processors.0.dense.0.weight": case(game({"Camera": CAMERA}), game({"Camera": [3, 40, 40]}), known=None),
    "has 3 entries, and the game needs 4": case(game(), game(), observations=[0, 1, 2]),
    "old position 4, and the weights have 4": case(game(), game(), observations=[1, 2, 3, 4]),
    "Give adapt.observations": case(game(), game({"VectorSensor": [3]})),
    "simply grown": case(game({"Eyes": [12]}), game({"Eyes": [15]})),
    "which sensor has changed": case(game(), game({"Compass": [3], "VectorSensor": [4]}), known=None),
    "was added or removed": case(game(), game({"Compass": [5], "VectorSensor": [6]}), known="shapes"),
    "do not tell which.": case(game(), game({"Compass": [4], "VectorSensor": [4]}), known="shapes"),
    "how they were stacked": case(game(), game({"StackingSensor_size2_VectorSensor_size4": [8]}), known="shapes"),
    "Give adapt.continuous_actions": case(game(), game(continuous=1)),
    "can only be added or grow": case(game(branches=[3]), game(branches=[2])),
    "Set normalize": case(game(), game(normalize=True)),
    "is a goal": case(game({"Goal": [2]}), game({"Goal": [3]}), observations=[0, 1, None]),
}


def run_cases(prefix, folder, cases):
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "results.json").exists():
            lines = "\n".join(map(json.dumps, cases.values()))
            subprocess.run([in_environment(prefix, "python"), SCRIPT], input=lines, text=True, cwd=folder, check=True)
    return dict(zip(cases, json.loads((folder / "results.json").read_text()), strict=True))


@pytest.fixture(scope="module")
def results(trainer_prefix, shared_folder):
    return run_cases(trainer_prefix, shared_folder / "adapting", EXACT | INEXACT | OTHERS | REFUSED)


def assert_exact(result):
    assert (result["exact"], result["dropped"]) == (True, [])
    assert len(result["differences"]) >= 3 and max(result["differences"].values()) < 1e-4, result["differences"]


@pytest.mark.parametrize("name", EXACT)
def test_the_policy_and_its_critics_compute_what_they_did_and_all_that_is_new_can_learn(results, name):
    assert_exact(results[name])
    assert results[name]["learns"]


def test_so_they_do_before_1_0(older_prefix, tmp_path):
    for result in run_cases(older_prefix, tmp_path, {name: EXACT[name] for name in ("ppo", "sac", "poca")}).values():
        assert_exact(result)


@pytest.mark.parametrize("name", INEXACT)
def test_what_cannot_be_exact_says_so(results, name):
    result = results[name]
    assert (result["exact"], bool(result["why_not_exact"]), bool(result["kept"])) == (False, True, True)
    assert name == "from ppo to sac" or max(result["differences"].values(), default=1) > 1e-3


@pytest.mark.parametrize("words", REFUSED)
def test_what_makes_no_sense_is_refused_with_the_layer_or_the_way_out(results, words):
    assert words in results[words]["refused"]


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca"])
def test_new_actions_start_neutral_and_new_inputs_are_normalized_by_their_own_values(results, trainer):
    outputs, (means, spreads) = results[trainer]["outputs"], results[trainer]["normalized"]
    assert (outputs["mean"][2], outputs["spread"][2], outputs["branch 1"]) == (0, 1, [0.5, 0.5])
    assert means[4:] == pytest.approx([0] * 3, abs=0.1) and spreads[4:] == pytest.approx([1] * 3, abs=0.1)
    assert min(means[:4]) > 4.9  # a million old steps outweigh these few


def test_the_account_names_what_was_kept_added_and_dropped(results):
    assert results["ppo"]["added"] == [
        "observations 4-6",
        "continuous actions 2",
        "branch 1, choices 0-1",
        "hidden units 16-23",
    ]
    assert {"the critic module", "the Curiosity module", "the RND-pred module"} <= set(results["ppo"]["kept"])
    assert (results["an action removed"]["exact"], results["an action removed"]["dropped"]) == (
        True,
        ["continuous actions 1"],
    )
    odds = results["a branch grown"]["outputs"]["branch 0"]
    assert min(odds[:3]) < odds[3] == odds[4] < max(odds[:3])
    shared = results["the critic now shared"]
    assert shared["differences"]["mean"] < 1e-4 and shared["dropped"] == ["the critic module"]
    wider = results["a wider poca"]
    assert wider["exact"] and wider["differences"]["mean"] < 1e-4 and "the critic module" in wider["kept"]
