import itertools
from types import SimpleNamespace

from mlagents_mcp.inside import evaluate


def steps(rewards):
    size = len(rewards)
    return SimpleNamespace(
        agent_id=list(rewards), reward=list(rewards.values()), group_reward=[0.0] * size, interrupted=[False] * size
    )


def play_mix(recorder, ticks, brain="Seeker?team=0"):
    """Sixteen agents, whose episodes in turn take 2 decisions for nothing and 100 for a reward of 1."""
    lengths, playing = itertools.cycle([2, 100]), {}
    for tick in range(ticks):
        ended = {agent: float(length == 100) for agent, (start, length) in playing.items() if tick == start + length}
        playing.update({agent: (tick, next(lengths)) for agent in (ended if tick else range(16))})
        recorder.add(brain, 0, steps(dict.fromkeys(playing, 0.0)), steps(ended))


def test_short_episodes_are_not_over_counted():
    recorder = evaluate.Recorder("Seeker", 20)
    play_mix(recorder, 50)
    assert {key: recorder.progress()[key] for key in ("open", "longest_open", "done")} == {
        "open": 10,
        "longest_open": 50,
        "done": False,
    }
    recorder = evaluate.Recorder("Seeker", 20)
    play_mix(recorder, 300)
    assert [(each["length"], each["reward"]) for each in recorder.progress()["episodes"]] == [(2, 0), (100, 1)] * 10


def test_a_reset_does_not_favour_the_short_episodes_that_ended_before_it():
    recorder = evaluate.Recorder("Seeker", 21)
    play_mix(recorder, 50)
    recorder.cut()
    play_mix(recorder, 300)
    assert recorder.progress()["done"]
    assert sum(each["reward"] for each in recorder.progress()["episodes"]) == 10


def test_only_the_lowest_team_of_the_chosen_behavior_counts():
    recorder = evaluate.Recorder("Seeker", 4)
    play_mix(recorder, 300, "Seeker?team=2")
    play_mix(recorder, 300, "Hider?team=0")
    play_mix(recorder, 1, "Seeker?team=1")
    progress = recorder.progress()
    assert (progress["episodes"], progress["teams"], progress["behaviors"]) == ([], [1, 2], ["Hider", "Seeker"])


def test_the_episode_of_an_agent_that_vanished_is_replaced():
    recorder = evaluate.Recorder("Seeker", 1)
    recorder.add("Seeker?team=0", 0, steps({0: 0.0}), steps({}))
    for _ in range(evaluate.SILENT_STEPS + 5):
        recorder.add("Seeker?team=0", 0, steps({1: 0.0}), steps({1: 3.0}))
    progress = recorder.progress()
    assert (progress["done"], progress["vanished"], progress["episodes"][0]["reward"]) == (True, 1, 3.0)
