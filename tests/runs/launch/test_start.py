import json
import os
import socket

import pytest
import yaml

from support.builds import player_command
from support.client import reply_of
from support.runs import write_run
from support.workspace import FOR_EVER, Workspace, free_port, race, snapshot, until

AWKWARD = "é ü $(touch pwned) 'x'"


def test_an_argument_left_out_is_as_the_config_says_and_stale_switches_are_dropped(project):
    top = {
        "env_settings": {"env_path": project.build(), "num_envs": 2, "seed": 7},
        "engine_settings": {"time_scale": 3, "no_graphics": True},
        "checkpoint_settings": {"run_id": "other", "resume": True, "force": True},
    }
    config = project.config(top=top)
    before = (project.root / "config" / config).read_bytes()
    launched = project.server.ok("force_training", config_path=f"config/{config}", run_id="run", no_graphics=False)
    game = project.attempt("run").settings.game
    assert (launched["seed"], game.num_envs, game.time_scale, game.no_graphics) == (7, 2, 3, False)
    assert project.finish("run")["completed"] and os.listdir(project.results) == ["run"]
    assert "checkpoint_settings" not in yaml.safe_load((project.results / "run/configuration.yaml").read_text())
    assert (project.root / "config" / config).read_bytes() == before


@pytest.mark.exhaustive
def test_one_of_several_servers_gets_a_run_id_and_all_may_stop_it(project):
    before = snapshot(write_run(project.results / "run"))
    job = project.job("run", overrides=FOR_EVER)
    assert race(project, "force_training", [job] * 3) == ["", "run_is_live", "run_is_live"]
    (entry,) = project.ask("restore_archived")["entries"]
    assert snapshot(project.settings.store / "archive" / entry["archive_id"] / "content") == before
    assert set(race(project, "stop_training", [{"run_id": "run"}] * 3)) <= {"", "not_running"}
    assert project.log("run").count("Learning was interrupted") == 1
    assert race(project, "resume_training", [{"run_id": "run"}] * 3).count("") == 1
    assert project.status("run")["attempts"] == 2


@pytest.mark.slow
def test_one_of_several_servers_gets_a_port(project):
    port = free_port()
    jobs = [project.job(name, overrides=FOR_EVER, base_port=port) for name in "abc"]
    assert race(project, "force_training", jobs) == ["", "port_in_use", "port_in_use"]
    assert project.ask("list_runs")["total"] == 1


def test_awkward_names_stay_text_and_every_launch_argument_reaches_the_game(tmp_path, trainer_prefix, shared_folder):
    with Workspace(tmp_path / f"project {AWKWARD}", trainer_prefix, shared_folder / "cache") as real:
        behavior, run_id, words = f"Seeker {AWKWARD}", f"-run {AWKWARD}", ["--note", AWKWARD, "--", "--force"]
        config = real.config(
            f"config {AWKWARD}.yaml", behavior, max_steps=600, top={"checkpoint_settings": {"resume": True}}
        )
        build = real.build("--behavior", behavior, name=f"Game {AWKWARD}")
        launched = real.launch(
            run_id, config_path=config, env_path=build, env_args=words, num_areas=2, time_scale=7, note="why"
        )
        assert (launched["ready"], launched["connected"], launched["status"]) == (True, True, "running")
        assert real.finish(run_id)["completed"]
        exported = real.server.ok("export_model", run_id=run_id)
        assert exported["final_model"] == str(real.results / run_id / f"{behavior}.onnx")
        said = dict(line.split(": ", 1) for line in real.log(run_id, source="player").splitlines() if ": " in line)
        assert json.loads(said["argv"])[-4:] == words
        assert (int(said["seed"]), int(said["num_areas"]), float(said["time_scale"])) == (launched["seed"], 2, 7)
        assert real.status(run_id)["note"] == "why"
        assert (
            not list(tmp_path.rglob("pwned"))
            and not until(lambda: [real.processes()] if not real.processes() else None)[0]
        )


@pytest.mark.xdist_group("editor")
@pytest.mark.core
def test_the_editor_is_asked_for_play_and_trains_when_it_is_pressed(real):
    launched = real.launch("editor", env_path=None, overrides={"behaviors.Seeker.max_steps": 10**8})
    assert (launched["waiting_for_unity"], launched["base_port"], launched["phase"]) == (True, 5004, "waiting_for_play")
    assert "Play" in launched["message"]
    assert "--timeout-wait=600" in real.attempt("editor").process.find().cmdline()
    second = real.server("force_training", **real.job("second", env_path=None))
    assert second["code"] == "port_in_use" and "'editor'" in second["error"] and not (real.results / "second").exists()

    editor = real.spawn(*player_command(real.python, "--goodbye-after", 1500))
    assert real.server.ok("wait_for_first_metrics", run_id="editor")["first_step"] == 500
    editor.wait(120)
    until(lambda: real.status("editor")["phase"] == "waiting_for_play")
    (finding,) = real.status("editor")["findings"]
    assert (finding["code"], finding["severity"]) == ("player_crashed", "warning") and "Play was stopped" in finding[
        "message"
    ]
    assert real.server.ok("stop_training", run_id="editor")["model_saved"]


def test_two_servers_launch_at_once_on_ports_that_are_really_free(real):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        taken = stranger.getsockname()[1]
        config = real.config(max_steps=1000, top={"env_settings": {"base_port": taken - 1}})
        calls = [
            real.serve().begin("force_training", **real.job(name, config_path=config, num_envs=2, seed=-1))
            for name in "ab"
        ]
        ports = sorted(reply_of("force_training", call.result(600))["base_port"] for call in calls)
        assert ports[0] > taken and ports[1] >= ports[0] + 2
        assert real.finish("a")["completed"] and real.finish("b")["completed"]
    assert real.status("a")["seed"] != real.status("b")["seed"]
