"""The three things that a worker is asked for: one model's score, a ranking, and whether to deploy."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.evaluation import history, ranking
from mlagents_mcp.evaluation.arena import Arena, Match, Played
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.records import Comparison, Plan, Result, Standing
from mlagents_mcp.evaluation.scores import evaluation_of, has_group_reward, mean_score, win_rate
from mlagents_mcp.metrics.estimates import difference
from mlagents_mcp.models import deploy
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch.warm_start import source_run
from mlagents_mcp.runs.store.records import Evaluation

_MOST_IN_TOURNAMENT = 16


class Tasks:
    """Turns a plan into matches, and those into a result."""

    def __init__(self, project: Project, plan: Plan, arena: Arena) -> None:
        self._project, self._plan, self._arena = project, plan, arena
        self._episodes, self._seed = plan.conditions.episodes, plan.conditions.seed
        self._scene = arena.scene()
        self._result = Result(behavior_name=self._scene.mains[0].behavior)

    def carry_out(self) -> Result:
        {"evaluate": self._evaluate, "rank": self._rank, "deploy": self._deploy}[self._plan.kind]()
        self._result.findings = [*self._plan.findings, *self._arena.findings.values()]
        self._result.notes = list(dict.fromkeys(self._result.notes))
        return self._result

    def _play(self, matches: Sequence[Match]) -> list[Played]:
        played = self._arena.play(matches)
        if any(lineup.idle for one in played for lineup in one.lineups):
            self._result.notes.append("Some of the game's behaviors had no model, and stood still.")
        if any(
            match.opponent is not None and len(one.lineups) == 1 for match, one in zip(matches, played, strict=True)
        ):
            self._result.notes.append("Each model has only one side's behavior, so sides were not swapped.")
        if self._arena.sides_end_apart:
            self._result.notes.append(
                "The two sides' episodes do not end together, so each was judged by the sign of its own last reward, "
                "and half of the games are from each side."
            )
        return played

    def _keep(self, match: Match, played: Played) -> Evaluation:
        rival = None if match.opponent is None else self._scene.mains[match.opponent]
        found = evaluation_of(played, self._plan.conditions, match.seed, rival and (rival.source.label, rival.sha256))
        source = self._scene.mains[match.entrant].source
        try:
            history.remember(self._project, found)
            if source.run_id and (run := source_run(self._project, source.run_id)) and run.uid == source.run_uid:
                run.store.add_evaluation(found)
        except (OSError, Failure):
            self._result.notes.append("The run's folder cannot be written, so this result is not remembered.")
        return found

    def _evaluate(self) -> None:
        match = Match(0, 1 if len(self._plan.entrants) > 1 else None, self._episodes, self._seed)
        self._result.evaluation = self._keep(match, *self._play([match]))
        if self._result.evaluation.against_itself:
            self._result.notes.append(
                "Against itself, a model scores near a draw however strong it is. Give it an opponent."
            )

    def _rank(self) -> None:
        scene, result = self._scene, self._result
        if len(behaviors := sorted({one.behavior for one in scene.mains})) > 1:
            message = f"The models are of different behaviors: {', '.join(behaviors)}."
            raise Failure("behavior_mismatch", message, "Say which one to rank in behavior_name.")
        # The best and the final checkpoint are often one model, which need not play twice.
        tournament = scene.method == "tournament"
        hashes = [
            sorted(one.sha256 for one in (own.values() if tournament else [main]))
            for own, main in zip(scene.own, scene.mains, strict=True)
        ]
        distinct = [number for number, own in enumerate(hashes) if hashes.index(own) == number]
        tournament &= len(distinct) > 1
        if tournament and len(distinct) > _MOST_IN_TOURNAMENT:
            message = f"A tournament takes at most {_MOST_IN_TOURNAMENT} models, and these are {len(distinct)}."
            raise Failure("limit_exceeded", message, "Name fewer, such as every second checkpoint.")
        latest: dict[tuple[int, int | None], tuple[Match, Played]] = {}

        def play(matches: Sequence[Match]) -> list[list[Episode]]:
            played = self._play(matches)
            latest.update(
                {(match.entrant, match.opponent): (match, one) for match, one in zip(matches, played, strict=True)}
            )
            return [one.episodes for one in played]

        found = ranking.rank(distinct, tournament, self._episodes, self._seed, play)
        for match, played in latest.values():
            self._keep(match, played)
        by_group = any(has_group_reward(played.episodes) for _, played in latest.values())
        result.method = "tournament" if tournament else "reward"
        result.metric = "win rate" if tournament else "group reward" if by_group else "reward"
        result.ranking = [
            Standing(entrant=number, score=place.score.mean, interval=place.score.interval, episodes=place.episodes)
            for place in found.places
            for number, own in enumerate(hashes)
            if own == hashes[place.entrant]
        ]
        result.clear_winner = len(distinct) > 1 and not found.in_doubt
        result.notes.insert(0, self._verdict(found, len(distinct) < len(hashes)))

    def _verdict(self, found: ranking.Ranking, has_twins: bool) -> str:
        first, *rest = found.places
        labels = [one.source.label for one in self._scene.mains]
        if not rest:
            return "There is only one distinct model, so nothing was compared."
        twins = " Models with the same content were played once, and share a score." * has_twins
        if not found.in_doubt:
            return f"{labels[first.entrant]} is shown to beat each of the others.{twins}"
        rivals = ", ".join(labels[one] for one in found.in_doubt[:5]) + " and others" * (len(found.in_doubt) > 5)
        upset = " It led the selection, but not on fresh episodes." * (rest[0].score.mean > first.score.mean)
        doubt = f"There is no clear winner: {labels[first.entrant]} was not shown to beat {rivals}."
        return f"{doubt}{upset} More episodes may settle it.{twins}"

    def _compare(self) -> Comparison:
        if self._scene.method == "tournament":
            match = Match(0, 1, self._episodes, self._seed)
            (played,) = self._play([match])
            # From one side only, a win rate shows which side is stronger, and not which model.
            rate, fair = win_rate(played.episodes), len(played.lineups) > 1
            better, worse = fair and rate.is_above(0.5), fair and replace(rate, mean=1 - rate.mean).is_above(0.5)
            return Comparison(method="tournament", better=better, worse=worse, candidate=self._keep(match, played))
        matches = [Match(number, None, self._episodes, self._seed) for number in (0, 1)]
        both = self._play(matches)
        by_group = any(has_group_reward(one.episodes) for one in both)
        new, old = (mean_score(one.episodes, by_group) for one in both)
        candidate, _ = map(self._keep, matches, both)
        return Comparison(
            method="reward",
            better=new.beats(old),
            worse=old.beats(new),
            candidate=candidate,
            scores=(new.mean, old.mean),
            difference=difference(new, old).interval,
        )

    def _deploy(self) -> None:
        made, (new, old) = self._plan.deployment, self._plan.entrants
        assert made
        self._result.comparison = self._compare()
        if self._result.comparison.better and not self._plan.dry_run:
            data = Path(new.main.path).read_bytes()
            self._result.archived = deploy.install(self._project, made, data, replacing=old.main.sha256)
            self._result.deployed = True
