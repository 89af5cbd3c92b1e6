"""Results of evaluations, kept with their run."""

import uuid
from contextlib import suppress

from mlagents_mcp.errors import Failure
from mlagents_mcp.records import Record, load
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.results import names_in


class Evaluation(Record):
    behavior_name: str
    step: int
    weights_sha256: str
    evaluated_at: float
    env_path: str
    seed: int
    deterministic: bool
    episodes: int
    mean_reward: float
    std_reward: float
    interval: tuple[float, float] | None
    mean_episode_length: float
    mean_group_reward: float | None = None
    group_interval: tuple[float, float] | None = None
    lessons: dict[str, int] = {}
    opponent: str | None = None


def remembered(run: Run) -> list[Evaluation]:
    found = []
    for name in names_in(run.files.evaluations):
        with suppress(Failure):
            if name.endswith(".json") and (evaluation := load(Evaluation, run.files.evaluations / name)):
                found.append(evaluation)
    return sorted(found, key=lambda evaluation: evaluation.evaluated_at)


def remember(run: Run, evaluation: Evaluation) -> bool:
    with suppress(OSError):
        evaluation.save(run.files.evaluations / f"{uuid.uuid4().hex[:12]}.json")
        return True
    return False
