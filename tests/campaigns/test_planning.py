import pytest

from support.runs import write_run
from support.workspace import snapshot


@pytest.mark.parametrize(
    ("second", "code", "said"),
    [
        ({"after": ["b"]}, "campaign_invalid", "cycle"),
        ({"after": "aa"}, "campaign_invalid", "not a job"),
        ({"run_id": "A"}, "campaign_invalid", "Two jobs"),
        ({"run_id": "used"}, "campaign_invalid", "already in use"),
        ({"env_path": None}, "campaign_invalid", "others would train in the Editor"),
        ({"overrides": {"behaviors.Seeker.max_stepz": 1}}, "config_invalid", "Job 'b'"),
        ({"init_from": "absent"}, "init_invalid", "Job 'b'"),
        ({"init_from": "a", "overrides": {"behaviors.Seeker.network_settings.num_layers": 1}}, "shape_mismatch", "'a'"),
    ],
)
def test_the_whole_plan_is_checked_before_anything_starts(project, second, code, said):
    write_run(project.results / "used")
    jobs = [project.job("a"), project.job("b") | second]
    before = snapshot(project.root)
    reply = project.ask("start_campaign", name="plan", jobs=jobs)
    assert reply["code"] == code and said in reply["error"] and snapshot(project.root) == before


def test_a_dry_run_shows_the_order_and_starts_nothing(project):
    jobs = [project.job("run", init_from="walk"), project.job("walk")]
    planned = project.ask("start_campaign", name="plan", jobs=jobs, dry_run=True)
    assert planned["runs"] == [{"run_id": "walk", "after": []}, {"run_id": "run", "after": ["walk"]}]
    assert not project.results.exists() and project.ask("get_campaign")["campaigns"] == []


def test_a_campaign_past_the_limit_is_refused_before_any_job_is_looked_at(project):
    reply = project.server("start_campaign", name="many", jobs=[{"config_path": "absent.yaml"}] * 1001)
    assert reply["code"] == "invalid_argument" and "at most 1000" in reply["error"]
