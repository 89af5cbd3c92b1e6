import numpy as np
import pytest

from mlagents_mcp.evaluation.inference import Policy
from mlagents_mcp.game.steps import BehaviorSpec, Decision, Ending, Steps
from mlagents_mcp.unity.signature import read_signature
from support.samples import SAMPLES, needs_samples

pytestmark = needs_samples


def steps_for(signature, agents=(0, 1, 2, 3), forbid=False):
    seen = [
        np.random.default_rng(1).random((1, *shape), np.float32).repeat(len(agents), 0)
        for shape in signature.observations
    ]
    only_last = [np.tile(np.arange(size) < size - 1, (len(agents), 1)) for size in signature.discrete_branches]
    deciding = [Decision(agent, 0, 0, 0) for agent in agents]
    spec = BehaviorSpec((), signature.continuous_actions, signature.discrete_branches)
    return Steps(spec, deciding, [], seen, [], only_last if forbid else None)


@pytest.mark.parametrize("path", sorted(SAMPLES.rglob("*.onnx")), ids=lambda path: path.name)
def test_other_peoples_models_play_and_obey_seeds_and_masks(path):
    signature = read_signature(path)

    def act(seed, deterministic=False, **options):
        return Policy(path, signature, seed, deterministic).act(steps_for(signature, **options))

    continuous, discrete = act(1)
    assert np.shape(continuous) == (4, signature.continuous_actions) and np.all(np.abs(continuous) <= 1)
    assert np.shape(discrete) == (4, len(signature.discrete_branches))
    assert act(1) == (continuous, discrete) and act(1, True) == act(2, True)
    assert not signature.continuous_actions or act(2)[0] != continuous
    assert act(1, forbid=True)[1] == [[size - 1 for size in signature.discrete_branches]] * 4


def test_each_agent_has_its_own_memory_and_starts_an_episode_as_in_unity():
    (path,) = SAMPLES.rglob("Hallway.onnx")
    signature = read_signature(path)
    policy = Policy(path, signature, 1, True)
    policy.act(steps_for(signature, (4, 5, 6)))
    after_one_step = policy._memories[4]
    endings = [Ending(agent, 0, 0, False) for agent in (4, 6)]
    last_seen = steps_for(signature, (4, 6)).observations
    policy.act(steps_for(signature, (7, 6, 5))._replace(ending=endings, final_observations=last_seen))
    memories = policy._memories
    assert np.allclose(memories[6], memories[7]) and not np.allclose(memories[5], memories[6])
    assert np.allclose(memories[4], after_one_step, atol=1e-6)  # it has not asked again yet
