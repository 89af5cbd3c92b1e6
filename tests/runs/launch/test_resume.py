import shutil

import pytest
import yaml

from mlagents_mcp.metrics.series import ELO, REWARD
from support.workspace import ENDLESS, codes, snapshot


def test_a_resume_with_the_edited_config_uses_it_and_says_what_differs(project):
    project.train("run", overrides={"behaviors.Seeker.time_horizon": 7})
    project.config(max_steps=3000)
    resumed = project.server.ok("resume_training", run_id="run", config_path="seeker.yaml")
    assert resumed["config_differences"] == {"behaviors.Seeker.max_steps": {"before": 2000, "now": 3000}}
    assert project.finish("run")["final_step"] == 3000
    saved = yaml.safe_load((project.results / "run/configuration.yaml").read_text())
    assert saved["behaviors"]["Seeker"]["time_horizon"] == 7


def test_game_settings_that_were_edited_or_overridden_apply_to_a_resume(project):
    project.train("run", num_areas=3)
    project.config(max_steps=2500, top={"env_settings": {"num_envs": 2}})
    project.server.ok(
        "resume_training", run_id="run", config_path="seeker.yaml", overrides={"engine_settings.time_scale": 3}
    )
    game = project.attempt("run").settings.game
    assert (game.num_envs, game.time_scale, game.num_areas) == (2, 3, 3)


@pytest.mark.slow
def test_points_that_a_resume_went_back_over_are_replaced_and_that_is_said(project):
    project.hold("run", 5000)
    project.launch_endless("run", overrides={"behaviors.Seeker.checkpoint_interval": 3000})
    project.reach("run", 5000)
    project.power_cut()
    project.release("run")
    step = project.server.ok("resume_training", run_id="run", extra_steps=1000)["resumed_from"]["Seeker"]
    assert project.finish("run")["final_step"] == step + 1000
    metrics = project.ask("get_metrics", run_id="run", last_n=-1)
    assert [point["step"] for point in metrics["metrics"][REWARD]] == list(range(500, step + 1001, 500))
    assert "replace" in metrics["caveats"][0]


def test_a_run_whose_processes_vanish_is_lost_and_resumes_with_its_lesson_and_elo(real):
    criteria = {"measure": "progress", "behavior": "Seeker", "threshold": 100 / ENDLESS}
    lessons = [{"name": "easy", "value": 1.0, "completion_criteria": criteria}, {"name": "hard", "value": 2.0}]
    config = real.config(
        self_play={"initial_elo": 1200.0}, top={"environment_parameters": {"size": {"curriculum": lessons}}}
    )
    real.launch_endless("run", config_path=config, env_path=real.build("--teams", 2, "--constant-reward"))
    real.power_cut()
    lost = real.server.ok("wait_for_completion", run_id="run")
    assert (lost["completed"], lost["status"], lost["end_reason"]) == (False, "failed", "lost")
    elo = [point["value"] for point in real.ask("get_metrics", run_id="run", metric_keys=[ELO])["metrics"][ELO]]

    overrides = {"behaviors.Seeker.self_play.initial_elo": 5000.0}
    real.server.ok("resume_training", run_id="run", extra_steps=1000, overrides=overrides, wait_timeout=600)
    assert real.finish("run")["completed"]
    again = real.log("run").partition("Resuming training")[2]
    assert "lesson 'hard'" in again and "lesson 'easy'" not in again
    status = real.status("run")["by_behavior"]["Seeker"]
    assert abs(status["elo"] - elo[-1]) < 100 and status["lessons"] == {"size": 1}


def test_a_moved_project_resumes_and_a_copy_leaves_the_original_alone(trained, trained_project):
    original = snapshot(trained_project / "results")
    refused = trained.server("resume_training", run_id="first")
    assert refused["code"] == "nothing_to_train" and "extra_steps" in refused["fix"]

    overrides = {"behaviors": {"Seeker": {"keep_checkpoints": 1, "checkpoint_interval": 500}}}
    trained.server.ok("update_config", config_path="seeker.yaml", updates={"behaviors.Seeker.time_horizon": 32})
    resumed = trained.server.ok(
        "resume_training", run_id="first", extra_steps=2500, overrides=overrides, wait_timeout=600
    )
    assert (
        resumed["config_path"] == str(trained.results / "first/configuration.yaml")
        and "was not used" in resumed["note"]
    )
    assert resumed["config_differences"] == {"behaviors.Seeker.time_horizon": {"before": 64, "now": 32}}
    first = trained.server.ok("wait_for_first_metrics", run_id="first")
    assert first["first_step"] == 21000 and first["first_reward"] > 0.5
    assert trained.finish("first")["completed"]
    assert trained.server.ok("export_model", run_id="first")["final_step"] >= resumed["resumed_from"]["Seeker"] + 2500
    assert snapshot(trained_project / "results") == original


def test_a_resume_whose_weights_do_not_fit_the_game_changes_nothing(trained):
    def trainer_files():
        found = snapshot(trained.results / "first").items()
        return {name: digest for name, digest in found if ".mlagents-mcp" not in name and "Player-" not in name}

    before = trainer_files()
    changed = trained.server(
        "resume_training",
        run_id="first",
        extra_steps=500,
        overrides={"behaviors.Seeker.network_settings.hidden_units": 8},
    )
    assert changed["code"] == "settings_changed"
    other_game = trained.build("--observations", 6, name="Other")
    failed = trained.server("resume_training", run_id="first", extra_steps=5000, env_path=other_game, wait_timeout=600)
    assert (failed["status"], failed["code"]) == ("failed", "shape_mismatch") and "settings_changed" in codes(failed)
    assert trainer_files() == before
    assert trained.server.ok("export_model", run_id="first")["final_step"] >= 20000


def test_a_resume_drops_init_path_and_mends_a_spoiled_checkpoint_file(trained):
    weights = trained.server.ok("export_model", run_id="first")["init_path"]
    trained.train(
        "child", config_path=trained.config("child.yaml", max_steps=600, init_path=weights), num_envs=2, time_scale=9
    )
    shutil.rmtree(trained.results / "first")
    spoiled = trained.results / "child/Seeker/checkpoint.pt"
    spoiled.write_bytes(spoiled.read_bytes()[:5000])
    resumed = trained.server.ok(
        "resume_training", run_id="child", config_path="child.yaml", extra_steps=500, wait_timeout=600
    )
    assert trained.finish("child")["completed"]
    assert f"Resuming training from step {resumed['resumed_from']['Seeker']}" in trained.log("child")
    saved = yaml.safe_load((trained.results / "child/configuration.yaml").read_text())
    assert saved["behaviors"]["Seeker"]["init_path"] is None
    assert (saved["env_settings"]["num_envs"], saved["engine_settings"]["time_scale"]) == (2, 9)


def test_a_resume_that_never_connects_leaves_the_users_files_where_they_are(trained):
    silent = trained.build("--never-connect", name="Silent")
    trained.server.ok("resume_training", run_id="first", extra_steps=500, env_path=silent, wait=False)
    (trained.results / "first/notes.md").write_text("mine")
    assert "changed nothing" in trained.server.ok("stop_training", run_id="first")["detail"]
    assert (trained.results / "first/notes.md").exists()
