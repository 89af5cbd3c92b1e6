"""What a worker is asked for: one model's score, a ranking, whether to deploy, levels, or an explanation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, worst_first
from mlagents_mcp.evaluation import history, levels, ranking
from mlagents_mcp.evaluation.arena import Arena, SceneGrew
from mlagents_mcp.evaluation.comparison import compare
from mlagents_mcp.evaluation.deploying_levels import check_levels, prepare_level
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.explaining.explanation import explain
from mlagents_mcp.evaluation.explaining.playing import record
from mlagents_mcp.evaluation.fitting import first_twins
from mlagents_mcp.evaluation.judging import Judge, is_decided_in_matches, winning_margin
from mlagents_mcp.evaluation.lineups import Scene, lineups_for
from mlagents_mcp.evaluation.matches import Match, Schedule
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.evaluation.records import Comparison, Level, Plan, Result, Standing
from mlagents_mcp.evaluation.scores import evaluation_of, means_of_stats
from mlagents_mcp.game.steps import behavior_of
from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.metrics.goal import Goal, means_success
from mlagents_mcp.metrics.series import ELO
from mlagents_mcp.models import deploy
from mlagents_mcp.models.lookup import source_run
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.records import Evaluation

_MOST_IN_TOURNAMENT = 16
_TRIAL_MATCHES = 40


def carry_out(project: Project, plan: Plan, arena: Arena, picture: Path) -> Result:
    """Begins again whenever a behavior or a team turns up late, since that changes who plays."""
    while True:
        with suppress(SceneGrew):
            return _Tasks(project, plan, arena, picture).carry_out()


class _Tasks:
    """Turns a plan into matches, and those into a result."""

    def __init__(self, project: Project, plan: Plan, arena: Arena, picture: Path) -> None:
        self._picture = picture
        self._project = project
        self._plan = plan
        self._arena = arena
        self._episodes = plan.conditions.episodes
        self._seed = plan.conditions.seed
        self._scene = arena.scene()
        self._behavior = self._scene.mains[0].behavior
        self._result = Result(behavior_name=self._behavior)

    def carry_out(self) -> Result:
        result = self._result
        tasks = {"evaluate": self._evaluate, "rank": self._rank, "deploy": self._deploy, "explain": self._explain}
        tasks |= {"levels": self._levels}
        tasks[self._plan.kind]()
        if absent := sorted(Scene.expected(self._plan) - set(map(behavior_of, self._scene.brains))):
            result.notes.append(f"No agent of {', '.join(absent)} appeared in the game.")
        result.findings = worst_first([*result.findings, *self._plan.findings, *self._arena.findings.values()])
        result.notes = list(dict.fromkeys(result.notes))
        return result

    def _play(self, matches: Sequence[Match], schedule: Schedule) -> list[list[Episode]]:
        for match in matches:
            lineups = lineups_for(self._scene, match.entrant, match.opponent)
            if idle := sorted({behavior_of(brain) for lineup in lineups for brain in lineup.idle}):
                self._result.notes.append(f"{', '.join(idle)} had no model, and stood still.")
            if match.opponent is not None and len(lineups) == 1:
                self._result.notes.append("Each model has only one side's behavior, so sides were not swapped.")
        return self._arena.play(self._scene, matches, schedule)

    def _judge(self, first: int, second: int) -> Judge:
        """A statistic does not say which side sent it, so for that goal each model plays with itself."""
        goal = self._plan.conditions.goal
        can_meet = self._scene.method == "tournament" and first != second
        if can_meet and goal and means_success(goal.metric) and goal.sign > 0:
            trial = Match(first, second, min(self._episodes, _TRIAL_MATCHES))
            if winning_margin(self._play([trial], Schedule(self._seed, launches=2))[0]):
                self._result.notes.append(f"{goal.metric} does not say which side sent it, so wins were counted.")
                goal = Goal(metric=ELO)
        if goal and goal.metric == ELO and not can_meet:
            goal = None
        return Judge(self._behavior, goal, can_meet and is_decided_in_matches(goal))

    def _keep(self, pair: ranking.Pair, episodes: Sequence[Episode], measure: Measure | None, seed: int) -> Evaluation:
        entrant, opponent = pair
        lineup = lineups_for(self._scene, entrant, opponent)[0]
        rival = None if opponent is None else self._scene.mains[opponent]
        found = evaluation_of(episodes, lineup, rival, measure, self._plan.conditions, seed)
        source = lineup.model.source
        if not source.path:
            return found
        try:
            history.remember(self._project, found)
            if source.run_id and (run := source_run(self._project, source.run_id)) and run.uid == source.run_uid:
                run.store.add_evaluation(found)
        except (OSError, Failure):
            self._result.notes.append("The run's folder cannot be written, so this result is not remembered.")
        return found

    def _evaluate(self) -> None:
        result = self._result
        opponent = 1 if len(self._plan.entrants) > 1 else None
        (episodes,) = self._play([Match(0, opponent, self._episodes)], Schedule(self._seed))
        goal = self._plan.conditions.goal
        in_matches = opponent is not None
        is_usable = is_decided_in_matches(goal) if in_matches else goal is None or goal.metric != ELO
        judge = Judge(self._behavior, goal if is_usable else None, in_matches)
        try:
            measure: Measure | None = judge.measure(episodes)
        except Failure as failure:  # the rest of what was measured still holds
            result.findings.append(replace(failure.as_finding(), severity="warning"))
            measure = None if in_matches else replace(judge, goal=None).measure(episodes)
        result.evaluation = self._keep((0, opponent), episodes, measure, self._seed)
        result.counted = measure.counted if measure else None
        if result.evaluation.against_itself:
            result.notes.append("Against itself, a model scores near a draw however strong it is. Give it an opponent.")

    def _explain(self) -> None:
        from mlagents_mcp.evaluation.explaining.picture import draw  # matplotlib takes half a second

        result = self._result
        recorded = record(self._plan, self._arena, self._scene)
        subject = recorded.subject
        result.explanation, result.findings = explain(recorded, self._plan.conditions.goal)
        write_atomically(self._picture, draw(recorded, result.explanation), durable=False)
        if idle := sorted(set(map(behavior_of, subject.lineup.idle))):
            result.notes.append(f"{', '.join(idle)} had no model, and stood still.")
        if 0 < len(subject.episodes) < self._episodes:
            result.notes.append(
                f"Only {len(subject.episodes)} of {self._episodes} episodes ended. Raise timeout for more."
            )
        if subject.episodes and subject.favours_short_episodes:
            result.notes.append("Some agents had not ended any, so these figures leave out the long episodes.")

    def _rank(self) -> None:
        scene = self._scene
        result = self._result
        if len(behaviors := sorted({main.behavior for main in scene.mains})) > 1:
            message = f"The models are of different behaviors: {', '.join(behaviors)}."
            raise Failure("behavior_mismatch", message, "Say which one to rank in behavior_name.")
        # The best and the final checkpoint are often one model, which need not play twice.
        sides = scene.own if scene.method == "tournament" else [{main.behavior: main} for main in scene.mains]
        twin_of = first_twins(sides)
        distinct = sorted(set(twin_of))
        judge = self._judge(distinct[0], distinct[-1])
        if judge.in_matches and len(distinct) > _MOST_IN_TOURNAMENT:
            message = f"A tournament takes at most {_MOST_IN_TOURNAMENT} models, and these are {len(distinct)}."
            raise Failure("limit_exceeded", message, "Name fewer, such as every second checkpoint.")
        found = ranking.rank(judge, distinct, self._episodes, self._seed, self._play)
        measure = found.measure
        for pair, episodes in found.scored.items():
            self._keep(pair, episodes, measure, self._seed)
        everything = list(chain(*found.alone.values()))
        result.method = "tournament" if judge.in_matches else "reward"
        result.metric = measure.name
        result.counted = measure.counted
        result.lower_is_better = measure.sign < 0
        result.ranking = [
            Standing(
                entrant=entrant,
                score=place.score.mean if place.score else None,
                interval=measure.interval(place.score) if place.score else None,
                episodes=place.episodes,
                custom_stats=means_of_stats(found.episodes_alone(twin), everything, measure.name),
                falls_short_on=found.falls_short_on.get(twin),
            )
            for place in found.places
            for entrant, twin in enumerate(twin_of)
            if twin == place.entrant
        ]
        result.clear_winner = len(distinct) > 1 and not found.in_doubt
        result.pairs = ranking.pair_results(found)
        if circle := ranking.circle_in(result.pairs):
            first, second, third = (scene.mains[entrant].source.label for entrant in circle)
            result.notes.append(
                f"The results go in a circle: {first} beats {second}, which beats {third}, which beats the first. "
                "Training with league makes a model hold up against all of them."
            )
        result.notes.insert(0, self._verdict(found, len(distinct) < len(twin_of)))
        if key := found.falls_short_on.get(found.places[0].entrant):
            result.clear_winner = False
            result.findings.append(self._diverges(key))

    def _diverges(self, key: str) -> Finding:
        means = [
            (standing.custom_stats[key].mean, self._scene.mains[standing.entrant].source.label)
            for standing in self._result.ranking
            if key in standing.custom_stats
        ]
        return Finding(
            "goal_diverges",
            "warning",
            f"The model with the most reward is clearly worse on {key} than another.",
            "{} is {:.3g} for {}, and {:.3g} for {}.".format(key, *means[0], *max(means)),
            f"Rank them with goal={key!r}, and look for a reward that can be collected without succeeding.",
        )

    def _verdict(self, found: ranking.Ranking, has_twins: bool) -> str:
        first, *rest = found.places
        labels = [main.source.label for main in self._scene.mains]
        if not rest:
            return "There is only one distinct model, so nothing was compared."
        twins = " Models with the same weights were played once, and share a score." * has_twins
        if not found.in_doubt:
            return f"{labels[first.entrant]} is shown to beat each of the others on {found.measure.name}.{twins}"
        rivals = ", ".join(labels[other] for other in found.in_doubt[:5]) + " and others" * (len(found.in_doubt) > 5)
        is_upset = first.score and rest[0].score and found.measure.sign * (rest[0].score.mean - first.score.mean) > 0
        upset = " It led the selection, but not on fresh episodes." if is_upset else ""
        doubt = f"There is no clear winner: {labels[first.entrant]} was not shown to beat {rivals}."
        return f"{doubt}{upset} More episodes may settle it.{twins}"

    def _levels(self) -> None:
        plan = self._plan
        result = self._result
        *mains, _ = self._scene.mains
        if len(behaviors := sorted({main.behavior for main in mains})) > 1:
            message = f"The models are of different behaviors: {', '.join(behaviors)}."
            raise Failure("behavior_mismatch", message, "Say which one in behavior_name.")
        distinct = sorted(set(first_twins([{main.behavior: main} for main in mains])))
        if len(distinct) < 2:
            message = "Levels need several models, and these are all the same."
            raise Failure("invalid_argument", message, "Give {run_id, checkpoint: all}, or several runs.")
        judge = self._judge(distinct[0], distinct[-1])
        found = levels.find(judge, distinct, len(mains), plan.levels, self._episodes, self._seed, self._play)
        prepared = {
            name: prepare_level(self._project, plan, name, entrant, self._behavior)
            for name, (entrant, _) in found.levels.items()
        }
        archived = {} if plan.dry_run else deploy.install_levels(self._project, prepared, plan.levels)
        result.deployed = not plan.dry_run
        result.method = "tournament" if judge.in_matches else "reward"
        result.metric = found.measure.name
        result.levels = [
            Level(
                name=name,
                entrant=entrant,
                reached=strength.mean,
                interval=found.measure.interval(strength) if judge.in_matches else strength.interval,
                destination=prepared[name].deployment.destination,
                archived=archived.get(name),
            )
            for name, (entrant, strength) in found.levels.items()
        ]
        scale = "win rate against" if judge.in_matches else "share of the way from random play to"
        company = "".join(
            f" {behavior} was played by {filler.source.label}."
            for behavior, filler in self._scene.fillers.items()
            if behavior != self._behavior and not judge.in_matches
        )
        result.counted = f"A level is its {scale} {mains[found.best].source.label}.{company} {found.measure.counted}"
        result.findings += [*check_levels(plan.levels, result.levels, judge.in_matches)]
        result.findings += [finding for level in prepared.values() for finding in level.findings]

    def _compare(self) -> Comparison:
        judge = self._judge(0, 1)
        verdict = compare(judge, self._episodes, self._seed, self._play)
        measure = verdict.measure
        pairs: list[ranking.Pair] = [(0, 1)] if judge.in_matches else [(0, None), (1, None)]
        candidate, *current = (
            self._keep(pair, episodes, measure, verdict.schedule.seed)
            for pair, episodes in zip(pairs, verdict.played, strict=True)
        )
        everything = list(chain(*verdict.alone))
        new_stats, old_stats = (means_of_stats(own, everything, measure.name) for own in verdict.alone or ((), ()))
        self._result.findings += [*filter(None, [verdict.refusal]), *verdict.findings]
        scores = [found.score[0] for found in (candidate, *current) if found.score]
        return Comparison(
            method="tournament" if judge.in_matches else "reward",
            better=verdict.is_better,
            worse=verdict.is_worse,
            candidate=candidate,
            counted=measure.counted,
            current=current[0] if current else None,
            scores=(scores[0], scores[1]) if len(scores) == 2 else None,
            difference=verdict.gain.times(measure.sign).interval if current and verdict.gain else None,
            custom_stats=new_stats,
            current_custom_stats=old_stats,
            refusal=verdict.refusal,
        )

    def _deploy(self) -> None:
        plan = self._plan
        assert plan.deployment
        self._result.comparison = self._compare()
        if self._result.comparison.better and not plan.dry_run:
            data = Path(plan.entrants[0].main.path).read_bytes()
            self._result.archived = deploy.install(self._project, plan.deployment, data, replacing=plan.replacing)
            self._result.deployed = True
