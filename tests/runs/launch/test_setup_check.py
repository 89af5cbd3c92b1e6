import os

from support.unity import write_demonstration, write_manifest
from support.workspace import codes


def test_a_sound_setup_passes_and_the_probe_reports_the_real_game(real):
    build = real.build("--discrete", "--observations", 6)
    reply = real.server.ok("check_setup", config_path=real.config(), env_path=build, probe=True)
    assert reply["ok"] and not codes(reply) - {"resources_low"}
    assert (reply["versions"]["mlagents"], reply["versions"]["build_communication_api"]) == ("1.1.0", "1.5.0")
    (behavior,) = reply["behaviors"]
    assert (behavior["name"], behavior["observations"], behavior["discrete_branches"]) == ("Seeker", [[6]], [3, 3])
    assert not real.processes() and not real.results.exists()


def test_the_probe_finds_what_only_the_build_knows(real):
    write_demonstration(real.root / "old.demo", ((9,),), 2, ())
    config = real.config(behavioral_cloning={"demo_path": "old.demo"})
    build = real.build("--behavior", "Seeker", "--behavior", "Hider", "--camera")
    reply = real.server.ok(
        "check_setup", config_path=config, env_path=build, probe=True, no_graphics=True, torch_device="cuda:7"
    )
    assert codes(reply, "error") == {"behavior_mismatch", "demo_invalid", "device_unavailable"}
    assert "blind_cameras" in codes(reply, "warning") and not reply["ok"]


def test_an_old_unity_package_is_held_against_the_trainer(real):
    (real.root / "Assets").mkdir()
    write_manifest(real.root, "0.15.1")
    reply = real.server.ok("check_setup", env_path=real.build())
    assert "version_mismatch" in codes(reply) and reply["versions"]["unity_package"] == "0.15.1"


def test_the_examination_is_kept_until_the_environment_changes(real):
    extra = real.root / "extra"
    extra.mkdir()
    server, build = real.serve(PYTHONPATH=extra), real.build()

    def examined():
        progress = []
        server("check_setup", progress, env_path=build)
        return bool(progress)

    assert [examined(), examined()] == [True, False]
    (extra / "new_package.py").touch()
    os.utime(extra, (1, 1))
    assert examined()
