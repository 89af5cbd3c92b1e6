"""Campaigns and calls that last on one press of Play, with the real trainer."""

import os
import re
import sys
from pathlib import Path

import pytest

from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.game.relay import Relay
from mlagents_mcp.host import processes
from mlagents_mcp.host.launcher import write_launcher
from support.builds import player_command
from support.campaigns import editing, finish, reasons
from support.policies import walker
from support.unity import write_asset
from support.unity_project import SCENE, Unity, press_play, write_project
from support.workspace import ENDLESS, FOR_EVER, codes, refused, until

pytestmark = pytest.mark.xdist_group("editor")


def poor_model(project):
    return write_asset(project.root / "Assets/Brain.onnx", walker(0))


def state_of(project, name):
    return project.server.ok("get_campaign", name=name)


def test_a_night_offers_the_editor_when_the_build_fails_and_ships_on_one_press(real):
    write_project(real.root, model_guid=poor_model(real))
    write_asset(real.root / "Assets/Tool.cs", "AssetDatabase.Refresh();")
    unity = Unity(real)
    before = (real.root / "Assets/Brain.onnx").read_bytes()
    asked = {"max_minutes": 2, "name": "night", "start_from": "scratch"}
    offer = real.server.ok("improve_model", **asked)
    assert offer["waiting_for_unity"] and offer["status"] is None and "Run In Background" in str(offer["findings"])
    assert "compile_error" in codes(offer)
    assert "Tool.cs, line 1" in offer["note"] and "press Play" in offer["note"]

    log = real.root / "editor.log"
    editor = press_play(real, "--own-log", log)
    begun = real.server.ok("improve_model", **asked)
    assert "Editor in Play mode" in begun["note"] and "cannot build the game" in begun["plan"][0] and unity.starts == 1
    assert real.server("improve_model", max_minutes=5, env_path="")["code"] == "port_in_use"
    ended = finish(real, "night")
    assert ended["outcome"]["deployed"] and ended["outcome"]["comparison"]["better"], ended
    assert (real.root / "Assets/Brain.onnx").read_bytes() != before
    assert editor.wait(60) == 0 and log.read_text().count("Connected") == 1 and "Shutting down." in log.read_text()
    until(lambda: not real.processes())


def test_a_night_whose_time_ran_out_after_a_stop_of_play_ships_at_the_next_press(real):
    write_project(real.root, model_guid=poor_model(real))
    asked = {"max_minutes": 3, "name": "night", "env_path": "", "start_from": "scratch"}
    real.server.ok("improve_model", **asked)
    editor = press_play(real, "--stop-when", stop := real.root / "stop")
    real.server.ok("improve_model", **asked)
    real.reach("night-main", 15_000)
    stop.touch()
    saved = until(lambda: real.attempt("night-main").outcome).saved["Seeker"]
    real.kill_driver()
    with editing(Campaign(real.settings, "night")) as record:
        record.minutes_used = 60
    assert real.server.ok("start_campaign", name="night")["waiting_for_unity"] and editor.wait(60) == 0
    until(lambda: state_of(real, "night")["stage"] == "shipping")
    stop.unlink()
    editor = press_play(real, "--slow", 0.1, "--stop-when", stop, "--own-log", log := real.root / "editor.log")
    until(lambda: "time_scale: 20" in log.read_text())
    stop.touch()  # this time in the middle of the ranking
    editor.wait(60)
    press_play(real)
    ended = finish(real, "night")
    assert (ended["status"], reasons(ended)["night-main"]) == ("completed", "time_limit")
    assert ended["outcome"]["deployed"] and real.attempt("night-main").outcome.saved == {"Seeker": saved}


def test_a_single_run_takes_the_editor_from_a_call_that_has_asked_for_it_in_vain(real):
    assert real.server.ok("create_config", save_as="new.yaml", env_path="")["waiting_for_unity"]
    assert "port_in_use" not in codes(real.server.ok("check_setup"))
    assert real.launch("run", env_path=None)["waiting_for_unity"] and not real.processes("relay")


def test_a_night_builds_the_game_by_itself(real):
    write_project(real.root)
    Unity(real)
    printed = real.command("auto", "--hours", 1, "--dry-run")
    assert printed.returncode == 0 and f"It plays {SCENE} as it is saved, which it has just built" in printed.stdout
    assert "It trains Seeker from scratch" in printed.stdout


def test_nothing_that_one_run_sets_is_left_for_the_next(real):
    def job(run_id, size, **arguments):
        config = real.config(f"{run_id}.yaml", max_steps=1000, top={"environment_parameters": {"size": size}})
        return real.job(run_id, config_path=config, env_path="", **arguments)

    jobs = [job("a", 3, time_scale=50), job("b", 5)]
    partly = [jobs[0], real.job("b", env_path="")]
    assert refused(real, "start_campaign", name="queue", jobs=partly) == "campaign_invalid"
    assert refused(real, "start_campaign", name="queue", jobs=[jobs[0], real.job("b")]) == "campaign_invalid"
    started = real.server.ok("start_campaign", name="queue", jobs=jobs, max_parallel=2)
    assert started["waiting_for_unity"] and "These differ between runs: size" in str(started["findings"])
    log = real.root / "editor.log"
    editor = press_play(real, "--stats", "--hybrid", "--late", 30, "--teams", 2, "--own-log", log)
    assert reasons(finish(real, "queue")) == {"a": "max_steps", "b": "max_steps"} and editor.wait(60) == 0
    assert re.findall("time_scale: (.*)", log.read_text())[:3] == ["50", "1", "20"]
    assert "size at the start: 3" in log.read_text()
    for run_id, size in (("a", 3), ("b", 5)):
        stats = real.ask("get_metrics", run_id=run_id, metric_keys=["Size", "Forbidden"])["metrics"]
        assert {point["value"] for point in stats["Size"]} == {size}
        # Only Unity's own step after a reset takes a masked action, and no step that the relay has played.
        assert max(point["value"] for point in stats["Forbidden"]) <= 2 * 32


def test_a_stop_of_play_saves_tells_once_and_the_next_press_goes_on(real, inbox):
    write_project(real.root)
    real.env |= inbox.env
    inbox.answering.set()
    config = real.config(max_steps=ENDLESS, checkpoint_interval=ENDLESS, top={"env_settings": {"timeout_wait": 10}})
    real.server.ok("start_campaign", name="night", jobs=[real.job("run", config_path=config, env_path="")])
    stop, pause = real.root / "stop", real.root / "pause"
    editor = press_play(real, "--stop-when", stop)
    real.reach("run", 1000)
    stop.touch()
    assert editor.wait(60) == 0
    saved = until(lambda: real.attempt("run").outcome).saved["Seeker"]
    until(lambda: "Play was stopped in the Editor" in state_of(real, "night").get("detail", ""))
    assert saved >= 1000 and state_of(real, "night")["waiting_for_unity"]
    until(lambda: len(inbox.got) == 1)

    assert press_play(real, "--observations", 5).wait(60) == 0
    until(lambda: "The scene has changed" in state_of(real, "night")["detail"] and len(inbox.got) == 2)
    assert real.attempt_number("run") == 1

    write_asset(real.root / "Assets/Arena.cs", "// other rewards")
    editor = press_play(real, "--pause-while", pause)
    real.reach("run", saved + 1000)
    assert real.attempt("run").from_steps == {"Seeker": saved}
    assert "Assets/Arena.cs" in str(state_of(real, "night")["recoveries"])

    pause.touch()
    saved = until(lambda: real.attempt("run").outcome).saved["Seeker"]
    pause.unlink()
    real.reach("run", saved + 500)
    processes.kill(processes.process_tree(real.attempt("run").process.find()) + real.processes("supervisor"))
    until(lambda: real.attempt_number("run") == 4 and real.attempt("run").connected_at)
    assert editor.poll() is None
    real.server.ok("stop_campaign", name="night")
    assert editor.wait(60) == 0 and len(inbox.got) == 4
    until(lambda: not real.processes())


def test_a_reload_of_scripts_and_a_killed_relay_cost_no_training(real):
    real.server.ok("start_campaign", name="night", jobs=[real.job("run", env_path="", overrides=FOR_EVER)])
    pause = real.root / "pause"
    before_reload = press_play(real, "--pause-while", pause)
    real.reach("run", 500)
    pause.touch()  # after a reload, the old connection says nothing more, and a new one greets
    editor = press_play(real)
    until(lambda: real.attempt_number("run") == 2 and real.attempt("run").from_steps["Seeker"] >= 500)
    before_reload.kill()
    real.reach("run", step := real.attempt("run").from_steps["Seeker"] + 1000)
    processes.kill(real.processes("relay"))
    editor.wait(60)
    assert press_play(real, "--behavior", "Seeker", "--behavior", "Other").wait(60) == 0
    press_play(real)
    until(lambda: real.attempt_number("run") == 3 and real.attempt("run").from_steps["Seeker"] >= step)


def test_older_trainers_sweep_and_ship_on_one_press(older):
    write_project(older.root, model_guid=poor_model(older))
    job = older.job("", env_path="", config_path=older.config(max_steps=1000))
    sweep = {"job": job, "space": {"hyperparameters.learning_rate": {"choices": [0.001]}}, "sampler": "grid"}
    older.server.ok("start_campaign", name="lr", sweep=sweep, ship={"episodes": 20})
    editor = press_play(older, "--package-version", "2.0.1")
    ended = finish(older, "lr")
    assert ended["status"] == "completed" and ended["outcome"]["comparison"] and editor.wait(60) == 0, ended


def test_a_config_and_a_deploy_each_need_one_press(trained):
    write_project(trained.root, model_guid=poor_model(trained))
    assert trained.server.ok("create_config", save_as="new.yaml", env_path="")["waiting_for_unity"]
    editor = press_play(trained, "--game", "nim")
    made = trained.server.ok("create_config", save_as="new.yaml", env_path="")
    assert "self_play" in made["config"]["behaviors"]["Nim"] and editor.wait(60) == 0

    asked = {"run_id": "first", "only_if_better": True, "env_path": "", "episodes": 60}
    until(lambda: "Press Play" in trained.server.ok("deploy_model", **asked, wait_timeout=0.5)["note"])
    editor = trained.spawn(*player_command(trained.python))
    assert trained.server.ok("deploy_model", **asked)["archived"] and editor.wait(60) == 0


def test_an_editor_in_which_no_agent_asks_is_told_so_and_let_go(real):
    config = real.config(top={"env_settings": {"timeout_wait": 15}})
    asked = {"max_minutes": 60, "config_path": config}
    assert "no Assets folder" in real.server.ok("improve_model", **asked)["note"]
    press_play(real, "--no-decisions")
    assert real.server("improve_model", **asked)["code"] == "no_decisions" and not Relay(real.settings).state.address


@pytest.mark.parametrize("known", ["editor.playmode start", "editor_play"])
def test_unitys_own_command_line_presses_play_where_its_package_runs(real, tmp_path, known):
    write_project(real.root)
    script = tmp_path / "unity.py"
    script.write_text(
        "import os, subprocess, sys\n"
        f"assert sys.argv[1:] == ['command', *{known.split()}] and os.path.isdir('Assets')\n"
        f"subprocess.Popen({player_command(real.python)})\n"
    )
    program = write_launcher(tmp_path / "bin/unity", Path(sys.executable), script)
    program.rename(program.with_name(program.name.removesuffix(".x86_64")))
    real.env["PATH"] = os.pathsep.join([str(program.parent), real.env["PATH"]])
    write_asset(real.root / "Library/Pipeline/.unity-pipeline-port", "{}")
    if known == "editor_play":
        real.train("run", env_path=None, overrides={"behaviors.Seeker.max_steps": 500})
    else:
        reply = real.server.ok("create_config", save_as="new.yaml", env_path="")
        assert (reply if "config" in reply else real.server.ok("create_config", save_as="new.yaml", env_path=""))[
            "config"
        ]
