"""Findings from Player and Editor logs, where C# exceptions go without the trainer ever hearing of them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes import unity
from mlagents_mcp.checks.causes.cause import look_up
from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.host.text import last_lines

# At the start of a line only: Debug.Log prints stack traces too, and they are harmless.
_EXCEPTION = re.compile(r"((?:\w+\.)*\w*Exception)(?:: (.*)|$)")
_SOURCE = re.compile(r"(?: in |\(at )([^<>]+\.cs:\d+)")
_METHOD = re.compile(r"\s*(?:at )?([\w.+<>`\[\]]+[.:][\w<>.`]+) ?\(")
_NOT_THE_USERS = re.compile(r"\s*(?:at )?(?:\(wrapper|(?:Unity(?:Engine|Editor)?|System|Mono|Grpc|Google|TMPro)\.)")
_KNOWN = re.compile(rf"(?:[\w.]+: |Assertion failed: )?(?:{'|'.join(cause.pattern for cause in unity.WHILE_PLAYING)})")
_OBSERVING = re.compile(r"SendInfoToBrain|MLAgents\.Sensors\.\w+[.:]")
_MEMORY_REPORT = re.compile(r"\s|\[ALLOC_|##utp:|$")
_FRAMES_SEARCHED = 40
_KINDS_SHOWN = 3
_GLANCE_BYTES = 128 * 1024  # of each Player log, for a status call
_THOROUGH_BYTES = 32 * 2**20  # of all of them together, for a diagnosis
_GLANCED_LOGS = 4


class _Place(NamedTuple):
    name: str = ""
    in_engine: bool = False
    is_before_decision: bool = False


class _BeforeDecision(Finding):
    """An exception that is thrown while an agent's observations are gathered."""


def without_memory_report(lines: Iterable[str]) -> list[str]:
    """A player prints hundreds of lines of statistics as it quits, which would hide its last real messages."""
    kept, inside = [], False
    for line in lines:
        inside = line.endswith("Memory Statistics:") or bool(inside and _MEMORY_REPORT.match(line))
        if not inside and not line.startswith("##utp:"):
            kept.append(line)
    return kept


def _place(frames: Sequence[str]) -> _Place:
    """Returns the innermost frame in the user's scripts or, if there is none, the innermost of all."""
    is_before_decision = any(map(_OBSERVING.search, takewhile(str.strip, frames)))
    engine = _Place()
    for frame in frames:
        if not frame.strip() or _EXCEPTION.match(frame) or (engine.name and frame[0] != " " and "(" not in frame):
            break
        if method := _METHOD.match(frame):
            if not _NOT_THE_USERS.match(frame):
                source = _SOURCE.search(frame)
                name = f"{source[1]} ({method[1]})" if source else method[1]
                return _Place(name, is_before_decision=is_before_decision)
            engine = engine if engine.name else _Place(method[1], True, is_before_decision)
    return engine


def _thrown(name: str, place: _Place, times: str, line: str, editor: bool) -> Finding:
    message = f"The game threw {name} {times}{f' at {place.name[:200]}' if place.name else ''}."
    if place.in_engine:
        message += " Its stack trace is all in the engine and its packages, with no script of yours."
        fix = (
            "Check the Inspector for an empty or wrong field on the component that this code belongs to. If there is "
            "none, update that package."
        ) + " If the agent learns as it should, you can leave it." * (not place.is_before_decision)
    else:
        fix = (
            f"{'Mend that script' if place.name else 'Find what throws it'} "
            f"{'before you next press Play' if editor else 'and rebuild'}. The rest of the method is skipped "
            "each time, so observations or rewards may be missing."
            f"{'' if editor else ' A Development Build gives file and line.'}"
        )
    if place.is_before_decision and not place.in_engine and name.endswith("NullReferenceException"):
        fix += " With Vector Observation > Space Size at 0, the sensor that CollectObservations gets is null."
    return (_BeforeDecision if place.is_before_decision else Finding)(
        "script_exception", "warning", message, line[:300], fix
    )


def cause_before_symptom(found: list[Finding]) -> list[Finding]:
    """An agent that throws on the way to each decision does ask for one."""
    thrown = next((finding for finding in found if isinstance(finding, _BeforeDecision)), None)
    silence = next((finding for finding in found if finding.code == "no_decisions"), None)
    if not (thrown and silence):
        return found
    message = f"{thrown.message} That keeps every decision from reaching the trainer."
    cause = Finding(thrown.code, silence.severity, message, thrown.evidence, thrown.fix)
    return [cause if finding is silence else finding for finding in found if finding is not thrown]


def check_player_logs(logs: Iterable[Sequence[str]], whole: bool, editor: bool = False) -> Iterator[Finding]:
    counts: Counter[tuple[str, _Place]] = Counter()
    first: dict[tuple[str, _Place], str] = {}
    known: dict[str, None] = {}
    for lines in logs:
        for index, line in enumerate(lines):
            if _KNOWN.match(line):
                known[line[:300]] = None
            elif "Exception" in line and (thrown := _EXCEPTION.match(line)):
                kind = (thrown[1], _place(lines[index + 1 : index + 1 + _FRAMES_SEARCHED]))
                if kind[1].in_engine and kind[1].name.startswith("UnityEditor."):
                    continue  # a fault in one of the Editor's own windows does not touch the game
                # An exception whose stack trace is not written yet is counted with others of its type.
                kind = next((seen for seen in counts if not kind[1].name and seen[0] == kind[0]), kind)
                counts[kind] += 1
                first.setdefault(kind, line)
    explained = (look_up(unity.WHILE_PLAYING, line, "warning") for line in known)
    yield from {finding.fix: finding for finding in explained if finding}.values()
    for (name, place), count in counts.most_common(_KINDS_SHOWN):
        if look_up(unity.NO_CONNECTION, first[name, place], "error"):
            continue  # it is reported as the reason why the game cannot connect
        times = f"{'' if whole else 'at least '}{count} time{'s' * (count != 1)}"
        yield _thrown(name, place, times, first[name, place], editor)


def check_script_exceptions(facts: RunFacts) -> Sequence[Finding]:
    paths = facts.player_logs if facts.thorough else facts.player_logs[:_GLANCED_LOGS]
    try:
        logs = tuple((path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths)
    except OSError:
        return ()
    max_bytes = _THOROUGH_BYTES // max(len(paths), 1) if facts.thorough else _GLANCE_BYTES
    return _in_player_logs(logs, max_bytes, facts.editor)


@lru_cache(maxsize=32)
def _in_player_logs(logs: tuple[tuple[Path, int, int], ...], max_bytes: int, editor: bool) -> tuple[Finding, ...]:
    # Our copy of the Editor's log may have been cut.
    whole = not editor and all(size <= max_bytes for _, size, _ in logs)
    return tuple(check_player_logs((last_lines(path, max_bytes)[0] for path, *_ in logs), whole, editor))
