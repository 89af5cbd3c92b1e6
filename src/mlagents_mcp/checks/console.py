"""Findings from the trainer's console."""

import signal
from collections.abc import Iterator

from mlagents_mcp.checks.causes import NEVER_CONNECTED_FIX, NO_DECISIONS_FIX, recognise
from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.findings import Finding, Severity, errors
from mlagents_mcp.trainer.console import Console

_KILLED = (-getattr(signal, "SIGKILL", 9), 137)
_PLAYER_LINES = 6


def check_console(facts: RunFacts) -> list[Finding]:
    found = [
        *_load_errors(facts.console),
        *_exceptions(facts),
        *_player_trouble(facts),
        *_nothing_trained(facts.console),
    ]
    if not errors(found) and (facts.failed or facts.console.thread_died):
        found.append(_unexplained(facts))
    if facts.failure_by_hand is not None:
        fix = "Launch it through force_training or resume_training, which keep the console and name the cause."
        found.append(Finding("trainer_crashed", "warning", "The trainer ended badly.", facts.failure_by_hand, fix))
    return found


def weights_do_not_fit(evidence: str) -> Finding:
    return Finding(
        "shape_mismatch",
        "error",
        "The saved weights do not fit the network, so the trainer would start from random ones.",
        evidence,
        "Use the network_settings, observations and actions that those weights were trained with, or train anew "
        "without them.",
    )


def _load_errors(console: Console) -> Iterator[Finding]:
    if console.policy_load_errors:
        yield weights_do_not_fit(console.policy_load_errors[0][:400])
    elif console.other_load_errors:
        yield Finding(
            "shape_mismatch",
            "warning",
            "The policy loaded, but a part that only training uses starts afresh.",
            console.other_load_errors[0][:400],
            "Nothing, if you have just added or removed a reward signal. Reward may dip for a while.",
        )


def _exceptions(facts: RunFacts) -> Iterator[Finding]:
    for raised in reversed(facts.console.exceptions):
        finding = recognise(*raised)
        # A run that was stopped or completed may have printed anything on its way out; only a lost model matters.
        if finding and (facts.failed or facts.console.thread_died or finding.code == "export_broken"):
            yield finding
            return


def _player_trouble(facts: RunFacts) -> Iterator[Finding]:
    console = facts.console
    last = console.exceptions[-1].line if facts.failed and console.exceptions else ""
    timed_out, shut_down = "UnityTimeOutException" in last, "shut down with return code" in last
    log_end = "".join(f"\n{line[:200]}" for line in facts.player_tail[-_PLAYER_LINES:])
    if timed_out and not console.connected:
        message = "Nobody pressed Play in time." if facts.editor else "No player connected to the trainer."
        yield Finding("never_connected", "error", message, last[:200] + log_end, NEVER_CONNECTED_FIX)
    elif timed_out and not console.brains:
        message = "The player connected, but no agent asked for a decision."
        yield Finding("no_decisions", "error", message, last[:200] + log_end, NO_DECISIONS_FIX)
    elif console.restarts or console.gave_up or timed_out or shut_down:
        said = last if timed_out or shut_down else console.restarts[-1] if console.restarts else "No restart was left."
        severity: Severity = "error" if console.gave_up or timed_out or shut_down else "warning"
        yield Finding("player_crashed", severity, _what_the_player_did(facts, said), said[:300] + log_end, _fix(facts))


def _what_the_player_did(facts: RunFacts, said: str) -> str:
    if "took too long" in said:
        what = "The player froze"
    elif facts.editor:
        what = "Play was stopped in the Editor"
    elif "Communicator has exited" in said or "return code 0" in said:
        what = "The player quit by itself"
    else:
        what = "The player crashed" if facts.console.connected else "The player crashed before it connected"
    return f"{what}. Restarts: {len(facts.console.restarts)}."


def _fix(facts: RunFacts) -> str:
    if facts.editor:
        return (
            "Press Play again, after resume_training if the run has ended. Saving a script while playing also stops it."
        )
    return (
        "Read get_training_logs(source='player'). Look for an exception, an endless loop or Application.Quit, and on a "
        "server pass no_graphics. Then resume_training; max_resumes does that by itself."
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


def how_to_go_on(has_checkpoint: bool) -> str:
    if has_checkpoint:
        return "resume_training continues from the last checkpoint."
    return "It has no trained checkpoint, so force_training must start it again."


def _unexplained(facts: RunFacts) -> Finding:
    console = facts.console
    fix = f"Read get_training_logs and run check_setup. {how_to_go_on(facts.has_checkpoint)}"
    evidence = console.exceptions[-1].line if console.exceptions else "\n".join(list(console.tail)[-3:])
    if console.thread_died and not facts.failed:
        message = "The training thread died, and the trainer hangs without learning."
        fix = f"stop_training still saves. Set threaded: false to make such errors end the run. {fix}"
    elif facts.return_code in _KILLED:
        message = "The trainer was killed, by a person or by the system when memory ran out."
    elif facts.return_code is None:
        message = "The trainer vanished without saving, as after a restart of the machine or a kill."
    elif facts.return_code == 0:
        message = "The trainer exited before it reached max_steps."
    else:
        message = f"The trainer failed with exit code {facts.return_code}."
    return Finding("trainer_crashed", "error", message, evidence[-600:] or "It printed nothing.", fix)
