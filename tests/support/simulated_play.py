"""The real arena, in a game of one-step episodes whose true scores are known. A model is its skill."""

import random
from contextlib import ExitStack, nullcontext
from functools import partial
from types import SimpleNamespace

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation import arena
from mlagents_mcp.evaluation.fitting import Playable
from mlagents_mcp.evaluation.lineups import Scene
from mlagents_mcp.evaluation.records import Conditions, Plan
from mlagents_mcp.game.steps import BehaviorSpec, Decision, Ending, Frame, Steps
from mlagents_mcp.models.lookup import ModelFile
from mlagents_mcp.trainer.arguments import GameSettings

SPEC = BehaviorSpec((), 1, ())


class Game:
    """`round_of(rng, launch, skills)` gets each team's skill, and returns each team's rewards and the statistics."""

    starts_afresh = True

    def __init__(self, round_of, agents, teams, rng):
        self.round_of = round_of
        self.rng = rng
        self.specs = {f"A?team={team}": SPEC for team in range(teams)}
        self.deciding = {
            brain: [Decision(team * agents + agent, 0.0, 0.0, 0) for agent in range(agents)]
            for team, brain in enumerate(self.specs)
        }

    def start(self, seed, progress):
        self.launch = {}  # for whatever lasts as long as the launch
        return Frame({brain: Steps(SPEC, rows, ()) for brain, rows in self.deciding.items()}, {})

    def step(self, actions):
        rewards, stats = self.round_of(self.rng, self.launch, [actions[brain][0][0] for brain in self.specs])
        steps = {
            brain: Steps(SPEC, rows, [Ending(row.agent, next(own), 0.0, False) for row in rows])
            for (brain, rows), own in zip(self.deciding.items(), rewards, strict=True)
        }
        return Frame(steps, stats)

    def findings(self):
        return []


def simulate(monkeypatch):
    """Returns a function that makes the `play` of a simulated game."""
    games = []
    monkeypatch.setattr(arena, "trainer_with_python", lambda *_: None)
    monkeypatch.setattr(arena, "open_player", lambda *_: nullcontext(games.pop()))
    monkeypatch.setattr(arena, "Policy", lambda skill, *_: SimpleNamespace(act=lambda steps: ([skill], [])))
    monkeypatch.setattr(arena, "_MOST_PLAYERS", 1)

    def make_play(round_of, skills, seed, *, agents=1, teams=1, env_path="build"):
        games[:] = [game := Game(round_of, agents, teams, random.Random(seed))]
        source = ModelFile(path="", sha256="", label="model")
        mains = [Playable(source, "A", skill, "", None) for skill in skills]
        scene = Scene(list(game.specs), mains, [{"A": main} for main in mains], {}, None)
        conditions = Conditions(game=GameSettings(env_path), episodes=1, seed=0)
        plan = Plan(kind="rank", entrants=[], conditions=conditions, timeout=600)
        return partial(arena.Arena(None, plan, Progress(), ExitStack()).play, scene)

    return make_play
