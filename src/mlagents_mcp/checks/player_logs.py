"""Findings from Player logs, where C# exceptions go without the trainer ever hearing of them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.findings import Finding
from mlagents_mcp.host.text import last_lines

# At the start of a line only: Debug.Log prints stack traces too, and they are harmless.
_EXCEPTION = re.compile(r"((?:\w+\.)*\w*Exception)(?:: (.*)|$)")
_SOURCE = re.compile(r"(?: in |\(at )([^<>]+\.cs:\d+)")
_METHOD = re.compile(r"\s*(?:at )?([\w.+<>`\[\]]+[.:][\w<>.`]+) ?\(")
_NOT_THE_USERS = re.compile(r"\s*(?:at )?(?:\(wrapper|UnityEngine\.|Unity\.|System\.)")
_PADDED = re.compile(r"(?:Fewer|More) observations \(\d+\) made than vector observation size")
_FRAMES_SEARCHED = 12
_KINDS_SHOWN = 3
_GLANCE_BYTES = 128 * 1024  # of each Player log, for a status call
_THOROUGH_BYTES = 32 * 2**20  # of all of them together, for a diagnosis
_GLANCED_LOGS = 4


def _place(frames: Sequence[str]) -> str:
    for frame in frames:
        if not frame.strip() or _EXCEPTION.match(frame):
            break
        if (method := _METHOD.match(frame)) and not _NOT_THE_USERS.match(frame):
            source = _SOURCE.search(frame)
            return f"{source[1]} ({method[1]})" if source else method[1]
    return ""


def check_player_logs(logs: Iterable[Sequence[str]], whole: bool) -> Iterator[Finding]:
    counts: Counter[tuple[str, str]] = Counter()
    first: dict[tuple[str, str], str] = {}
    padded = ""
    for lines in logs:
        for index, line in enumerate(lines):
            if "Exception" in line and (thrown := _EXCEPTION.match(line)):
                kind = (thrown[1], _place(lines[index + 1 : index + 1 + _FRAMES_SEARCHED]))
                # An exception whose stack trace is not written yet is counted with others of its type.
                kind = next((known for known in counts if not kind[1] and known[0] == kind[0]), kind)
                counts[kind] += 1
                first.setdefault(kind, line)
            elif "observations (" in line and _PADDED.match(line):
                padded = line
    for (name, place), count in counts.most_common(_KINDS_SHOWN):
        times = f"{'' if whole else 'at least '}{count} time{'s' * (count != 1)}"
        yield Finding(
            "script_exception",
            "warning",
            f"The game threw {name} {times}{f' at {place[:200]}' if place else ''}.",
            first[name, place][:300],
            "Mend that script and rebuild. The rest of the method is skipped each time, so observations or rewards may "
            "be missing. A Development Build gives file and line.",
        )
    if padded:
        yield Finding(
            "shape_mismatch",
            "warning",
            "The agent's script adds another number of observations than its Behavior Parameters declare.",
            padded[:300],
            "Set Vector Observation > Space Size to the number of values that CollectObservations adds.",
        )


def check_script_exceptions(facts: RunFacts) -> Sequence[Finding]:
    paths = facts.player_logs if facts.thorough else facts.player_logs[:_GLANCED_LOGS]
    try:
        logs = tuple((path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths)
    except OSError:
        return ()
    return _in_player_logs(logs, _THOROUGH_BYTES // max(len(paths), 1) if facts.thorough else _GLANCE_BYTES)


@lru_cache(maxsize=32)
def _in_player_logs(logs: tuple[tuple[Path, int, int], ...], max_bytes: int) -> tuple[Finding, ...]:
    whole = all(size <= max_bytes for _, size, _ in logs)
    return tuple(check_player_logs((last_lines(path, max_bytes)[0] for path, *_ in logs), whole))
