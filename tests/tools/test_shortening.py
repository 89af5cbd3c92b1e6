"""Replies stay small however large a run is."""

from mlagents_mcp.metrics.series import REWARD
from mlagents_mcp.tools.shortening import DEFAULT_CHARS, as_text
from support.runs import write_run


def test_default_replies_are_short_say_so_and_give_everything_when_asked(project):
    custom = {f"Game/A statistic with a long name, number {n}": [n] * 3000 for n in range(200)}
    run = write_run(project.results / "run", [n / 3000 for n in range(3000)], extra=custom)
    (run / "run_logs/Player-0.log").write_text("".join(f"Line{n}Exception: {'x' * 5000}\n" for n in range(300)))
    for tool, arguments in (
        ("get_run_status", {}),
        ("get_metrics", {}),
        ("get_metrics", {"metric_keys": list(custom)[:20]}),
        ("get_training_logs", {"source": "player"}),
        ("diagnose_run", {}),
        ("export_model", {}),
        ("wait_for_completion", {}),
    ):
        assert len(as_text(project.ask(tool, run_id="run", **arguments))) < DEFAULT_CHARS, tool
    assert "last_n_lines=-1" in project.ask("get_training_logs", run_id="run", source="player")["shortened"]
    lines = project.ask("get_training_logs", run_id="run", source="player", last_n_lines=-1)["log_lines"]
    assert len(lines) == 300 and max(map(len, lines)) < 2100
    assert len(project.ask("get_metrics", run_id="run", last_n=-1)["metrics"][REWARD]) == 3000
    thinned = project.ask("get_metrics", run_id="run", max_points=50)["metrics"][REWARD]
    assert len(thinned) <= 50 and (thinned[0]["step"], thinned[-1]["step"]) == (1000, 3_000_000)


def test_a_comparison_of_many_runs_keeps_every_entry(project):
    names = [write_run(project.results / f"run-{n}", [n] * 30).name for n in range(25)]
    reply = project.ask("compare_runs", run_ids=names, metric_key=REWARD)
    assert list(reply["comparison"]) == names and len(as_text(reply)) < DEFAULT_CHARS
