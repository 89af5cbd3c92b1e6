"""One verdict for each behavior, with a sentence and findings that agree with it."""

import math
import random
from collections import Counter

import pytest

from mlagents_mcp.metrics.series import ELO, EPISODE_LENGTH, LESSON_PREFIX, REWARD, Series
from mlagents_mcp.metrics.trend import SIGNIFICANT, trend_of
from support.curves import write_sample_curve
from support.events import printed, write_events
from support.runs import write_run
from support.samples import SAMPLES, needs_samples
from support.workspace import codes

LESSON = f"{LESSON_PREFIX}size"
CURRICULUM = {
    "environment_parameters": {
        "size": {
            "curriculum": [
                {
                    "name": "Near",
                    "value": 1,
                    "completion_criteria": {"behavior": "Seeker", "measure": "reward", "threshold": 9},
                },
                {"name": "Far", "value": 2},
            ]
        }
    }
}


def rising(x):
    return 1 - math.exp(-6 * x)


def diagnose(project, curves, count=40, steps=2_000_000, noise=0.03, episodes=None):
    """Each curve is a function of the share of the run that is over, and gives None for no point."""
    rng, summaries = random.Random(0), []
    for n in range(1, count + 1):
        values = {key: value for key, curve in curves.items() if (value := curve(n / count)) is not None}
        summaries.append((steps * n // count, values | {REWARD: values[REWARD] + rng.gauss(0, noise)}))
    settings = printed({"max_steps": 5_000_000, "summary_freq": steps // count})
    spread = episodes and {step: episodes for step, _ in summaries}
    write_events(project.results / "run/Seeker", summaries, settings=settings, episodes=spread)
    reply = project.ask("diagnose_run", run_id="run")
    assert reply["learning"] == project.status("run")["learning"] == project.ask("list_runs")["runs"][0]["learning"]
    return reply


@pytest.mark.parametrize(
    ("curves", "more", "learning", "warned", "said"),
    [
        ({REWARD: lambda x: x}, {"count": 10, "steps": 500_000}, "learned", "", "still rising"),
        ({REWARD: lambda x: rising(3 * x)}, {}, "learned", "", "levelled off"),
        ({REWARD: lambda x: -1}, {"count": 10, "steps": 500_000}, "not_learning", "not_learning", "not improved"),
        ({REWARD: lambda x: 0}, {"steps": 120_000, "noise": 0}, "not_learning", "not_learning", "0 throughout"),
        ({REWARD: lambda x: -1}, {"steps": 120_000}, "too_early", "", "too early"),
        ({REWARD: lambda x: rising(x) if x < 0.7 else 0.2}, {}, "collapsed", "reward_collapse", "fallen"),
        ({REWARD: lambda x: rising(x) - (0.5 < x < 0.6)}, {}, "learned", "", "learned"),
        ({REWARD: lambda x: 0, ELO: lambda x: 1200 + 3 * x}, {}, "not_learning", "not_learning", ELO),
        ({REWARD: lambda x: 0, ELO: lambda x: 1200 + 300 * x}, {}, "learned", "", ELO),
        ({REWARD: rising, ELO: lambda x: 1200 if x < 0.2 else None}, {}, "learned", "", REWARD),
        ({REWARD: lambda x: x - 2, ELO: lambda x: 1200 - 200 * x}, {}, "learned", "elo_regression", "timeout"),
        ({REWARD: lambda x: min(1, 5 * x), EPISODE_LENGTH: lambda x: 0}, {"noise": 0}, "learned", "", "learned"),
        ({REWARD: lambda x: min(1, 200 * x)}, {"count": 1000, "noise": 0.2}, "learned", "", "levelled off"),
        ({REWARD: lambda x: 100 * x * (x < 0.02)}, {"count": 500}, "collapsed", "reward_collapse", "fallen"),
        ({REWARD: lambda x: min(1, 3 * x, 2 - 1.35 * x)}, {}, "learned", "", "now falling"),
        ({REWARD: lambda x: 1 - 2 * x}, {}, "not_learning", "not_learning", "not improved"),
        ({REWARD: lambda x: 4 if x < 0.3 else -45}, {}, "collapsed", "reward_collapse", "fallen"),
        # The same five points, with and without episodes that vary far more than they do.
        ({REWARD: lambda x: x}, {"count": 5, "steps": 50_000, "noise": 0}, "learned", "", "learned"),
        (
            {REWARD: lambda x: x},
            {"count": 5, "steps": 50_000, "noise": 0, "episodes": [-3, 4]},
            "too_early",
            "",
            "early",
        ),
    ],
)
def test_the_verdict_its_sentence_and_the_findings_agree(project, curves, more, learning, warned, said):
    reply = diagnose(project, curves, **more)
    found = [one for one in reply["findings"] if one["code"] != "trainer_crashed"]  # it has no exit files
    text = " ".join([reply["verdict"], *(one["message"] for one in found)])
    assert (reply["learning"], codes({"findings": found})) == (learning, set(warned.split())) and said in text
    assert not ("still rising" in text and "levelled off" in text)


@pytest.mark.parametrize("count", [5, 10, 25, 100, 1000])
def test_pure_noise_is_rarely_taken_for_a_gain_or_a_collapse(count):
    rng = random.Random(count)
    trends = [trend_of(Series(range(count), [rng.gauss(0, 1) for _ in range(count)], ())) for _ in range(400)]
    assert sum(trend.gain > SIGNIFICANT or trend.collapse > 0 for trend in trends) <= 0.05 * len(trends)


@needs_samples
def test_the_model_labelled_curves_get_their_label(project):
    judged = Counter()
    for path in (SAMPLES / "curves").glob("*.json"):
        if label := write_sample_curve(project.results / path.stem, path):
            judged[label, project.status(path.stem)["learning"]] += 1
    wrong = {pair: count for pair, count in judged.items() if pair[0] != pair[1]}
    assert sum(wrong.values()) < 0.1 * judged.total() and not [
        pair for pair in wrong if pair[0] in ("learned", "collapsed")
    ]


def test_a_run_that_ends_in_an_early_lesson_is_unfinished_and_ranks_below_one_that_got_further(project):
    write_run(project.results / "early", [5] * 12, extra={LESSON: [0] * 12}, top=CURRICULUM)
    write_run(
        project.results / "late",
        [9] * 6 + [1] * 6,
        extra={LESSON: [0] * 6 + [1] * 6},
        top=CURRICULUM,
        checkpoints=[5000, 12000],
    )
    write_run(project.results / "aborted", [7], extra={LESSON: [0]}, top=CURRICULUM)
    early, late = project.status("early"), project.status("late")
    assert early["curriculum"] == {"size": {"name": "Near", "number": 0, "total": 2}}
    assert (codes(early), codes(late), late["learning"]) == ({"curriculum_unfinished"}, set(), "learned")
    assert project.ask("export_model", run_id="late")["best_step"] == 12000
    compared = project.ask("compare_runs", run_ids=["early", "late", "aborted"])
    assert [one["run_id"] for one in compared["ranking"]] == ["late", "early"] and "aborted" in compared["caveats"][0]
    assert compared["ranked_over_steps"][1] == 12000


def test_a_harder_lesson_is_no_collapse_and_a_lesson_without_reward_is_no_success(project):
    lessons, climb = {LESSON: [0] * 10 + [1] * 150}, [n / 10 for n in range(10)]
    write_run(project.results / "harder", [*climb, 0.85, *[0.1] * 149], extra=lessons, top=CURRICULUM)
    write_run(project.results / "unpaid", [*climb, 0.85, *[0] * 149], extra=lessons, top=CURRICULUM)
    assert [project.status(name)["learning"] for name in ("harder", "unpaid")] == ["learned", "not_learning"]


def test_lessons_rank_only_runs_that_share_a_curriculum_and_their_values_are_not_mixed(project):
    write_run(project.results / "plain", [0.9] * 20)
    write_run(project.results / "soon", [1] * 5 + [0.6] * 15, extra={LESSON: [0] * 5 + [1] * 15}, top=CURRICULUM)
    write_run(project.results / "late", [1] * 18 + [0.5] * 2, extra={LESSON: [0] * 18 + [1] * 2}, top=CURRICULUM)
    for best_first in (["plain", "soon"], ["soon", "late"]):
        ranking = project.ask("compare_runs", run_ids=best_first[::-1])["ranking"]
        assert [one["run_id"] for one in ranking] == best_first


@pytest.mark.slow
def test_a_resume_in_a_rebuilt_game_is_no_collapse(project):
    project.train("other")
    project.train("run", config_path=project.config(max_steps=15000))
    project.build("--rebuilt")
    poorer = {"behaviors.Seeker.hyperparameters.learning_rate": 1e-9}  # the fake trainer's reward falls to -1
    resumed = project.server.ok("resume_training", run_id="run", extra_steps=4000, overrides=poorer)
    ended = project.finish("run")
    assert "build_changed" in codes(resumed, "info") & codes(ended, "info") and not codes(ended)
    assert (
        project.status("run")["learning"] == "too_early"
        and project.ask("export_model", run_id="run")["best_step"] > 15000
    )
    assert codes(project.ask("compare_runs", run_ids=["run", "other"])) == {"build_changed"}


def test_a_warm_start_that_takes_over_its_sources_steps_has_trained_nothing(trained):
    short = {"behaviors.Seeker.max_steps": 4000}
    job = trained.job("teams", env_path=trained.build("--teams=2", name="Teams"), init_from="first", overrides=short)
    trained.server("force_training", **job)
    ended = trained.finish("teams")
    (cause,) = (one for one in ended["findings"] if one["severity"] == "error")
    assert (ended["status"], cause["code"]) == ("failed", "nothing_to_train") and "self_play" in cause["fix"]
