"""Environment parameters, and the curriculum and imitation that create_config writes."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import mlagents_mcp
from mlagents_mcp.configs.curriculum import Curriculum, Rewards, curriculum_lines
from support.samples import SAMPLES, needs_samples
from support.unity import write_agent_prefab, write_asset, write_corridor_demonstration, write_demonstration
from support.workspace import codes, refused

LESSONS = {"path_len": {"from": 3, "to": 30}}
SCRIPT = """
using Unity.MLAgents;
class Level : MonoBehaviour {
    const string Gap = "gap_size";
    void Start() {
        var parameters = Academy.Instance.EnvironmentParameters;
        height = parameters.GetWithDefault("wall_height", 4.5f);
        gap = parameters.GetWithDefault(Gap, gap);
        parameters.RegisterCallback("gravity", value => Physics.gravity = value * Vector3.down);
        // wind = parameters.GetWithDefault("wind", 0);
        MORE
    }
}
"""


def write_game(project, more="", encoding="utf-8"):
    write_agent_prefab(project.root / "Assets/Agent.prefab", "Seeker")
    write_asset(project.root / "Assets/Level.cs", SCRIPT.replace("MORE", more).encode(encoding))


def set_parameter(project, name):
    return project.ask("update_config", config_path=project.config(), updates={"environment_parameters": {name: 1}})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_parameter_that_no_script_reads_is_named_with_the_nearest_that_one_does(project, encoding):
    write_game(project, encoding=encoding)
    read = {row["name"]: row.get("default") for row in project.ask("inspect_agents")["environment_parameters"]}
    assert read == {"wall_height": 4.5, "gap_size": None, "gravity": None}
    assert not codes(set_parameter(project, "gap_size"))
    assert codes(set_parameter(project, "wind")) == {"parameter_unread"}
    assert "wall_height" in set_parameter(project, "wallHeight")["findings"][0]["fix"]


def test_a_name_that_is_built_while_the_game_runs_may_be_any(project):
    write_game(project, 'parameters.GetWithDefault("level" + number, 0);')
    reply = set_parameter(project, "level2")
    assert not codes(reply) and codes(reply, "info") == {"parameter_unread"}


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), st.booleans(), st.integers(1000, 10**8))
def test_lessons_lead_in_order_from_the_easy_value_to_the_real_one(easy, real, is_measured, steps):
    curriculum = Curriculum({"no: #1": (easy, real)}, Rewards(0, -1, 1) if is_measured else None)
    written = yaml.safe_load("\n".join(curriculum_lines(curriculum, "Yes", 16, 50, steps)))
    *lessons, last = written["environment_parameters"]["no: #1"]["curriculum"]
    values = [lesson["value"] for lesson in lessons]
    assert values == sorted(values, reverse=easy > real) and values[0] == pytest.approx(easy, rel=1e-5)
    assert last == {"name": last["name"], "value": real}
    assert {lesson["completion_criteria"]["behavior"] for lesson in lessons} == {"Yes"}


def test_demonstrations_must_fit_the_agent(project):
    write_game(project)
    write_demonstration(project.root / "Assets/Demos/Good.demo")
    write_demonstration(project.root / "Assets/Old.demo", observations=((3,),))
    assert refused(project, "create_config", save_as="made", demonstrations="Assets/Old.demo") == "demo_invalid"
    assert refused(project, "create_config", save_as="made", demonstrations="Assets/None.demo") == "demo_invalid"
    made = project.ask("create_config", save_as="made", demonstrations="Assets\\Demos")
    assert made["config"]["behaviors"]["Seeker"]["behavioral_cloning"]["demo_path"] == "Assets/Demos"


def test_a_measured_curriculum_is_passed_by_the_real_trainer(real):
    asked = {"env_path": real.build("--game", "corridor"), "max_steps": 300_000}
    made = real.server.ok("create_config", save_as="made", curriculum=LESSONS, **asked)
    lessons = made["config"]["environment_parameters"]["path_len"]["curriculum"]
    assert not codes(made) and [lesson["value"] for lesson in lessons] == list(range(3, 31))
    assert 0 < lessons[0]["completion_criteria"]["threshold"] < 1
    real.server.ok("force_training", run_id="run", seed=1, **made["launch"])
    real.reach("run", 10_000)
    real.server.ok("stop_training", run_id="run")
    assert "is in lesson 'Lesson1'" in real.log("run")


def test_the_real_trainer_imitates_the_demonstrations(real):
    write_corridor_demonstration(real.root / "walk.demo")
    asked = {"env_path": real.build("--game", "corridor"), "max_steps": 6000, "demonstrations": "walk.demo"}
    made = real.server.ok("create_config", save_as="made", **asked)
    real.server.ok("force_training", run_id="run", seed=1, **made["launch"])
    real.finish("run")
    metrics = real.ask("get_metrics", run_id="run", metric_keys=["Losses/Pretraining Loss"])["metrics"]
    assert "reward_sparse" not in codes(made) and metrics["Losses/Pretraining Loss"][0]["value"] > 0


ALIGNED = """
import json, sys
sys.path.insert(0, sys.argv[1])
from mlagents.trainers.demo_loader import load_demonstration
from plugin.learning.demonstrations import aligned
def actions(steps):
    taken = (step.action_info for step in steps)
    return [[*own.discrete_actions, *own.continuous_actions, *own.vector_actions_deprecated] for own in taken]
spec, steps, _ = load_demonstration(sys.argv[2])
print(json.dumps([actions(steps), actions(aligned(steps, spec.action_spec.discrete_branches))]))
"""


def before_and_after_aligning(project, path):
    inside = Path(mlagents_mcp.__file__).with_name("inside")
    return json.loads(subprocess.check_output([project.python, "-c", ALIGNED, inside, path]).splitlines()[-1])


def test_a_recording_is_imitated_without_the_recorders_delay(real):
    write_corridor_demonstration(real.root / "walk.demo", episodes=1)
    before, after = before_and_after_aligning(real, real.root / "walk.demo")
    assert after[:28] == before[1:29] and after[28:32] == [[0], [1], [2], [3]]


@needs_samples
def test_unitys_own_demonstration_has_no_delay_and_stays_as_it_is(real):
    before, after = before_and_after_aligning(real, next((SAMPLES / "unity").rglob("Expert3DBall.demo")))
    assert len(before) > 500 and after == before
