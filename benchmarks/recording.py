"""What explain_model's recording adds to the time of playing, in games that cost almost nothing."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from measuring import Row, scratch_project, seconds

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.arena import Arena
from mlagents_mcp.evaluation.matches import Listener, Match, Schedule
from mlagents_mcp.evaluation.planning import look_up, make_plan
from mlagents_mcp.models.lookup import ModelLookup
from mlagents_mcp.models.request import Playing

_EPISODES = 400
_PAIRS = 5


def measure() -> Iterator[Row]:
    for game in ("seeker", "spot"):
        with scratch_project(real_trainer=True) as project, ExitStack() as held:
            lookup = ModelLookup(project.settings, None)
            asked = Playing(env_path=project.build("--game", game))
            plan = make_plan(project.settings, "evaluate", lookup, look_up(lookup, ["random"]), asked)
            arena = Arena(project.settings, plan, Progress(), held)
            scene = arena.scene()
            ratios = []
            for _ in range(_PAIRS):
                listeners = (None, Listener(lambda recorder, spent, is_complete: is_complete))
                matches = ([Match(0, None, _EPISODES, listener)] for listener in listeners)
                plain, recorded = (seconds(partial(arena.play, scene, match, Schedule(1, 1))) for match in matches)
                ratios.append(recorded / plain)
        added = median(ratios) - 1
        yield Row(f"Recording random play in {game}", f"{added:+.0%}", "Under 20%", added < 0.2)
