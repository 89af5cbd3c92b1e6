"""Evaluating, explaining, ranking and deploying a winner, as a caller asks for them."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.evaluation.deploying_levels import check_destinations
from mlagents_mcp.evaluation.jobs import EvaluationFolder
from mlagents_mcp.evaluation.planning import deterministic_behaviors, look_up, make_plan
from mlagents_mcp.evaluation.records import Plan, Result
from mlagents_mcp.host.files import sha256
from mlagents_mcp.models.deploy import Prepared
from mlagents_mcp.models.lookup import DEPLOYED, RANDOM, Entrant, ModelFile, ModelLookup, baseline, partners_of
from mlagents_mcp.models.request import Deploy, DeployLevels, Evaluate, Explain, Playing, Rank
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.options import Model, RunModel

_PAST_RANKING = 1000  # a ranking's seeds chose the candidate, and so would favour it
_BASELINE_SECONDS = 25.0  # with idle play and the game's start, under a minute
_NOT_THE_WORK = {"wait_timeout", "timeout", "cancel"}


@dataclass(frozen=True)
class Answer:
    """A plan with its result. Until there is one, `message` says what the worker is doing."""

    job: EvaluationFolder
    plan: Plan
    result: Result | None
    message: str = ""


def _job(project: Project, asked: Arguments) -> EvaluationFolder:
    # An explanation's timeout decides how much it sees.
    ignored = _NOT_THE_WORK - {"timeout"} if isinstance(asked, Explain) else _NOT_THE_WORK
    return EvaluationFolder.for_request(project, asked.model_dump(exclude=ignored))


def cancel(project: Project, asked: Arguments) -> str:
    """Stops the work of an earlier, same request, and returns a sentence about that."""
    return "It was stopped." if _job(project, asked).cancel() else "No such evaluation is going on."


def _answer(job: EvaluationFolder, plan: Plan, seconds: float | None, progress: Progress) -> Answer:
    if ended := job.wait(seconds, progress):
        return Answer(job, *ended)
    lasts = "It goes on" if job.outlives_caller else "It goes on while this client is open"
    return Answer(job, plan, None, f"{job.message}. {lasts}, and the same call again joins it.")


def _ask(project: Project, plan: Plan, asked: Evaluate | Rank | Explain | DeployLevels, progress: Progress) -> Answer:
    job = _job(project, asked)
    job.submit(plan)
    return _answer(job, plan, asked.wait_timeout, progress)


def evaluate(project: Project, asked: Evaluate, progress: Progress) -> Answer:
    model = asked.model
    if (model is None) == (asked.run_id is None):
        raise Failure("invalid_argument", "Give either run_id or model.", "A model is a run id, a path, or deployed.")
    if asked.run_id is not None:
        model = RunModel(run_id=asked.run_id, checkpoint=asked.checkpoint)
    elif asked.checkpoint is not None:
        if not isinstance(model, str) or model == DEPLOYED or model not in project.run_ids():
            raise Failure("invalid_argument", "checkpoint goes with a run id.", "Leave it out, or put it in model.")
        model = RunModel(run_id=model, checkpoint=asked.checkpoint)
    found = ModelLookup(project, asked.behavior_name)
    plan = make_plan(project, "evaluate", found, _sides(found, model, asked.opponent), asked, watch=asked.watch)
    return _ask(project, plan, asked, progress)


def _sides(found: ModelLookup, model: Model | None, opponent: Model | None) -> list[Entrant]:
    models = [given for given in (model, opponent) if given is not None]
    if any(isinstance(given, RunModel) and given.checkpoint == "all" for given in models):
        raise Failure("invalid_argument", "It plays one checkpoint.", "rank_models takes all of them.")
    return look_up(found, models)


def explain(project: Project, asked: Explain, progress: Progress, *, last_lesson: bool = False) -> Answer:
    found = ModelLookup(project, asked.behavior_name)
    entrants = _sides(found, asked.model, asked.opponent)
    playing = Playing.model_validate(asked.model_dump(include=set(Playing.model_fields) - {"timeout"}))
    plan = make_plan(project, "explain", found, entrants, playing, last_lesson=last_lesson)
    plan.timeout = asked.timeout or (plan.timeout if entrants[0].main.path else _BASELINE_SECONDS)
    return _ask(project, plan, asked, progress)


def rank(project: Project, asked: Rank, progress: Progress, *, last_lesson: bool = False) -> Answer:
    found = ModelLookup(project, asked.behavior_name)
    return _ask(
        project,
        make_plan(project, "rank", found, look_up(found, asked.models), asked, last_lesson=last_lesson),
        asked,
        progress,
    )


def deploy_levels(project: Project, asked: DeployLevels, progress: Progress) -> Answer:
    found = ModelLookup(project, asked.behavior_name)
    entrants = look_up(found, asked.models)
    if not all(entrant.main.path for entrant in entrants):
        raise Failure("invalid_argument", "Random and idle play cannot be deployed.", "Leave them out of models.")
    behavior = entrants[0].main.behavior
    check_destinations(project, asked.destination, behavior or "Behavior", list(asked.levels))
    playing = Playing.model_validate(asked.model_dump(include=set(Playing.model_fields)))
    plan = make_plan(project, "levels", found, [*entrants, baseline(RANDOM, behavior)], playing, last_lesson=True)
    plan.levels = dict(sorted(asked.levels.items(), key=lambda level: level[1]))
    plan.folder = asked.destination
    plan.dry_run = asked.dry_run
    return _ask(project, plan, asked, progress)


def deploy_if_better(project: Project, prepared: Prepared, asked: Deploy, progress: Progress) -> Answer:
    """The worker itself deploys a winner, so that this happens although the caller has gone."""
    made = prepared.deployment
    found = ModelLookup(project, made.behavior_name)
    if run := prepared.run:
        found.runs[run.id] = run
    with tempfile.TemporaryDirectory(prefix="mlagents-mcp-", ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "model.onnx")).write_bytes(prepared.data)  # the very bytes that would be deployed
        new = ModelFile(
            path=str(path),
            sha256=made.sha256,
            label=prepared.label,
            behavior=made.behavior_name,
            step=made.step,
            run_id=run.id if run else None,
            run_uid=made.run_uid,
        )
        entrants = [
            Entrant(name=made.run_id, main=new, others=partners_of(run, made.behavior_name, made.step) if run else []),
            # The run that trained the game's model has no say in the goal or the lesson.
            Entrant(
                name=DEPLOYED,
                main=ModelLookup(project, None).at_path(prepared.target, made.destination, made.behavior_name),
            ),
        ]
        playing = Playing.model_validate(asked.model_dump(include=set(Playing.model_fields)))
        playing.seed = (asked.seed + _PAST_RANKING) % 2**31
        plan = make_plan(project, "deploy", found, entrants, playing, last_lesson=True)
        plan.deployment = made
        plan.dry_run = asked.dry_run
        plan.replacing = sha256(prepared.target)
        # An agent may run the asset under another Behavior Name.
        played_as = set(plan.conditions.deterministic_behaviors) - {made.behavior_name}
        own = [made.behavior_name] if deterministic_behaviors(prepared.agents) else []
        plan.conditions.deterministic_behaviors = sorted([*played_as, *own])
        job = _job(project, asked)
        if made.sha256 != entrants[1].main.sha256:
            job.submit(plan)
        elif not job.concerns(plan):
            fix = "Nothing. Deploy another checkpoint, or train on."
            raise Failure("not_better", f"That very model is already in {made.destination}.", fix)
    return _answer(job, plan, asked.wait_timeout, progress)
