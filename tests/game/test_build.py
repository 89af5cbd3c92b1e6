"""build_game, with a stand-in for Unity's program."""

import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.host import processes
from mlagents_mcp.unity import editors, settings
from mlagents_mcp.unity.scenes import training_scene
from support.samples import SAMPLES, needs_samples
from support.unity import (
    component,
    game_object,
    instance,
    write_agent_prefab,
    write_asset,
    write_documents,
    write_model,
)
from support.unity_project import SCENE, VERSION, Unity, write_project
from support.workspace import codes, snapshot, until


@pytest.fixture
def unity(project):
    write_project(project.root)
    return Unity(project)


def built(project, reply):
    return json.loads(next((project.root / reply["env_path"]).parent.rglob("globalgamemanagers")).read_text())


def users_files(project):
    return {name: digest for name, digest in snapshot(project.root.parent).items() if ".mlagents-mcp" not in name}


def test_the_training_scene_is_built_beside_an_open_editor_and_no_file_of_the_user_changes(project, unity):
    package = project.root.parent / "ml agents/com.unity.ml-agents"
    write_asset(package / "package.json", '{"name": "com.unity.ml-agents", "version": "3.0.0"}')
    (package / "Academy.cs").write_text("// from the package, with no .meta file")
    (project.root / "Assets/New.cs").write_text("// saved just now")
    manifest = {"dependencies": {"com.unity.ml-agents": "file:../../ml agents/com.unity.ml-agents"}}
    (project.root / "Packages/manifest.json").write_text(json.dumps(manifest), "utf-8-sig")
    (project.root / "Temp").mkdir()
    with FileLock(project.root / "Temp/UnityLockfile"):
        before = users_files(project)
        reply = project.server.ok("build_game")
        after = users_files(project)
    assert {name for name in after if before.get(name) != after[name]} == {str(Path("Unity Hub/starts"))}
    game = built(project, reply)
    assert (reply["scene"], reply["reused"], game["scenes"]) == (SCENE, False, [SCENE, "Assets/Scenes/Menu.unity"])
    assert "from the package" in game["source"] and "saved just now" in game["source"]
    assert "runInBackground: 1\n  forceSingleInstance: 0\n  fullscreenMode: 3" in game["settings"]
    assert "Android: 1\n    Standalone: 0\n  il2cppCompilerConfiguration:\n    Standalone: 1" in game["settings"]


def test_it_builds_again_only_after_a_change_and_into_another_folder(project, unity):
    first = project.server.ok("build_game")
    os.utime(project.root / SCENE)
    write_asset(project.root / "Assets/ML-Agents/Timers/Training_timers.json", "{}")
    again = project.server.ok("build_game")
    assert (again["env_path"], again["reused"], unity.starts, codes(again)) == (first["env_path"], True, 1, set())

    (project.root / "Assets/Arena.cs").rename(project.root / "Assets/Field.cs")
    write_asset(project.root / "Assets/Rules.cs", "// new rules")
    second = project.server.ok("build_game")
    assert (
        built(project, second)["source"].count("class Arena") == 1 and "new rules" in built(project, second)["source"]
    )
    assert "new rules" not in built(project, first)["source"]
    log = (project.settings.store / "building/unity.log").read_text()
    assert "importing Assets/Rules.cs" in log and "importing Assets/Seeker.prefab" not in log


def test_results_under_assets_are_no_change_but_a_model_that_an_agent_uses_is_copied(project, unity):
    project.env["MLAGENTS_RESULTS_DIR"] = "Assets/results"
    write_project(project.root, model_guid=write_model(project.root / "Assets/results/old/Seeker.onnx"))
    project.server.ok("build_game")
    write_model(project.root / "Assets/results/new/Seeker.onnx")
    assert project.server.ok("build_game")["reused"]
    assert [path.parent.name for path in (project.settings.store / "mirror").rglob("*.onnx")] == ["old"]


@pytest.mark.parametrize(
    ("script", "installation", "code", "said"),
    [
        ("\n\n#error broken", {}, "compile_error", "Bad.cs, line 3, does not compile"),
        ("\nAssetDatabase.Refresh();", {}, "compile_error", "Bad.cs, line 2, uses the UnityEditor namespace"),
        ("", {"licence": False}, "unity_licence", "no licence"),
        ("", {"modules": []}, "unity_missing", "lacks the module"),
        ("", {"fails_quietly": True}, "build_failed", "no complete build"),
    ],
)
def test_a_failed_build_says_why_and_leaves_the_last_good_one(project, unity, script, installation, code, said):
    good = project.server.ok("build_game")["env_path"]
    write_asset(project.root / "Assets/Bad.cs", script)
    unity.set(**installation)
    reply = project.server("build_game")
    assert (reply["code"], len(reply["findings"])) == (code, 1) and said in reply["error"]
    assert list((project.settings.store / "builds").iterdir()) == [(project.root / good).parent]


def test_a_failure_that_nobody_has_collected_does_not_outlast_its_mend(project, unity):
    write_asset(project.root / "Assets/Bad.cs", "#error broken")
    assert project.server.ok("build_game", wait_timeout=0)["timed_out"]
    until(lambda: not project.processes("build"))
    write_asset(project.root / "Assets/Bad.cs", "")
    assert project.server.ok("build_game")["env_path"]


def test_a_full_disk_is_found_before_anything_is_copied(project, unity):
    project.env["MLAGENTS_MIN_DISK_MB"] = str(2**40)
    assert project.server("build_game")["code"] == "disk_full"
    assert not unity.starts and not (project.settings.store / "mirror").exists()


def test_the_build_outlives_its_caller_and_a_killed_one_leaves_no_unity_behind(project, unity):
    unity.hold.touch()
    assert project.command("build", "--wait-timeout", 0).returncode == 3
    until(lambda: "Building Player" in project.server.ok("build_game", wait_timeout=0.3)["note"])
    assert project.server("prune_runs", mirror=True)["code"] == "busy"
    processes.kill(project.processes("build"))
    until(lambda: project.server.ok("build_game", wait_timeout=0.3)["timed_out"] and unity.starts == 2)
    unity.hold.unlink()
    until(lambda: not project.processes("build"))
    assert not project.server.ok("build_game")["reused"] and unity.starts == 2
    assert len(list((project.settings.store / "builds").iterdir())) == 1


def test_a_prune_frees_the_mirror_and_the_old_builds_that_no_run_plays(project, unity):
    builds = []
    for number in range(3):
        write_asset(project.root / "Assets/Rules.cs", f"// {number}")
        builds.append(project.root / project.server.ok("build_game")["env_path"])
    write_model(builds[0].with_name("template.onnx"))
    project.launch_endless("live", env_path=str(builds[0]))
    shown = project.server.ok("prune_runs", mirror=True)
    assert shown["files"] == [str(project.settings.store / "mirror"), str(builds[1].parent)] and builds[1].exists()
    project.server.ok("prune_runs", mirror=True, dry_run=False)
    assert [build.exists() for build in builds] == [True, False, True]
    assert project.server.ok("build_game")["reused"]


def test_a_build_is_stale_once_a_script_or_its_scene_is_saved(project, unity):
    ours = project.server.ok("build_game")["env_path"]
    theirs = project.build()

    def stale(env_path):
        findings = project.server.ok("check_setup", env_path=env_path)["findings"]
        return [finding["evidence"] for finding in findings if finding["code"] == "build_stale"]

    def save(name, text):
        write_asset(project.root / name, text)
        os.utime(project.root / name, (later := os.path.getmtime(project.root / theirs) + 10, later))

    save("Assets/Editor/Tool.cs", "")
    save("Assets/Scenes/Sketch.unity", (project.root / "Assets/Scenes/Menu.unity").read_text())
    assert stale(ours) == stale(theirs) == []
    save(SCENE, (project.root / SCENE).read_text())
    assert (stale(ours), stale(theirs)) == ([], [f"Saved since it was built: {SCENE}."])
    save("Assets/Arena.cs", "// other rewards")
    assert stale(ours) == ["Saved since it was built: Assets/Arena.cs."]
    assert "build_stale" in codes(project.launch("run", env_path=theirs))


def test_of_several_scenes_with_agents_it_asks_once(project, unity):
    other = write_agent_prefab(project.root / "Assets/Hider.prefab", "Hider")
    write_documents(project.root / "Assets/Scenes/Hide, né #2.unity", instance(1, other))
    asked = project.server("build_game")
    assert (asked["code"], len(asked["scenes"]), unity.starts) == ("scene_needed", 2, 0)
    assert project.server("improve_model", max_minutes=60)["code"] == "scene_needed"
    assert training_scene(project.root, None, [], ["Seeker"]) == SCENE
    assert "Did you mean 'Training'" in project.server("build_game", scene="Traning")["error"]
    first = project.server.ok("build_game", scene="hide, né #2")
    assert codes(project.server.ok("build_game", scene="Menu")) == {"agent_misconfigured"}
    assert built(project, first)["scenes"][0] == first["scene"] == project.server.ok("build_game")["scene"]


def test_a_scene_that_spawns_its_agents_is_found(tmp_path):
    prefab = write_project(tmp_path)
    spawner = component(3, 1, "0" * 32, prefab=f"{{fileID: 100, guid: {prefab}, type: 3}}")
    write_documents(tmp_path / SCENE, game_object(1, "Spawner"), spawner)
    assert training_scene(tmp_path, None, []) == SCENE == training_scene(tmp_path, str(tmp_path / SCENE), [])


def test_settings_are_rewritten_alike_with_windows_line_ends(tmp_path):
    write_project(tmp_path)

    def rewritten():
        both = settings.player_settings_for_training(tmp_path) + settings.build_settings_with(tmp_path, [SCENE])
        return both.replace(b"\r", b""), settings.listed_scenes(tmp_path), settings.runs_in_background(tmp_path)

    before = rewritten()
    for path in (tmp_path / "ProjectSettings").iterdir():
        path.write_text(path.read_text(), newline="\r\n")
    assert rewritten() == before and before[1:] == (["Assets/Scenes/Menu.unity"], False)


@pytest.mark.parametrize(
    ("system", "hub", "program"),
    [
        ("Windows", "AppData/Roaming", "Editor/Unity.exe"),
        ("macOS", "Library/Application Support", "Unity.app/Contents/MacOS/Unity"),
        ("Linux", ".config", "Editor/Unity"),
    ],
)
def test_only_the_projects_own_version_of_unity_is_taken(tmp_path, monkeypatch, system, hub, program):
    monkeypatch.setattr(editors, "SYSTEM", system)
    for name in ("HOME", "USERPROFILE", "PROGRAMFILES"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("APPDATA", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    write_project(root := tmp_path / "game")
    write_asset(tmp_path / hub / "UnityHub/secondaryInstallPath.json", json.dumps(str(tmp_path / "D")))
    write_asset(tmp_path / "D/2022.3.11f1" / program, "")
    with pytest.raises(Failure, match=r"2022\.3\.10f1.*These were found: 2022\.3\.11f1"):
        editors.find_editor(root, None)
    write_asset(wanted := tmp_path / "D" / VERSION / program, "")
    assert editors.find_editor(root, None) == wanted
    shutil.move(tmp_path / "D" / VERSION, tmp_path / "by hand")
    location = tmp_path / "by hand" / program.removesuffix("/Contents/MacOS/Unity")
    added = {"data": [{"version": VERSION, "location": [str(location)]}]}
    write_asset(tmp_path / hub / "UnityHub/editors-v2.json", json.dumps(added))
    assert editors.find_editor(root, None) == tmp_path / "by hand" / program


@needs_samples
def test_unitys_own_project_is_built_with_its_packages_from_two_folders_up(project):
    shutil.copytree(SAMPLES / "unity", project.root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    write_asset(project.root / "ProjectSettings/ProjectSettings.asset", "")
    Unity(project)
    assert "com.unity.ml-agents from" in project.server("build_game")["error"]
    for name in ("com.unity.ml-agents", "com.unity.ml-agents.tests"):
        write_asset(project.root.parent / name / "package.json", "{}")
    assert built(project, project.server.ok("build_game"))["scenes"][0].endswith("/3DBall.unity")
