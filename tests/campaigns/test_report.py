import base64
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.records import (
    AutoPlan,
    CampaignEnd,
    CampaignPlan,
    JobResult,
    ShipOutcome,
    Speed,
    SpeedTrial,
    Trial,
    Winner,
)
from mlagents_mcp.evaluation.records import Comparison
from mlagents_mcp.host.files import files_under, sha256
from mlagents_mcp.project.records import Record
from mlagents_mcp.runs.store.records import Evaluation
from mlagents_mcp.runs.view.run import Run
from support.campaigns import finish
from support.runs import write_run
from support.unity import write_agent_prefab, write_model
from support.workspace import refused

RATE = "hyperparameters.learning_rate"
RISING = [min(1.0, n / 20) for n in range(40)]
COLLAPSING = [min(2.0, n / 5) for n in range(40)] + [0.0] * 40
JOB = {"run_id": "main", "config_path": "seeker.yaml"}
SWEEP = {"job": JOB | {"run_id": ""}, "space": {RATE: {"choices": [0.01]}}, "sampler": "grid"}


class Page(HTMLParser):
    """What a browser would make of a report: its elements, and the text of each section."""

    def __init__(self, path):
        super().__init__()
        self.source, self.elements, self.sections, self._section = Path(path).read_text("utf-8"), [], {}, None
        self.feed(self.source)
        self.sections = {name: " ".join(text.split()) for name, text in self.sections.items()}

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag == "section":
            self._section = dict(attrs)["id"]
            self.sections[self._section] = ""
        if tag != "code":
            self.handle_data(" ")

    def handle_endtag(self, tag):
        if tag == "section":
            self._section = None

    def handle_data(self, data):
        if self._section:
            self.sections[self._section] += data

    def __getitem__(self, section):
        return self.sections[section]

    @property
    def tone(self):
        return next(attrs["class"] for _, attrs in self.elements if attrs.get("id") == "outcome")


def report(project, **arguments):
    return Page(project.ask("write_report", **arguments)["path"])


def ended(project, arguments, scores, auto=None, **record):
    """A campaign as a driver of format 1 leaves it."""
    campaign = Campaign(project.settings, "night")
    campaign.folder.mkdir(parents=True)
    CampaignPlan(created_at=0, seed=1, arguments={"name": "night", **arguments}, auto=auto).save(campaign.plan_file)
    results = {run_id: JobResult(end_reason="max_steps", score=score) for run_id, score in scores.items()}
    record.setdefault("ending", CampaignEnd(status="completed", reason="finished"))
    Record(results=results, **record).save(campaign.record_file)


def trials(own, tried):
    """The baseline and one trial, each with a first run and three fresh seeds, and the scores of these runs."""
    made, scores = [], {}
    for number, (name, rate, score) in enumerate((("own", 0.003, own), ("tried", 0.01, tried))):
        fresh = {f"{name}-c{seed}": seed for seed in range(3)}
        usual = {"params": {RATE: rate}, "baseline": name == "own"}
        made += [Trial(number=number, seeds={name: 9}, **usual)]
        made += [Trial(number=number + 2, seeds=fresh, confirms=number, **usual)]
        scores |= {name: score} | {run_id: score + (seed - 1) / 100 for run_id, seed in fresh.items()}
    return made, scores


def evaluation(mean, **more):
    usual = {"behavior_name": "Seeker", "step": 40_000, "weights_sha256": None, "evaluated_at": 1, "seed": 1}
    usual |= {"env_path": "Game", "deterministic": False, "episodes": 60, "std_reward": 1, "mean_episode_length": 9}
    usual["score"] = (mean, 0.125 / 2.001, 59)
    return Evaluation(mean_reward=mean, interval=(mean - 0.125, mean + 0.125), conditions="same", **usual | more)


def test_a_page_has_its_sections_in_order_and_loads_nothing(project):
    for run_id, gain in (("slow", 1), ("fast", 2)):
        write_run(project.results / run_id, [gain * one for one in RISING], settings={"time_horizon": 32 * gain})
        Run.named(project.settings, run_id).store.add_evaluation(evaluation(gain))
    page = report(project)
    assert list(page.sections) == ["outcome", "curves", "leaderboard", "evaluations", "findings", "runs", "settings"]
    assert page["outcome"].startswith("Each of the 2 runs has learned") and "fast comes first" in page["outcome"]
    assert page["leaderboard"].index("1 fast") < page["leaderboard"].index("2 slow")
    assert "fast at step 40,000 60 episodes 2 1.875 to 2.125 slow" in page["evaluations"]
    assert "fast time_horizon 64" in page["settings"] and "slow time_horizon 32" in page["settings"]

    assert not {tag for tag, _ in page.elements} & {"script", "link", "iframe", "object", "embed", "base", "form"}
    assert not [word for word in ("url(", "@import", "://") if word in page.source]
    assert {attrs["href"] for _, attrs in page.elements if "href" in attrs} <= {f"#{one}" for one in page.sections}
    images = [attrs["src"].removeprefix("data:image/png;base64,") for _, attrs in page.elements if "src" in attrs]
    assert images and all(base64.b64decode(one).startswith(b"\x89PNG") for one in images)


def test_users_text_stays_text(project):
    run_id, behavior = "a&lt;b' onclick='x {{7+7}}", "$x^$ &amp;"
    markup = '</td></style><script>alert(1)</script><img src=x onerror="alert(2)">'
    top = {"environment_parameters": {markup: markup, "size": {"curriculum": [{"value": markup}]}}}
    write_run(project.results / run_id, RISING, behavior=behavior, top=top)
    project.ask("add_note", run_id=run_id, note=f"{markup}\u202e")
    page = report(project)
    assert page["outcome"].startswith(f"{run_id} has learned") and f"{behavior} {run_id}" in page["curves"]
    assert f"{markup}\\u202e" in page["runs"] and page["settings"].count(markup) == 3
    assert not [one for one in page.elements if one[0] == "script" or any(name.startswith("on") for name in one[1])]


def test_secrets_and_private_paths_are_left_out(project, monkeypatch):
    monkeypatch.setenv("MLAGENTS_NOTIFY", "json://127.0.0.1/s3cret json://127.0.0.1/s3cret-too")
    game = {"env_path": "C:\\Users\\Ada Byron\\Game.exe", "env_args": ["--token", "s3cret"]}
    write_run(project.results / "a", top={"env_settings": game})
    note = f"Told json://127.0.0.1/s3cret-too and ftp://ada:s3cret@127.0.0.1 of {project.root / 'todo.txt'}"
    project.ask("add_note", run_id="a", note=note)
    page = report(project)
    assert "Told [hidden] and ftp://[hidden]@127.0.0.1 of todo.txt" in page["runs"]
    assert "~\\Game.exe" in page["settings"]
    assert not [word for word in ("s3cret", "Byron", str(project.root)) if word in page.source]


def test_a_run_that_led_early_and_collapsed_is_not_called_the_leader(project):
    write_run(project.results / "steady", RISING)
    write_run(project.results / "fell", COLLAPSING)
    page = report(project)
    assert "1 fell" in page["leaderboard"] and "comes first" not in page["outcome"]
    assert "Learned: steady. Lost most of what was learned: fell." in page["outcome"]


def test_a_curriculum_is_told_in_a_line(project):
    def lesson(value, **more):
        return {"value": {"sampler_type": "constant", "sampler_parameters": {"seed": 77, "value": value}}, **more}

    lessons = [lesson(1, completion_criteria={"measure": "reward", "threshold": 0.5}), lesson(4)]
    write_run(project.results / "a", top={"environment_parameters": {"wall": {"curriculum": lessons}}})
    assert "environment_parameters.wall 1 until reward passes 0.5; then 4" in report(project)["settings"]


def test_a_damaged_or_missing_run_costs_only_its_own_entry(project):
    write_run(project.results / "good", RISING)
    write_run(project.results / "torn", RISING)
    project.ask("add_note", run_id="torn", note="This gives it records of ours.")
    for path in list(files_under(project.results / "torn")):
        path.write_bytes(b"\xff{not")
    reply = project.ask("write_report", run_ids=["good", "torn", "gone"])
    page = Page(reply["path"])
    assert "gone" in reply["note"] and "gone Its folder is not there" in page["runs"]
    assert "Learned: good. No curves to judge: torn, gone." in page["outcome"] and page.tone != "good"
    assert "good" in page["curves"] and "torn" in page["runs"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({}, "run_not_found"),
        ({"run_ids": ["gone"]}, "run_not_found"),
        ({"run_ids": ["../a"]}, "invalid_name"),
        ({"name": "night"}, "campaign_not_found"),
        ({"name": "night", "run_ids": ["a"]}, "invalid_argument"),
    ],
)
def test_what_cannot_be_reported_is_refused(project, arguments, code):
    assert refused(project, "write_report", **arguments) == code


@pytest.mark.parametrize(
    ("tried", "confirm_top", "headline", "next_step"),
    [
        (0.9, 1, "The sweep found better settings", "best.yaml"),
        (0.1, 1, "The sweep found no better settings", "Keep the config"),
        (0.501, 1, "The sweep has no proven winner", "more seeds"),
        (0.9, 0, "The sweep has no proven winner", "confirm_top"),
    ],
)
def test_a_sweep_claims_only_a_proven_win_even_when_its_runs_are_pruned(
    project, tried, confirm_top, headline, next_step
):
    made, scores = trials(0.5, tried)
    made = [one for one in made if confirm_top or one.confirms is None]
    ended(project, {"sweep": SWEEP | {"confirm_top": confirm_top}}, scores, trials=made)
    page = report(project, name="night")
    assert page["outcome"].startswith(headline) and next_step in page["outcome"].partition("Next:")[2]
    assert ("3 fresh seeds learning_rate 0.003 0.5 0.4752 to 0.5248" in page["leaderboard"]) == bool(confirm_top)
    assert "Its folder is not there" in page["runs"] and "nothing wrong" not in page["findings"]


def test_completed_jobs_are_no_success_unless_they_learned(project):
    write_run(project.results / "main", COLLAPSING)
    ended(project, {"jobs": [JOB]}, {"main": 0})
    page = report(project, name="night")
    assert page["outcome"].startswith("main lost most of what it had learned") and page.tone != "good"


@pytest.mark.parametrize(
    ("score", "headline"),
    [(2, "The best model has been picked"), (0, "The campaign deployed nothing"), (None, "There was no model")],
)
def test_a_ranking_is_good_news_only_with_a_winner_that_is_good_enough(project, score, headline):
    winner = None if score is None else Winner(run_id="main", behavior_name="Seeker", step=9, score=score)
    asked = {"jobs": [JOB], "ship": {"rank_only": True, "at_least": 1}}
    ended(project, asked, {"main": 1}, winner=winner, outcome=ShipOutcome(deployed=False, reason="It is unchanged."))
    page = report(project, name="night")
    assert page["outcome"].startswith(headline) and "deploy nothing" in page["settings"]


def test_a_night_of_auto_tells_of_its_model_for_as_long_as_that_is_in_the_game(project):
    brain = project.root / "Assets/Brain.onnx"
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=write_model(brain))
    write_run(project.results / "main", RISING)
    write_run(project.results / "speed1", COLLAPSING, max_steps=10**9)
    project.ask("deploy_model", run_id="main")
    made, scores = trials(0.5, 0.501)
    speed = Speed(steps_per_second=100, overhead_seconds=1, episode_steps=10)
    compared = Comparison(method="reward", better=True, worse=False, candidate=evaluation(1), scores=(1, 0.25))
    ended(
        project,
        {"auto": {"env_path": "Game"}, "sweep": SWEEP | {"confirm_top": 1}, "jobs": [JOB], "ship": {}}
        | {"max_minutes": 60},
        scores | {"main": 1, "speed1": 0},
        AutoPlan(job={}, decisions=["It keeps the config's values."]),
        trials=made,
        speed_trials=[SpeedTrial(run_id="speed1", num_envs=1, torch_device=None, speed=speed)],
        outcome=ShipOutcome(
            deployed=True,
            reason="Done.",
            run_id="main",
            step=40_000,
            comparison=compared,
            destination="Assets/Brain.onnx",
            sha256=sha256(brain),
        ),
    )
    page = report(project, name="night")
    assert page["outcome"].startswith("A better model is in the game Assets/Brain.onnx now holds main at step 40,000")
    assert "1 0.875 to 1.125 The model that the game had 0.25" in page["outcome"]
    assert "0.01" not in page["outcome"] and "It keeps the config's values." in page["settings"]
    assert [name for name, text in page.sections.items() if "speed1" in text] == ["runs"]

    brain.write_bytes(b"another model")
    assert "has since been replaced" in report(project, name="night")["outcome"]


def test_a_campaign_ends_with_a_report_that_says_why_it_failed(project):
    jobs = [project.job("broken", env_args=["fail"]), project.job("next", after="broken")]
    project.server.ok("start_campaign", name="night", jobs=jobs)
    path = finish(project, "night")["report"]
    page = Page(path)
    assert page["outcome"].startswith("The campaign failed broken: The trainer failed") and page.tone == "bad"
    assert "It was told to fail." in page["outcome"] and "Next: Begin with broken." in page["outcome"]
    assert "next skipped" in page["runs"] and str(project.root) not in page.source

    shutil.rmtree(project.results / "broken")
    assert json.loads(project.command("report", "--name", "night", "--json").stdout)["path"] == path
    assert "broken failed ended as error Its folder is not there" in Page(path)["runs"]


def test_a_report_that_cannot_be_written_does_not_harm_its_campaign(project):
    campaign = Campaign(project.settings, "night")
    project.hold("a", 1000)
    project.server.ok("start_campaign", name="night", jobs=[project.job("a")])
    assert report(project, name="night")["outcome"].startswith("The campaign is still running")
    campaign.report.unlink()
    campaign.report.mkdir()
    project.release("a")
    assert finish(project, "night")["status"] == "completed"
    assert "No report was written" in campaign.journal.path.read_text("utf-8")
    campaign.report.rmdir()
    assert "The campaign has completed." in report(project, name="night")["outcome"]
