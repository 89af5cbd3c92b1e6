"""The last stage of a campaign: ranking what it has trained, and deploying the winner if it beats the game's model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from mlagents_mcp.base.codes import status_of
from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.budget import FEWEST_EPISODES
from mlagents_mcp.campaigns.leaderboard import leaderboard
from mlagents_mcp.campaigns.planning import last_jobs
from mlagents_mcp.campaigns.records import CampaignRecord, ShipOutcome, Winner
from mlagents_mcp.campaigns.request import Ship, StartCampaign
from mlagents_mcp.campaigns.status import why_it_failed
from mlagents_mcp.evaluation import calls
from mlagents_mcp.evaluation.builds import newest_build, training_of, training_of_model
from mlagents_mcp.host.files import sha256
from mlagents_mcp.models import deploy
from mlagents_mcp.models.choice import choose
from mlagents_mcp.models.request import Deploy, Rank, RunModel
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.diagnosis.verdict import verdict_of
from mlagents_mcp.runs.view.run import Run

_WAIT_SECONDS = 3.0  # and then the driver looks whether it is asked to stop
_MOST_RESTARTS = 3
_PLAY_SECONDS = 4 * 3600  # nobody is there to raise it, and episodes that never end are noticed anyway


def last_runs(request: StartCampaign, record: CampaignRecord) -> list[str]:
    """The runs whose models are shipped."""
    if request.sweep and not request.jobs:
        return [one.best_run for one in leaderboard(request.sweep, record)[:1]]
    return [job.run_id for job in last_jobs(request.jobs or [])]


class Shipping:
    """Ships in short steps. Its evaluations can be joined, so a new driver goes on where a dead one stopped."""

    def __init__(self, project: Project, request: StartCampaign, ship: Ship, record: CampaignRecord) -> None:
        self._project, self._request, self._ship, self._record = project, request, ship, record
        self._playing: calls.Answer | None = None
        self._restarts = 0

    def advance(self) -> None:
        """Does the next step. When all are done, the record has its outcome."""
        try:
            self._record.outcome = self._deploy(self._record.winner) if self._record.winner else self._rank()
        except (Failure, OSError) as problem:
            failure = as_failure(problem, "Shipping")
            self._restarts += 1
            if failure.code == "no_winner":
                self._record.outcome = self._outcome(False, f"{failure.message} {failure.fix}")
            elif failure.code != "evaluation_stopped" or self._restarts > _MOST_RESTARTS:
                reason = f"{failure.message} {failure.fix} Then start_campaign with this name tries again."
                self._record.outcome = self._outcome(False, reason).model_copy(update={"failed": True})

    def stop(self) -> None:
        if self._playing:
            self._playing.job.cancel()

    def _outcome(self, deployed: bool, reason: str, findings: Sequence[Finding] = ()) -> ShipOutcome:
        winner = self._record.winner
        # Nobody is at work in the Editor while a campaign ships, so it starves no run.
        warned = (finding for finding in findings if finding.severity == "warning" and finding.code != "resources_low")
        warnings = list(dict.fromkeys(f"{finding.message} {finding.fix}" for finding in warned))
        if winner and not self._record.results[winner.run_id].succeeded:
            warnings.append(why_it_failed(self._project, winner.run_id, self._record))
        return ShipOutcome(
            deployed=deployed,
            reason=" ".join([reason if deployed else f"The game is unchanged. {reason}", *warnings]),
            warnings=warnings,
            run_id=winner.run_id if winner else None,
            step=winner.step if winner else None,
        )

    def _deployed(self, run: Run, prepared: deploy.Prepared, replacing: str | None, *said: str) -> ShipOutcome:
        archived = deploy.install(self._project, prepared.deployment, prepared.data, replacing=replacing)
        if replacing == prepared.deployment.sha256:  # an earlier driver may have died just after deploying
            archived = deploy.archived_by(run, prepared.deployment)
        undo = [f"restore_archived(archive_id={archived!r}) undoes this."] if archived else []
        outcome = self._outcome(True, " ".join([*said, *undo]), prepared.findings)
        return outcome.model_copy(
            update={"archived": archived, **prepared.deployment.model_dump(include={"destination", "sha256"})}
        )

    def _build(self, models: Sequence[RunModel]) -> str | None:
        """Nobody is there to be asked, so a newer game that has no build is passed over."""
        if self._ship.env_path is not None:
            return self._ship.env_path
        runs = [Run.named(self._project, model.run_id) for model in models]
        trainings = list(map(training_of, runs))
        with suppress(Failure):  # with rank_only, the game may have no model
            behavior = runs[0].trained_behavior(self._ship.behavior_name)
            target = deploy.destination_for(self._project, behavior, self._ship.destination)
            trainings += training_of_model(self._project, target)
        newest = newest_build(self._project, trainings)
        return newest.game.env_path if newest else None

    def _candidates(self) -> list[RunModel]:
        """The best and the final checkpoint of each last run that succeeded. An auto campaign has just the one run,
        so it also takes the best from before that failed."""
        found: dict[tuple[str, int], None] = {}
        kept = set(self._project.run_ids())
        for run_id in filter(kept.__contains__, last_runs(self._request, self._record)):
            run, result = Run.named(self._project, run_id), self._record.results[run_id]
            if result.succeeded:
                found[run_id, choose(run, run.trained_behavior(self._ship.behavior_name), None).step] = None
            if result.succeeded or (self._request.auto and status_of(result.end_reason) != "stopped"):
                with suppress(Failure):  # a run with no summary has no best
                    found[run_id, choose(run, run.trained_behavior(self._ship.behavior_name), "best").step] = None
        return [RunModel(run_id=run_id, checkpoint=step) for run_id, step in found]

    def _rank(self) -> ShipOutcome | None:
        if not (models := self._candidates()):
            results = ((job.run_id, self._record.results[job.run_id]) for job in self._request.jobs or [])
            bad = [run_id for run_id, result in results if not result.succeeded and result.end_reason != "skipped"]
            causes = [why_it_failed(self._project, run_id, self._record) for run_id in bad[:3]]
            return self._outcome(False, " ".join(causes) or "No run that succeeded is left to ship.")
        episodes = self._record.episodes_to_rank or self._ship.episodes
        if self._record.ranking_began is None:
            self._record.ranking_began = self._record.minutes_used
        asked = Rank(models=[*models], episodes=episodes, timeout=_PLAY_SECONDS, wait_timeout=_WAIT_SECONDS)
        asked.behavior_name = self._ship.behavior_name
        asked.goal = self._ship.goal
        asked.env_path = self._record.ship_env_path = self._record.ship_env_path or self._build(models)
        self._record.doing = "It is playing its checkpoints, to find the best."
        self._playing = answer = calls.rank(self._project, asked, Progress(), last_lesson=True)
        if answer.result:
            ranking = answer.result.ranking
            first = next((standing for standing in ranking if not standing.falls_short_on), ranking[0])
            model = answer.plan.entrants[first.entrant].main
            assert model.run_id and model.behavior and model.step
            self._record.winner = Winner(
                run_id=model.run_id,
                behavior_name=model.behavior,
                step=model.step,
                score=first.score,
                lower_is_better=answer.result.lower_is_better,
                interval=first.interval,
                against_itself=bool(answer.plan.self_play) and answer.result.method != "tournament",
                episodes_to_compare=self._episodes_that_fit(sum(one.episodes for one in answer.result.ranking)),
            )
        return None

    def _episodes_that_fit(self, played: int) -> int | None:
        """Too few episodes turn a better model away, so this goes by the pace of the ranking, and not by a guess."""
        now, limit = self._record.minutes_used, self._request.max_minutes
        spent = now - (self._record.ranking_began or 0)
        if not (self._request.auto and limit and spent > 0):
            return None
        return min(self._ship.episodes, max(FEWEST_EPISODES, int((limit - now) * played / spent / 2)))

    def _deploy(self, winner: Winner) -> ShipOutcome | None:
        named, needed = f"{winner.run_id} at step {winner.step:,}", self._ship.at_least
        if winner.score is None:
            return self._outcome(False, f"The game never sent the goal's statistic for {named}. Give another goal.")
        if not winner.reaches(needed):
            return self._outcome(
                False, f"The best model, {named}, scores {winner.score:.4g}, and ship.at_least is {needed:g}."
            )
        scored = named if winner.against_itself else f"{named}, which scored {winner.score:.4g} in the ranking"
        if self._ship.rank_only:
            next_step = "deploy_model with that run and checkpoint puts it in the game."
            return self._outcome(False, f"The best model is {scored}. {next_step}")
        # The worker only compares, so that nothing is deployed after the campaign has been stopped.
        asked = Deploy(
            **winner.model_dump(include={"run_id", "behavior_name"}),
            checkpoint=winner.step,
            destination=self._ship.destination,
            episodes=winner.episodes_to_compare or self._ship.episodes,
            only_if_better=True,
            goal=self._ship.goal,
            env_path=self._record.ship_env_path,
            dry_run=True,
            timeout=_PLAY_SECONDS,
            wait_timeout=_WAIT_SECONDS,
        )
        run = Run.named(self._project, winner.run_id)
        prepared = deploy.prepare(run, asked, Progress())
        made, current = prepared.deployment, sha256(prepared.target) if prepared.target.exists() else None
        holds = f"{made.destination} now holds {scored}."
        if current in (None, made.sha256) or prepared.replaces_misfit:
            said = [holds]
            if current is None:
                said.append("It is a new asset: in Unity, drag it to the agent's Behavior Parameters > Model.")
            elif prepared.replaces_misfit:
                said.append("The earlier model no longer fits the agent's observations or actions.")
            if current != made.sha256:
                said += ["There was no model to beat.", verdict_of(run, winner.behavior_name).sentence]
            return self._deployed(run, prepared, current, *said)
        self._record.doing = f"It is playing {named} against the model in the game."
        self._playing = answer = calls.deploy_if_better(run, prepared, asked, Progress())
        if not (answer.result and (comparison := answer.result.comparison)):
            return None
        findings = [finding for finding in answer.result.findings if finding != comparison.refusal]
        if comparison.better:
            prepared = replace(prepared, findings=[*prepared.findings, *findings])
            outcome = self._deployed(run, prepared, answer.plan.replacing, comparison.sentence, holds)
        else:
            reason = f"The best model is {named}. {comparison.sentence} {comparison.next_step}"
            outcome = self._outcome(False, reason, findings)
        outcome.comparison = comparison
        return outcome
