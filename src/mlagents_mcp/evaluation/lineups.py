"""Who plays for which team, and whose episodes count."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.checks.game import Spaces
from mlagents_mcp.evaluation.fitting import Fitter, Playable
from mlagents_mcp.evaluation.records import Method, Plan
from mlagents_mcp.game.steps import behavior_of, team_of


@dataclass(frozen=True)
class Scene:
    """The game's behaviors and teams, with the models that can play them. A brain is one behavior in one team."""

    brains: list[str]
    mains: list[Playable]  # one for each entrant
    own: list[dict[str, Playable]]  # for each entrant, all that play for it against an opponent
    fillers: dict[str, Playable]  # the same for every entrant, so that none has easier company
    swaps_roles: bool  # whether entrants may meet although the teams have different behaviors

    @staticmethod
    def expected(plan: Plan) -> set[str]:
        """The behaviors that the entrants were trained for."""
        models = (
            model for entrant in plan.entrants for model in entrant.files if model.run_id or model is entrant.main
        )
        return {model.behavior for model in models if model.behavior}

    @classmethod
    def is_complete(cls, plan: Plan, brains: Collection[str]) -> bool:
        two_sides = plan.self_play or (plan.kind in ("evaluate", "explain") and len(plan.entrants) > 1)
        has_all = cls.expected(plan) <= set(map(behavior_of, brains))
        return has_all and len(set(map(team_of, brains))) > bool(two_sides)

    @classmethod
    def of(cls, plan: Plan, brains: Mapping[str, Spaces], fitter: Fitter) -> "Scene":
        game = {behavior_of(brain): spaces for brain, spaces in brains.items()}
        mains: list[Playable] = []
        try:
            mains.extend(fitter.fit(one.main, game) for one in plan.entrants)
        except Failure as failure:
            if mains and plan.kind == "deploy":
                failure.fix = "The new model fits, and the one in the game cannot play. Deploy without only_if_better."
            raise
        own = [
            {
                other.behavior: fitter.fit(other, game)
                for other in one.others
                if one.whole_run and other.behavior in game and other.behavior
            }
            | {main.behavior: main}
            for one, main in zip(plan.entrants, mains, strict=True)
        ]
        fillers: dict[str, Playable] = {}
        # Levels are for one side, and differ most against the other side's last model.
        is_one_sided = plan.kind == "levels"
        others = [other for entrant in plan.entrants[:: -1 if is_one_sided else 1] for other in entrant.others]
        # A deployed model will meet the game's other models, and not those that it was trained with.
        for model in [*plan.extras, *others] if plan.kind == "deploy" else [*others, *plan.extras]:
            if model.behavior in game and model.behavior not in fillers:
                with suppress(Failure):  # the reply then says that this behavior stood still
                    fillers[model.behavior] = fitter.fit(model, game)
        in_order = sorted(brains, key=lambda brain: (team_of(brain), brain))
        return cls(in_order, mains, own, fillers, plan.self_play is not False and not is_one_sided)

    @property
    def teams(self) -> list[int]:
        return sorted(set(map(team_of, self.brains)))

    @property
    def method(self) -> Method:
        """Reward cannot compare models that play each other. Team ids alone do not show that they do."""
        mirrored = sum(behavior_of(brain) == self.mains[0].behavior for brain in self.brains) > 1
        return "tournament" if len(self.teams) > 1 and (mirrored or self.swaps_roles) else "reward"


@dataclass(frozen=True)
class Lineup:
    """The model of each brain in one part of a match. A brain without one stands still."""

    model: Playable
    models: dict[str, Playable]
    counted: list[str]
    rivals: list[str]
    idle: list[str]

    @property
    def brain(self) -> str:
        """The one that the model plays."""
        return next(brain for brain in self.counted if behavior_of(brain) == self.model.behavior)


def _lineup(
    scene: Scene, model: Playable, chosen: Mapping[str, Playable | None], counted: list[str], rivals: list[str]
) -> Lineup:
    models = {
        brain: found for brain in scene.brains if (found := chosen.get(brain) or scene.fillers.get(behavior_of(brain)))
    }
    return Lineup(model, models, counted, rivals, [brain for brain in scene.brains if brain not in models])


def lineups_for(scene: Scene, entrant: int, opponent: int | None) -> list[Lineup]:
    """Returns one lineup for a model alone, and one for each side that it can take against an opponent."""
    main = scene.mains[entrant]
    if opponent is None:
        brains = [brain for brain in scene.brains if behavior_of(brain) == main.behavior]
        return [_lineup(scene, main, dict.fromkeys(brains, main), brains[:1], [])]
    if len(scene.teams) < 2:
        fix = (
            "Give the two sides different Team Ids in Behavior Parameters. Or use rank_models, which compares rewards."
        )
        raise Failure("behavior_mismatch", "The game has only one team, so there is no side for an opponent.", fix)
    home = next(team_of(brain) for brain in scene.brains if behavior_of(brain) == main.behavior)
    away = next(team for team in scene.teams if team != home)
    found = []
    for ours, theirs in ((home, away), (away, home)):
        side_of = {brain: entrant if team_of(brain) == ours else opponent for brain in scene.brains}
        chosen = {brain: scene.own[side].get(behavior_of(brain)) for brain, side in side_of.items()}
        counted, rivals = ([brain for brain in scene.brains if team_of(brain) == team] for team in (ours, theirs))
        if any(chosen.values()):
            found.append(_lineup(scene, main, chosen, counted, rivals))
    for lineup in found:
        if missing := [brain for brain in (*lineup.counted, *lineup.rivals) if brain in lineup.idle]:
            fix = "Give runs that trained both sides, or give that behavior's agent a model in Unity."
            raise Failure("model_missing", f"No model is there to play {behavior_of(missing[0])}.", fix)
    return found
