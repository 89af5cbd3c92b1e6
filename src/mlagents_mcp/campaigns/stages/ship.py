"""The last stage of a campaign: ranking what it has trained, and deploying the winner if it beats the game's model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from mlagents_mcp.base.codes import PASSING_FAULTS
from mlagents_mcp.base.errors import Failure, as_failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.campaigns.budget import FEWEST_EPISODES, SHIPPING_TRIES
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.healing import allows_retry, is_paused
from mlagents_mcp.campaigns.leaderboard import leaderboard
from mlagents_mcp.campaigns.planning import last_jobs
from mlagents_mcp.campaigns.records import (
    CampaignEnd,
    CampaignRecord,
    QueueStage,
    ShipOutcome,
    ShipStage,
    SweepStage,
    Winner,
)
from mlagents_mcp.campaigns.request import Job
from mlagents_mcp.campaigns.stages.base import Strategy
from mlagents_mcp.campaigns.status import why_it_failed
from mlagents_mcp.evaluation import calls
from mlagents_mcp.evaluation.builds import newest_build, training_of, training_of_model
from mlagents_mcp.host.files import sha256
from mlagents_mcp.metrics.series import WIN_RATE
from mlagents_mcp.models import deploy
from mlagents_mcp.models.lookup import choose
from mlagents_mcp.models.request import Deploy, Rank
from mlagents_mcp.runs.diagnosis.verdict import verdict_of
from mlagents_mcp.runs.options import RunModel
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tasks.task import Silence

_WAIT_SECONDS = 3.0  # and then the driver looks whether it is asked to stop
_PLAY_SECONDS = 4 * 3600  # nobody is there to raise it, and episodes that never end are noticed anyway
_WORK = "shipping"
_PASSING = {*PASSING_FAULTS, "build_missing"}  # it may be being built again


def last_runs(record: CampaignRecord) -> list[str]:
    """The runs whose models are shipped."""
    stages = [stage for stage in record.stages if isinstance(stage, QueueStage)]
    if stages:
        return list(dict.fromkeys(job.run_id for stage in stages for job in last_jobs(stage.jobs)))
    tuning = record.last(SweepStage)
    return [entry.best_run for entry in leaderboard(tuning, record.results)[:1]] if tuning else []


class ShipStrategy(Strategy):
    """Ships in short steps. Its evaluations can be joined, so a new driver goes on where a dead one stopped."""

    stage: ShipStage

    def __init__(self, campaign: Campaign, record: CampaignRecord, stage: ShipStage) -> None:
        super().__init__(campaign, record, stage)
        self._project = campaign.project
        self._request = campaign.plan().request
        self._ship = stage.ship
        self._playing: calls.Answer | None = None
        self._silence = Silence(campaign.project)

    def ending(self) -> CampaignEnd | None:
        outcome = self.stage.outcome
        if outcome and outcome.failed:
            return CampaignEnd(status="failed", reason="finished", detail=outcome.reason)
        return CampaignEnd(status="completed", reason="finished") if outcome else None

    def advance(self, live: dict[str, Run], has_room: Callable[[Job], bool]) -> bool:
        if is_paused(self.record, _WORK):
            return False
        try:
            if self._playing and self._silence.is_too_long(self._playing.job.task.heard_at):
                raise Failure("stalled", "The evaluation has frozen.", "Start the build by hand, to see if it hangs.")
            self.stage.outcome = self._deploy(self.stage.winner) if self.stage.winner else self._rank()
        except (Failure, OSError) as problem:
            self.cancel()
            self._after_failure(as_failure(problem, "Shipping"))
        return False

    def _after_failure(self, failure: Failure) -> None:
        has_ranked = self.stage.winner is not None
        if failure.code == "no_winner":
            self.stage.outcome = self._outcome(False, f"{failure.message} {failure.fix}")
        elif failure.code in _PASSING and allows_retry(self.record, _WORK, has_ranked, self._request.max_minutes):
            self.campaign.journal.add("recovered", f"Shipping was tried again. {failure.message}")
        else:
            evidence = failure.findings[0].evidence[-300:]
            said = [failure.message, evidence, failure.fix, "Then start_campaign with this name tries again."]
            self.stage.outcome = self._outcome(False, " ".join(filter(None, said)))
            self.stage.outcome.failed = True

    def cancel(self) -> None:
        if self._playing:
            self._playing.job.cancel()
        self._playing = None

    def _follow(self, answer: calls.Answer) -> calls.Answer:
        self._playing = None if answer.result else answer
        for finding in answer.result.findings if answer.result else ():
            if finding.code == "player_crashed":
                self.campaign.journal.add("recovered", f"{finding.message} {finding.evidence.splitlines()[-1]}")
        return answer

    def _outcome(self, deployed: bool, reason: str, findings: Sequence[Finding] = ()) -> ShipOutcome:
        winner = self.stage.winner
        # Nobody is at work in the Editor while a campaign ships, so it starves no run.
        warned = (finding for finding in findings if finding.severity == "warning" and finding.code != "resources_low")
        warnings = list(dict.fromkeys(f"{finding.message} {finding.fix}" for finding in warned))
        if winner and not self.results[winner.run_id].succeeded:
            warnings.append(why_it_failed(self._project, winner.run_id, self.results))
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
        if self._project.relayed:
            return ""
        runs = [Run.named(self._project, model.run_id) for model in models]
        trainings = list(map(training_of, runs))
        with suppress(Failure):  # with rank_only, the game may have no model
            behavior = runs[0].trained_behavior(self._ship.behavior_name)
            target = deploy.destination_for(self._project, behavior, self._ship.destination)
            trainings += training_of_model(self._project, target)
        newest = newest_build(self._project, trainings)
        return newest.game.env_path if newest else None

    def _candidates(self) -> list[RunModel]:
        """The best and the final checkpoint of each last run that succeeded. An auto campaign has so few runs
        that it also takes the best from before one failed."""
        found: dict[tuple[str, int], None] = {}
        kept = set(self._project.run_ids())
        for run_id in filter(kept.__contains__, last_runs(self.record)):
            run = Run.named(self._project, run_id)
            result = self.results[run_id]
            # A run that another has followed had stopped improving, so its final checkpoint adds nothing.
            if result.succeeded and (not self._request.auto or run_id == last_runs(self.record)[-1]):
                found[run_id, choose(run, run.trained_behavior(self._ship.behavior_name), None).step] = None
            if result.succeeded or (self._request.auto and result.end_reason != "requested"):
                with suppress(Failure):  # a run with no summary has no best
                    found[run_id, choose(run, run.trained_behavior(self._ship.behavior_name), "best").step] = None
                with suppress(Failure):  # ELO drifts, so a league's own measure has a candidate too
                    behavior = run.trained_behavior(self._ship.behavior_name)
                    if WIN_RATE in run.curves(behavior).scalars:
                        found[run_id, choose(run.judged_on(WIN_RATE), behavior, "best").step] = None
        return [RunModel(run_id=run_id, checkpoint=step) for run_id, step in found]

    def _rank(self) -> ShipOutcome | None:
        if not (models := self._candidates()):
            training = self.record.last(QueueStage)
            results = ((run_id, self.results[run_id]) for run_id in (training.run_ids if training else ()))
            bad = [run_id for run_id, result in results if not result.succeeded and result.end_reason != "skipped"]
            causes = [why_it_failed(self._project, run_id, self.results) for run_id in bad[:3]]
            return self._outcome(False, " ".join(causes) or "No run that succeeded is left to ship.")
        episodes = self.stage.episodes_to_rank or self._ship.episodes
        if self.stage.ranking_began is None:
            self.stage.ranking_began = self.record.minutes_used
        asked = Rank(models=[*models], episodes=episodes, timeout=_PLAY_SECONDS, wait_timeout=_WAIT_SECONDS)
        asked.behavior_name = self._ship.behavior_name
        asked.goal = self._ship.goal
        asked.env_path = self.stage.env_path = self.stage.env_path or self._build(models)
        self.record.doing = "It is playing its checkpoints, to find the best."
        answer = self._follow(calls.rank(self._project, asked, Progress(), last_lesson=True))
        if answer.result:
            ranking = answer.result.ranking
            first = next((standing for standing in ranking if not standing.falls_short_on), ranking[0])
            model = answer.plan.entrants[first.entrant].main
            assert model.run_id and model.behavior and model.step
            self.stage.winner = Winner(
                run_id=model.run_id,
                behavior_name=model.behavior,
                step=model.step,
                score=first.score,
                lower_is_better=answer.result.lower_is_better,
                interval=first.interval,
                against_itself=bool(answer.plan.self_play) and answer.result.method != "tournament",
                episodes_to_compare=self._episodes_that_fit(sum(standing.episodes for standing in ranking)),
            )
        return None

    def _episodes_that_fit(self, played: int) -> int | None:
        """Too few episodes turn a better model away, so this goes by the pace of the ranking, and not by a guess."""
        now = self.record.minutes_used
        limit = self._request.max_minutes
        spent = now - (self.stage.ranking_began or 0)
        if not (self._request.auto and limit and spent > 0):
            return None
        fit = (limit - now) * played / spent / (2 * SHIPPING_TRIES)  # two models play
        return min(self._ship.episodes, max(FEWEST_EPISODES, int(fit)))

    def _deploy(self, winner: Winner) -> ShipOutcome | None:
        named = f"{winner.run_id} at step {winner.step:,}"
        needed = self._ship.at_least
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
            env_path=self.stage.env_path,
            dry_run=True,
            timeout=_PLAY_SECONDS,
            wait_timeout=_WAIT_SECONDS,
        )
        run = Run.named(self._project, winner.run_id)
        prepared = deploy.prepare(self._project, asked, Progress())
        made = prepared.deployment
        current = sha256(prepared.target) if prepared.target.exists() else None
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
        self.record.doing = f"It is playing {named} against the model in the game."
        answer = self._follow(calls.deploy_if_better(self._project, prepared, asked, Progress()))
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
