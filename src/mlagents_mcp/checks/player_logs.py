"""Findings from Player logs, where C# exceptions go without the trainer ever hearing of them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mlagents_mcp.findings import Finding

# At the start of a line only: Debug.Log prints stack traces too, and they are harmless.
_EXCEPTION = re.compile(r"((?:\w+\.)*\w*Exception)(?:: (.*)|$)")
_SOURCE = re.compile(r"(?: in |\(at )([^<>]+\.cs:\d+)")
_METHOD = re.compile(r"\s*(?:at )?([\w.+<>`\[\]]+[.:][\w<>.`]+) ?\(")
_NOT_THE_USERS = re.compile(r"\s*(?:at )?(?:\(wrapper|UnityEngine\.|Unity\.|System\.)")
_PADDED = re.compile(r"(?:Fewer|More) observations \(\d+\) made than vector observation size")
_FRAMES_SEARCHED = 12
_KINDS_SHOWN = 3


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
                # One whose frames are not written yet belongs with its like.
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
