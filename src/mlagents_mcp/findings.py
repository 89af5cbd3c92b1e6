"""A finding: one thing that is wrong or worth knowing, with its evidence and its fix."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["info", "warning", "error"]
Health = Literal["ok", "warning", "broken", "unknown"]

_WORST_FIRST: tuple[Severity, ...] = ("error", "warning", "info")


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity  # "error" only when the run certainly cannot train, or would lose something
    message: str
    evidence: str
    fix: str


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: _WORST_FIRST.index(finding.severity))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def health_of(findings: Iterable[Finding]) -> Health:
    severities = {finding.severity for finding in findings}
    return "broken" if "error" in severities else "warning" if "warning" in severities else "ok"
