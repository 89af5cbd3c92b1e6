import shutil

import pytest

from mlagents_mcp.models.lookup import choose
from mlagents_mcp.runs.view.run import Run
from support.unity import write_agent_prefab
from support.workspace import codes, refused, snapshot

DESTINATION = "Assets/Brain.onnx"


def lose_models(run):
    original = (run / "Seeker.onnx").read_bytes()
    for path in list(run.rglob("*.onnx")):
        path.unlink()
    return original


@pytest.mark.parametrize(("which", "step"), [(None, 14000), ("final", 14000), ("best", 6000), (2000, 2000)])
def test_weights_without_models_can_be_chosen(game, which, step):
    lose_models(game.run)
    assert choose(Run.named(game.settings, "run"), "Seeker", which).step == step


def test_a_prune_keeps_the_best_weights_although_they_have_no_model(game):
    lose_models(game.run)
    game.ask("prune_runs", run_ids=["run"], dry_run=False)
    assert {path.name for path in game.run.glob("*/Seeker-*.pt")} == {"Seeker-6000.pt", "Seeker-14000.pt"}


def test_the_best_weights_count_everywhere_when_only_their_model_is_missing(game):
    (game.run / "Seeker/Seeker-6000.onnx").unlink()
    game.ask("prune_runs", run_ids=["run"], dry_run=False)
    run = Run.named(game.settings, "run")
    assert choose(run, "Seeker", "best").step == run.checkpoints("Seeker").choose("best", weights=True).step == 6000


def test_an_export_behind_a_wrapper_is_refused(game):
    lose_models(game.run)
    assert refused(game, "deploy_model", run_id="run") == "trainer_opaque"


@pytest.mark.parametrize(
    ("switches", "settings"),
    [
        ((), {}),
        (("--camera", "--discrete"), {"network_settings": {"memory": {"memory_size": 16, "sequence_length": 8}}}),
    ],
)
def test_the_export_equals_the_trainers_own(real, switches, settings):
    real.train("run", env_path=real.build(*switches), config_path=real.config(max_steps=500, **settings))
    run, brain = real.results / "run", real.root / DESTINATION
    original = lose_models(run)
    before = snapshot(real.root)
    dry = real.ask("deploy_model", run_id="run", destination=DESTINATION, dry_run=True)
    assert "trainer's report" in dry["findings"][0]["evidence"] and snapshot(real.root) == before
    shutil.rmtree(run / ".mlagents-mcp")  # now it is a run by hand, and only its build knows of the camera
    assert "export_broken" in codes(real.status("run"))
    real.ask("deploy_model", run_id="run", destination=DESTINATION)
    assert brain.read_bytes() == original and not list(run.rglob("*.onnx"))


def test_normalized_layers_are_enough_and_a_broken_exporter_is_named(real):
    real.train("run", config_path=real.config(max_steps=300, network_settings={"normalize": True}))
    original = lose_models(real.results / "run")
    shutil.rmtree(real.results / "run/.mlagents-mcp")
    (real.root / "broken").mkdir()
    (real.root / "broken/onnx.py").write_text("raise ImportError('gone')")
    failed = real.serve(PYTHONPATH=real.root / "broken")("deploy_model", run_id="run", destination=DESTINATION)
    assert failed["code"] == "export_broken" and not (real.root / "Assets").exists()
    (finding,) = real.ask("deploy_model", run_id="run", destination=DESTINATION)["findings"]
    assert finding["severity"] == "info" and "layers" in finding["evidence"]
    assert (real.root / DESTINATION).read_bytes() == original


def test_a_sac_run_from_the_editor_is_exported_by_its_saved_agent_or_its_layers(real):
    config = real.root / "config" / real.config()
    network = "network_settings: {hidden_units: 16, normalize: false}"
    config.write_text(f"behaviors: {{Seeker: {{trainer_type: sac, max_steps: 300, {network}}}}}")
    real.train("run")
    run, build = real.results / "run", real.build(name="Later")
    original = lose_models(run)
    shutil.rmtree(run / ".mlagents-mcp")
    for path in list(real.root.glob("builds/Game.*")):
        path.unlink()
    write_agent_prefab(real.root / "Assets/Seeker.prefab", "Seeker", vector_size=9)
    misfit = real.ask("deploy_model", run_id="run", destination=DESTINATION)
    assert misfit["code"] == "shape_mismatch" and "export_broken" in codes(misfit)
    write_agent_prefab(real.root / "Assets/Seeker.prefab", "Seeker")
    assert not codes(real.ask("deploy_model", run_id="run", destination=DESTINATION))
    assert (real.root / DESTINATION).read_bytes() == original
    assert real.server.ok("evaluate_model", run_id="run", env_path=build, episodes=2)["episodes"] == 2
