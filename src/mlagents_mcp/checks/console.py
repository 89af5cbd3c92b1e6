"""Findings from the trainer's console."""

from collections.abc import Iterator

from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.checks.causes import trainer_warnings
from mlagents_mcp.checks.causes.cause import look_up
from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.checks.network import ADAPT_FIX
from mlagents_mcp.checks.player_failures import check_player
from mlagents_mcp.checks.trainer_failures import check_exceptions, check_export, has_unknown_exception, unexplained
from mlagents_mcp.trainer.config.settings import behavior_names
from mlagents_mcp.trainer.console import Console

_ABOUT_SETTINGS = ("trainer_warning", "behavior_mismatch")


def check_console(facts: RunFacts) -> list[Finding]:
    found = [
        *_load_errors(facts.console),
        *check_exceptions(facts),
        *check_player(facts),
        *_nothing_trained(facts.console),
    ]
    export = [] if any(one.code == "export_broken" for one in found) else list(check_export(facts))
    explained = errors(found) or (export and not has_unknown_exception(facts))
    if not explained and (facts.failed or facts.console.thread_died):
        found.append(unexplained(facts))
    if facts.failure_by_hand is not None:
        fix = "Launch it through force_training or resume_training, which keep the console and name the cause."
        found.append(Finding("trainer_crashed", "warning", "The trainer ended badly.", facts.failure_by_hand, fix))
    return [*found, *export, *_warnings(facts)]


def _warnings(facts: RunFacts) -> Iterator[Finding]:
    misnamed = list(_unused_sections(facts))
    yield from misnamed
    for line in facts.console.warnings:
        finding = look_up(trainer_warnings.CAUSES, line, "warning", facts=facts, versions=facts.console.versions)
        # Advice on a behavior's settings would send the user to a section that is not being used.
        if finding and not (misnamed and finding.severity == "warning" and finding.code in _ABOUT_SETTINGS):
            yield finding


def _unused_sections(facts: RunFacts) -> Iterator[Finding]:
    """With default_settings, the trainer takes a behavior that the config misspells without a word."""
    named = behavior_names(facts.config)
    unnamed = sorted(set(facts.console.behaviors) - set(named))
    if unnamed and (unused := [name for name in named if name not in facts.console.brains]):
        yield Finding(
            "behavior_mismatch",
            "warning",
            f"{unnamed[0]} trains with the default settings, because the config has no section of that name.",
            f"The game has {', '.join(unnamed[:8])}. No agent has used the section {', '.join(unused[:8])}.",
            "Make the key under `behaviors:` equal to Behavior Parameters > Behavior Name, letter for letter.",
        )


def weights_do_not_fit(evidence: str) -> Finding:
    return Finding(
        "shape_mismatch",
        "error",
        "The saved weights do not fit the network, so the trainer would start from random ones.",
        evidence,
        f"Use the network_settings, observations and actions that those weights were trained with. {ADAPT_FIX}",
    )


def _load_errors(console: Console) -> Iterator[Finding]:
    if console.not_adapted:
        message = f"The weights could not be adapted, so nothing was trained. {console.not_adapted}"
        yield Finding("shape_mismatch", "error", message, "", "Change init_from.adapt or the game, and launch again.")
    elif console.policy_load_errors:
        yield weights_do_not_fit(console.policy_load_errors[0][:400])
    elif console.other_load_errors:
        yield Finding(
            "shape_mismatch",
            "warning",
            "The policy loaded, but a part that only training uses starts afresh.",
            console.other_load_errors[0][:400],
            "Nothing, if you have just added or removed a reward signal. Reward may dip for a while.",
        )


def _nothing_trained(console: Console) -> Iterator[Finding]:
    resumed = sorted(step for step in console.resumed_from.values() if step)
    if resumed and resumed == sorted(console.final_steps) and not (console.interrupted or console.exceptions):
        yield Finding(
            "nothing_to_train",
            "error",
            "The run was already at max_steps, so the trainer ended at once.",
            f"It resumed from step {resumed[-1]} and saved the same step.",
            "Pass extra_steps to resume_training.",
        )
