import pytest

from mlagents_mcp.metrics.series import ELO, REWARD
from support.runs import write_run


def test_a_comparison_ranks_at_a_common_step_and_names_what_differs(project):
    write_run(project.results / "long", [0.1] * 10 + [9] * 10, top={"env_settings": {"num_envs": 4}})
    write_run(project.results / "short", [0.5] * 9 + [0.0], settings={"time_horizon": 5}, max_steps=20000)
    compared = project.ask("compare_runs", run_ids=["long", "short"], metric_key=REWARD)
    assert [one["run_id"] for one in compared["ranking"]] == ["short", "long"]
    assert compared["settings_differences"] == {
        "num_envs": {"long": 4, "short": 1},
        "time_horizon": {"long": 64, "short": 5},
    }
    assert any("num_envs" in caveat for caveat in compared["caveats"])


def test_groups_of_seeds_get_intervals_and_self_play_a_caveat(project):
    groups = {"high": [1.0, 1.1, 0.9], "low": [0.0, 0.1, -0.1]}
    for name, scores in groups.items():
        for seed, score in enumerate(scores):
            write_run(project.results / f"{name}{seed}", [score] * 5, extra={ELO: [1200] * 5})
    named = {name: [f"{name}{seed}" for seed in range(3)] for name in groups}
    compared = project.ask("compare_runs", run_ids=[], metric_key=REWARD, groups=named)
    high = compared["groups"]["high"]
    assert high["interval"] == pytest.approx([1 - 0.2484, 1 + 0.2484], abs=1e-3)
    assert high["probability_better"]["low"] > 0.99 and any("self-play" in one for one in compared["caveats"])
    picture = project.server.raw("plot_metrics", run_ids=[], groups=named)
    assert [item.mime_type for item in picture.content if item.type == "image"] == ["image/png"]
