"""Planning a resume, whether a person asks for it or the supervisor does."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.network import (
    check_build_kept,
    check_game_kept,
    check_replay_buffer,
    check_settings_kept,
    check_weights,
)
from mlagents_mcp.checks.overrides import check_overrides
from mlagents_mcp.host.files import sha256
from mlagents_mcp.runs.game import game_in, game_settings
from mlagents_mcp.runs.launch import resume_backup
from mlagents_mcp.runs.launch.plan import LaunchPlan, new_attempt, resolve, with_overrides
from mlagents_mcp.runs.launch.request import ResumeRequest
from mlagents_mcp.runs.launch.warm_start import with_init_paths
from mlagents_mcp.runs.store.pointers import refuse_if_pointers
from mlagents_mcp.runs.store.records import Attempt, RunRecord, Settings
from mlagents_mcp.runs.view.configs import stored_config
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.trainer.arguments import launch_config, timeout_in
from mlagents_mcp.trainer.builds import build_hash
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, covers
from mlagents_mcp.trainer.weights import read_weights

Points = dict[str, tuple[Path, int]]  # for each behavior, the weights to go on from and their step


@dataclass
class ResumePlan(LaunchPlan):
    """A resume with every choice made, and the checkpoint that each behavior goes on from."""

    points: Points = field(default_factory=dict)
    unused_config: Path | None = None  # the user's file, when it has changed and is not the one in use
    differences: dict[str, tuple[Any, Any]] | None = None


def resume_points(run: Run) -> Points:
    # Folders of behaviors that only an earlier run with this id had are no part of it.
    current = {*behavior_names(run.config), *run.output.status}
    names = [name for name in run.behaviors if name in current or run.curves(name).scalars] or run.behaviors
    points = {name: point for name in names if (point := run.checkpoints(name).resume_point)}
    if not points:
        refuse_if_pointers(run.files)
        raise Failure(
            "no_checkpoint",
            f"Run {run.id!r} has no trained checkpoint to resume from.",
            "Start it again with force_training. A lower checkpoint_interval saves sooner.",
        )
    return points


def _config_file(run: Run, request: ResumeRequest) -> Path:
    if request.config_path:
        return run.project.config_file(request.config_path)
    saved, attempt = run.files.saved_config, run.effective_attempt
    generated = run.files.attempt(attempt.number).config if attempt else None
    # The trainer writes its file only at exit, so after a kill that is missing or from an earlier attempt.
    if stored_config(saved) and (attempt is None or _is_new(saved, attempt)):
        return saved
    if generated and generated.exists():
        return generated
    raise Failure(
        "config_not_found", f"Run {run.id!r} has no saved config.", "Pass the config_path it was trained with."
    )


def _is_new(saved_config: Path, attempt: Attempt) -> bool:
    if attempt.resumed and attempt.earlier_config is None:  # release 1.0.0 did not record it
        return bool(attempt.outcome and attempt.outcome.saved)
    return sha256(saved_config) != attempt.earlier_config


def _untouched(overrides: dict[str, Any], then: Any, now: Any) -> dict[str, Any]:
    """Returns last time's overrides, without those for values that the user has since edited in the file."""
    kept = {}
    for key, value in overrides.items():
        old, new = (data.get(key) if isinstance(data, dict) else None for data in (then, now))
        if isinstance(value, dict) and value:
            if inner := _untouched(value, old, new):
                kept[key] = inner
        elif old == new:
            kept[key] = value
    return kept


def _users_file(run: Run) -> tuple[Path, dict[Any, Any]] | None:
    """The config that was last named by a person, and what it held then."""
    for attempt in reversed(run.record.attempts if run.record and run.attempt else []):
        path = run.project.path(attempt.settings.config_path)
        if not path.is_relative_to(run.files.path) and not (attempt.outcome and attempt.outcome.undone):
            return path, stored_config(run.files.attempt(attempt.number).source_config)
    return None


def plan_resume(run: Run, request: ResumeRequest) -> ResumePlan:
    source = document.read(_config_file(run, request), saved=True)
    points = resume_points(run)
    earlier = run.effective_attempt
    last = earlier.settings if earlier else None
    users_file, as_it_was = _users_file(run) or (None, {})
    inherited = last.overrides if last else {}
    if request.config_path:
        inherited = _untouched(inherited, as_it_was, source.data) if request.overrides is None else {}
    asked = values.expand_dotted(request.overrides or {}, source.data)
    applied = values.merge(inherited if request.config_path else {}, asked)
    if request.extra_steps:
        ends = {name: {"max_steps": step + request.extra_steps} for name, (_, step) in points.items()}
        applied = values.merge(applied, {"behaviors": ends})
    if not request.config_path and not timeout_in(source.data) and (timeout := timeout_in(run.config)):
        # Releases before 1.0 never see this option, so the config that they save lacks it.
        applied = values.merge({"env_settings": {"timeout_wait": timeout}}, applied)
    config = with_overrides(source, applied)

    game = last.game if last else game_in(stored_config(run.files.saved_config) or source.data)
    if last and last.game.env_path:
        game = replace(game, env_path=_after_a_move(run, earlier, last.game.env_path))
    # What the user has changed since wins over last time, as an argument does.
    then, now = (game_settings(data if users_file == source.path else {}) for data in (as_it_was, source.data))
    changes = {name: value for name, value in now.items() if then.get(name) != value} | game_settings(asked)
    settings = resolve(run.project, request, config, replace(game, **changes), last)
    settings.overrides = values.merge(inherited, asked)
    if earlier and earlier.port and request.base_port is None and settings.game.env_path and game.env_path:
        settings.base_port = earlier.port
    plan = ResumePlan(run.files.path, settings, source, config, points=points)
    plan.findings = [
        *check_overrides(asked, source.data),
        *_findings(run, config.data, points),
        *check_game_kept(game, settings.game),
        *_set_aside_findings(run, points),
        *check_build_kept(last.build_hash if last else None, settings.build_hash),
    ]
    if users_file and users_file.exists() and (request.config_path is None or users_file == source.path):
        plan.differences = values.differences(as_it_was, stored_config(users_file))
        plan.unused_config = users_file if plan.differences and request.config_path is None else None
    return plan


def _after_a_move(run: Run, earlier: Attempt | None, env_path: str) -> str:
    """An absolute path into the project follows the project."""
    if earlier and run.files.path.is_relative_to(run.project.root):
        old_root = Path(earlier.folder).parents[len(run.files.path.relative_to(run.project.root).parts) - 1]
        if old_root != run.project.root and Path(env_path).is_relative_to(old_root):
            return str(run.project.root / Path(env_path).relative_to(old_root))
    return env_path


def _findings(run: Run, config: dict[Any, Any], points: Points) -> list[Finding]:
    found: list[Finding] = []
    named = [name for name in points if covers(config, name)]
    if not named:
        message = f"The config does not name the run's behavior, {', '.join(points)}."
        evidence = f"It names: {', '.join(behavior_names(config)) or 'none'}."
        return [Finding("behavior_mismatch", "error", message, evidence, "Pass the config that it was trained with.")]
    for name in named:
        settings, before = behavior_settings(config, name), run.settings(name)
        changed = list(check_settings_kept(name, before, settings)) if before else []
        weights = read_weights(points[name][0])
        found += changed or (check_weights(name, weights, settings, "the run's checkpoint") if weights else [])
        found += check_replay_buffer(name, settings, run.files.replay_buffer(name).exists())
    ends = {name: behavior_settings(config, name)["max_steps"] for name in named}
    if all(points[name][1] >= end for name, end in ends.items()):
        evidence = "; ".join(f"{name} is at step {points[name][1]:,} of {end:,}" for name, end in ends.items())
        fix = "Pass extra_steps, or raise max_steps in the config and pass its config_path."
        found.append(
            Finding("nothing_to_train", "error", f"Run {run.id!r} has already reached max_steps.", evidence, fix)
        )
    return found


def _set_aside_findings(run: Run, points: Points) -> Iterator[Finding]:
    folder = run.project.shorten(run.files.attempt(len(run.record.attempts if run.record else ()) + 1).set_aside)
    for behavior, (_, step) in points.items():
        if earlier := run.checkpoints(behavior).rewound_to:
            message = f"checkpoint.pt of {behavior} holds step {earlier:,}, and was passed over for step {step:,}."
            fix = (
                "To go back to those weights instead, stop this run and give that file to force_training as init_from."
            )
            yield Finding(
                "settings_changed", "warning", message, f"It was moved to {folder}/{behavior}/checkpoint.pt.", fix
            )
        if stale := run.checkpoints(behavior).stale:
            message = (
                f"{len(stale)} files of {behavior} are from an earlier run or from before a rewind, and were set aside."
            )
            yield Finding("stale_files", "info", message, f"They are in {folder}.", "Nothing. They are kept there.")


def stage(
    run: Run, record: RunRecord, settings: Settings, config: dict[Any, Any], source: str, points: Points
) -> Attempt:
    """Prepares the run's folder for one more attempt. The caller adds that attempt to the record."""
    number = len(record.attempts) + 1
    own = run.files.attempt(number)
    if own.path.exists():  # of a launch that was killed before it was recorded, or of a record that was deleted
        own.path.rename(own.path.with_name(f"{own.path.name}-{secrets.token_hex(4)}"))
    resume_backup.prepare(run, number, points, config)
    run.store.write_configs(number, values.dump(launch_config(with_init_paths(config, {}), settings.game)), source)
    attempt = new_attempt(run.files.path, number, settings, resumed=True)
    attempt.from_steps = {behavior: step for behavior, (_, step) in points.items()}
    attempt.earlier_config = sha256(run.files.saved_config) if run.files.saved_config.exists() else ""
    return attempt


def automatic(run: Run, minutes_used: float) -> Attempt:
    """Prepares the supervisor's own resume, which repeats the launch from its last checkpoint."""
    assert run.record and run.attempt and run.attempt_files
    earlier, own = run.attempt, run.attempt_files
    config, source = stored_config(own.config), own.source_config.read_bytes().decode()
    settings = earlier.settings.model_copy(
        update={"build_hash": build_hash(run.project.root, earlier.settings.game.env_path)}
    )
    attempt = stage(run, run.record, settings, config, source, resume_points(run))
    attempt.token, attempt.resumes_used, attempt.minutes_used = earlier.token, earlier.resumes_used + 1, minutes_used
    return attempt
