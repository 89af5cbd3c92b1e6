"""Easy, Medium and Hard from several models, and the pairs of a tournament."""

import shutil

import pytest

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.ranking import circle_in
from mlagents_mcp.evaluation.records import PairResult
from mlagents_mcp.models import deploy
from mlagents_mcp.models.request import Deploy
from mlagents_mcp.unity.meta import read_guid
from support.policies import walker, write_run_of
from support.runs import write_checkpoint
from support.unity import write_agent_prefab, write_asset
from support.workspace import codes, refused, snapshot

GAINS = {"still": 0, "slow": 0.3, "quick": 5}


def write_runs(project, build, behavior="Seeker"):
    for run_id, gain in GAINS.items():
        write_run_of(project, run_id, walker(gain), build, behavior)
    (project.root / "Assets").mkdir(exist_ok=True)
    return list(GAINS)


def test_levels_replace_their_assets_in_place_and_deployed_means_the_strongest(real):
    models = write_runs(real, real.build())
    easy = real.root / "Assets/Bots/Easy.onnx"
    guid = write_asset(easy, walker(1))
    write_agent_prefab(real.root / "Assets/Agent.prefab", "Seeker", model_guid=guid)
    asked = {"models": models, "levels": {"Hard": 1, "Easy": 0}, "destination": "Assets/Bots", "episodes": 40}
    before = snapshot(real.root / "Assets")
    assert real.server.ok("deploy_levels", **asked, dry_run=True)["levels"] and snapshot(real.root / "Assets") == before
    weakest, strongest = real.server.ok("deploy_levels", **asked)["levels"]
    assert (weakest["model"], strongest["model"], strongest["reached"]) == ("still", "quick", 1)
    assert weakest["interval"][0] < weakest["reached"] < weakest["interval"][1] < 0.5
    assert easy.read_bytes() == walker(0) and read_guid(easy) == guid
    assert real.server.ok("evaluate_model", model="deployed", episodes=10)["played"] == ["Assets/Bots/Hard.onnx"]
    assert real.ask("deploy_model", run_id="slow", dry_run=True)["destination"].endswith("Hard.onnx")
    real.ask("restore_archived", archive_id=weakest["archived"])
    assert easy.read_bytes() == walker(1)


def test_in_matches_a_level_is_a_win_rate_and_one_that_no_model_is_near_is_named(real):
    models = write_runs(real, real.build("--game", "race"), "Racer")
    reply = real.server.ok("deploy_levels", models=models, levels={"Easy": 0, "Hard": 0.5, "God": 0.9}, episodes=40)
    assert [level["reached"] for level in reply["levels"]] == [pytest.approx(0, abs=0.1), 0.5, 0.5]
    assert codes(reply) == {"level_missed"} and "God" in reply["findings"][0]["message"]
    assert (real.root / "Assets/Models/Racer/Hard.onnx").read_bytes() == walker(5)
    pairs = real.server.ok("rank_models", models=models, episodes=40)["pairs"]
    assert [(pair["model"], pair["opponent"]) for pair in pairs[:2]] == [("quick", "slow"), ("quick", "still")]
    assert len(pairs) == 3 and all(pair["win_rate"] > 0.5 for pair in pairs)


def test_levels_of_a_side_with_its_own_behavior_are_measured_against_the_other_sides_last_model(real):
    build = real.build("--teams", 2, "--asymmetric")
    for (run_id, gain), rival in zip(GAINS.items(), (0, 0, 0.3), strict=True):
        run = write_run_of(real, run_id, walker(gain), build, settings={"self_play": {"window": 4}})
        shutil.copytree(run / "Seeker", run / "Rival", ignore=shutil.ignore_patterns("Seeker-*"))
        write_checkpoint(run, "Rival", 3000).write_bytes(walker(rival))
    (real.root / "Assets").mkdir()
    asked = {"models": list(GAINS), "levels": {"Easy": 0, "Hard": 1}, "behavior_name": "Seeker", "episodes": 40}
    reply = real.server.ok("deploy_levels", **asked)
    assert [(level["model"], round(level["reached"])) for level in reply["levels"]] == [("still", 0), ("quick", 1)]
    assert "from random play" in reply["counted"] and "Rival was played by quick" in reply["counted"]


def test_a_level_that_is_redone_stays_in_its_set_which_a_later_deploy_finds_without_an_agent(project):
    write_runs(project, None)
    for names in (GAINS, ["still"]):
        asked = {name: Deploy(run_id=name, destination=f"Assets/{name}.onnx") for name in names}
        levels = {name: deploy.prepare(project.settings, request, Progress()) for name, request in asked.items()}
        deploy.install_levels(project.settings, levels, GAINS)
    assert project.ask("deploy_model", run_id="slow", dry_run=True)["destination"].endswith("quick.onnx")


def test_if_one_level_cannot_be_written_none_is(project, monkeypatch):
    write_runs(project, None)
    write_asset(project.root / "Assets/still.onnx", walker(1))
    asked = {name: Deploy(run_id=name, destination=f"Assets/{name}.onnx") for name in GAINS}
    levels = {name: deploy.prepare(project.settings, request, Progress()) for name, request in asked.items()}
    before = snapshot(project.root)
    replace_model = deploy.replace_model

    def fail_at_the_last(settings, target, *more):
        if target.name == "quick.onnx":
            raise PermissionError(target)
        return replace_model(settings, target, *more)

    monkeypatch.setattr(deploy, "replace_model", fail_at_the_last)
    with pytest.raises(PermissionError):
        deploy.install_levels(project.settings, levels, GAINS)
    assert snapshot(project.root) == before


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"levels": {"../Easy": 0.1}}, "invalid_name"),
        ({"levels": {"easy": 0.1, "Easy": 0.2}}, "invalid_name"),
        ({"destination": "Elsewhere"}, "outside_project"),
        ({"models": ["random", "quick"]}, "invalid_argument"),
    ],
)
def test_what_cannot_be_deployed_is_refused_before_any_play(project, more, code):
    asked = {"models": write_runs(project, None), "levels": {"Easy": 0.1}}
    assert refused(project, "deploy_levels", **asked | more) == code


@pytest.mark.parametrize(("interval", "circle"), [((0.1, 0.3), (0, 1, 2)), ((0.1, 0.6), None), ((0.7, 0.9), None)])
def test_a_circle_needs_three_clear_results(interval, circle):
    results = {(0, 1): (0.7, 0.9), (1, 2): (0.7, 0.9), (0, 2): interval}
    pairs = [
        PairResult(entrant=first, opponent=second, games=50, win_rate=sum(bounds) / 2, interval=bounds)
        for (first, second), bounds in results.items()
    ]
    assert circle_in(pairs) == circle
