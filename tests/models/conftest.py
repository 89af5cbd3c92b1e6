import pytest

from support.runs import PEAKED, write_run
from support.unity import write_agent_prefab, write_model


@pytest.fixture
def game(project):
    """One agent with a brain, and a run whose best checkpoint is at step 6,000."""
    project.brain = project.root / "Assets/Models/Brain.onnx"
    project.guid = write_model(project.brain)
    write_agent_prefab(project.root / "Assets/Seeker.prefab", "Seeker", model_guid=project.guid)
    project.run = write_run(project.results / "run", PEAKED, checkpoints=[2000, 6000, 11000, 14000])
    return project
