"""Rules that judge curves and pace: each fault is named, and what only resembles it is not."""

import math
import random

import pytest

from mlagents_mcp.checks.episodes import check_episodes
from mlagents_mcp.checks.facts import BehaviorFacts, LiveFacts, RunFacts
from mlagents_mcp.checks.learning import check_learning
from mlagents_mcp.checks.pace import check_pace
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.series import ELO, ENTROPY, EPISODE_LENGTH, GROUP_REWARD, LESSON_PREFIX, REWARD
from mlagents_mcp.trainer.config.settings import behavior_settings
from mlagents_mcp.trainer.console import Console
from support.events import append_events, write_events

LESSON, LOSS = f"{LESSON_PREFIX}size", "Losses/Policy Loss"
CURRICULUM = {"size": [{"completion_criteria": {"behavior": "B", "measure": "reward", "threshold": 5}}, {}]}
SETTINGS = behavior_settings({"behaviors": {"B": {"max_steps": 2_000_000, "summary_freq": 1000}}}, "B")


def rising(x):
    return 1 - math.exp(-6 * x)


def alarms(folder, curves, noise=0.03, seed=0, count=100):
    """Each curve is a function of the share of the run that is over, and may give None for no point."""
    rng, summaries = random.Random(seed), []
    for n in range(1, count + 1):
        values = {key: value for key, curve in curves.items() if (value := curve(n / count)) is not None}
        noisy = {key: values[key] + rng.gauss(0, noise) for key in (REWARD, GROUP_REWARD) if key in values}
        summaries.append((20_000 * n, {ENTROPY: 1.4, EPISODE_LENGTH: 30} | values | noisy))
    write_events(folder, summaries)
    behavior = BehaviorFacts("B", read_curves(folder), SETTINGS, CURRICULUM)
    found = [*check_learning(behavior), *check_episodes(RunFacts(behaviors=[behavior]))]
    return {finding.code for finding in found if finding.severity != "info"}


FAULTS = {
    "reward_collapse": {REWARD: lambda x: rising(x) if x < 0.7 else 0.1},
    "not_learning": {REWARD: lambda x: -1},
    "elo_regression": {REWARD: rising, ELO: lambda x: 1200 - 200 * x},
    "lesson_stuck": {REWARD: rising, LESSON: lambda x: 0},
    "nan_values": {REWARD: rising, LOSS: lambda x: math.nan if x > 0.9 else 0.1},
}
HEALTHY = {
    "learning": {REWARD: rising, ENTROPY: lambda x: 1.4 * (1 - x) ** 4},
    "slowly": {REWARD: lambda x: x / 2},
    "a harder lesson": {REWARD: lambda x: rising(x) - (x > 0.7), LESSON: lambda x: int(x > 0.7)},
    "self-play": {REWARD: lambda x: 1 - 2 * x, ELO: lambda x: 1200 + 100 * x + 15 * math.sin(20 * x)},
    "a team": {REWARD: lambda x: 0, GROUP_REWARD: rising},
    "an unused coefficient": {REWARD: rising, "Policy/Discrete Entropy Coeff": lambda x: math.nan},
    "a dip": {REWARD: lambda x: rising(x) - (0.8 if 0.5 < x < 0.6 else 0)},
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_is_named(tmp_path, code):
    assert alarms(tmp_path, FAULTS[code]) == {code}


@pytest.mark.parametrize(("warm_started", "advice"), [(False, "train anew"), (True, "the same init_from")])
def test_a_collapse_that_left_no_checkpoint_goes_back_to_where_the_run_began(tmp_path, warm_started, advice):
    alarms(tmp_path, FAULTS["reward_collapse"])
    behavior = BehaviorFacts("B", read_curves(tmp_path), SETTINGS, warm_started=warm_started, best_step=lambda: None)
    (finding,) = check_learning(behavior)
    assert advice in finding.fix


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_curve_raises_no_alarm_on_any_seed(tmp_path, name):
    assert [alarms(tmp_path / str(seed), HEALTHY[name], 0.05, seed) for seed in range(20)] == [set()] * 20


def test_entropy_that_goes_before_anything_is_learned(tmp_path):
    assert "entropy_collapse" in alarms(tmp_path, {REWARD: lambda x: -1, ENTROPY: lambda x: 1.4 * (1 - x) ** 8})


@pytest.mark.parametrize(("length", "expected"), [(0, {"reward_pinned"}), (20, set())])
def test_constant_reward_is_pinned_only_by_instant_episodes(tmp_path, length, expected):
    assert alarms(tmp_path, {REWARD: lambda x: 2.999, EPISODE_LENGTH: lambda x: length}, 0.005, count=8) == expected


def pace(folder, gaps, quiet, *, said=(), updated=True, **liveness):
    path, now = write_events(folder, [], start=1000.0), 1000.0
    for n, gap in enumerate(gaps, 1):
        append_events(path, [(1000 * n + 10_000, {ENTROPY: 1} | ({LOSS: 1} if updated else {}))], start=now, gap=gap)
        now += gap
    console = Console().feed(said or ["Connected to Unity environment", "Connected new brain: B?team=0"])
    live = LiveFacts(**{"now": now + quiet, "started_at": 990.0, "connected_at": 1000.0} | liveness)
    facts = RunFacts(console, [BehaviorFacts("B", read_curves(folder), SETTINGS)], live)
    return list(check_pace(facts))


@pytest.mark.parametrize(
    ("gaps", "quiet", "more", "expected"),
    [
        ([2] * 10, 29, {}, None),
        ([2] * 10, 31, {}, "stalled warning"),
        ([20] * 10, 79, {}, None),
        ([20] * 10, 81, {}, "stalled warning"),
        ([2] * 10, 601, {}, "stalled error"),
        ([2] * 9 + [100], 999, {}, "stalled warning"),
        ([2] * 9 + [100], 1001, {}, "stalled error"),
        ([2] * 10, 9000, {"editor": True}, "stalled warning"),
        ([2] * 10, 9000, {"sleeps": [(1025, 10_015)]}, None),
        ([2, 2, 2, 60] * 3, 70, {}, None),
        ([2] * 10, 200, {"updated": False}, None),
        ([], 9000, {}, None),
        ([], 9000, {"said": ["Listening on port 5004. Start training by pressing the Play button"]}, None),
        ([], 29, {"said": ["Connected to Unity environment"]}, None),
        ([], 31, {"said": ["Connected to Unity environment"]}, "no_decisions warning"),
        ([], 601, {"said": ["Connected to Unity environment"]}, "no_decisions error"),
        ([2] * 20 + [40] * 3, 1, {}, "slowed warning"),
        ([2] * 20 + [2, 2, 40], 1, {}, None),
    ],
)
def test_a_stall_is_told_from_what_only_takes_long(tmp_path, gaps, quiet, more, expected):
    found = [f"{finding.code} {finding.severity}" for finding in pace(tmp_path, gaps, quiet, **more)]
    assert found == ([expected] if expected else [])


def test_a_stall_names_an_open_editor_and_scarce_memory(tmp_path):
    (finding,) = pace(tmp_path, [2] * 10, 60, editor_open=lambda: True, memory_free_share=0.04)
    assert "Unity Editor" in finding.evidence and "4% of memory" in finding.evidence
