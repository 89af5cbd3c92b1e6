import pytest

from mlagents_mcp.metrics.series import ELO, GROUP_REWARD, REWARD
from support.events import write_events
from support.runs import START
from support.samples import SAMPLES, needs_samples
from support.workspace import codes

SAC = {"trainer_type": "sac", "hyperparameters": {"batch_size": 32, "buffer_size": 5000, "steps_per_update": 40.0}}
CURRICULUM = [
    {"name": "a", "value": 1.0, "completion_criteria": {"measure": "progress", "behavior": "Seeker", "threshold": 0.5}},
    {"name": "b", "value": 2.0},
]


def test_a_resume_that_became_another_trainer_is_pointed_out(project):
    folder = project.results / "run/Seeker"
    write_events(folder, [(1000, {REWARD: 1})], settings="\ttrainer_type:\tsac")
    write_events(folder, [(2000, {REWARD: 0})], settings="\ttrainer_type:\tppo", start=START + 100)
    (finding,) = (one for one in project.status("run")["findings"] if one["code"] == "settings_changed")
    assert "trainer_type was sac and is now ppo" in finding["evidence"]


@needs_samples
@pytest.mark.parametrize(
    ("run_id", "behavior", "key", "alarms", "remarks"),
    [
        ("poca-curriculum-0.30", "SoccerAgentAdvanced", ELO, {"curriculum_unfinished"}, set()),
        ("poca-reused-id-0.30", "SoccerAgent", ELO, {"curriculum_unfinished"}, {"stale_files"}),
        # After its resume with other settings, its reward swings widely and is no better than at the start.
        ("ppo-resumed-win-0.27", "Seeker", REWARD, {"not_learning"}, {"settings_changed"}),
        # Its reward really falls, from 4 to -45, and stays there.
        ("sac-lstm-win-0.27", "Seeker", REWARD, {"reward_collapse"}, set()),
    ],
)
def test_the_sample_runs_raise_no_false_alarm(project, run_id, behavior, key, alarms, remarks):
    project.env["MLAGENTS_RESULTS_DIR"] = str(SAMPLES / "runs")
    diagnosis = project.ask("diagnose_run", run_id=run_id)
    assert (diagnosis["status"], diagnosis["behavior_name"], diagnosis["judged_on"]) == ("stopped", behavior, key)
    assert (codes(diagnosis), codes(diagnosis, "info")) == (alarms, remarks)
    assert sum(diagnosis["time_split"]["shares"].values()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("switches", "settings", "key"),
    [
        pytest.param([], SAC, REWARD, id="sac"),
        pytest.param(["--groups", "--discrete"], {"trainer_type": "poca"}, GROUP_REWARD, id="poca"),
        pytest.param(
            ["--teams", 2, "--constant-reward"],
            {"self_play": {"save_steps": 500, "team_change": 1500}},
            ELO,
            id="self-play",
        ),
        pytest.param(
            ["--constant-reward"],
            {"network_settings": {"memory": {"memory_size": 8, "sequence_length": 8}}},
            REWARD,
            id="constant",
        ),
    ],
)
def test_a_healthy_run_raises_no_alarm_and_can_be_evaluated(real, switches, settings, key):
    top = {"environment_parameters": {"size": {"curriculum": CURRICULUM}}}
    real.config(max_steps=4000, summary_freq=250, top=top, **settings)
    if settings is SAC:
        only_ppo = [f"behaviors.Seeker.hyperparameters.{name}" for name in ("num_epoch", "beta", "epsilon", "lambd")]
        real.server.ok("update_config", config_path="seeker.yaml", updates={}, remove=only_ppo)
    real.launch("run", env_path=real.build(*switches))
    progress = []
    assert real.server("wait_for_completion", progress, run_id="run")["completed"]
    assert not [line for line in progress if "warning" in line or "broken" in line]
    diagnosis = real.server.ok("diagnose_run", run_id="run")
    assert (diagnosis["health"], diagnosis["judged_on"]) == ("ok", key)

    played = real.server.ok("evaluate_model", run_id="run", episodes=20, deterministic=True)
    assert played["episodes"] == 20 and played["lessons"] == {"size": 1}
    assert ("mean_group_reward" in played) == (key == GROUP_REWARD) and ("opponent" in played) == (key == ELO)
