"""Findings, and the health that they add up to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from mlagents_mcp.base.codes import Code

Severity = Literal["info", "warning", "error"]
Health = Literal["ok", "warning", "broken", "unknown"]

_WORST_FIRST: tuple[Severity, ...] = ("error", "warning", "info")


class _AsText:
    """Makes pydantic treat a code as any text, so that a record can hold a code that a later release added."""

    @staticmethod
    def __get_pydantic_core_schema__(_source: Any, handler: Any) -> Any:
        return handler(str)


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong or worth knowing, with its evidence and its fix."""

    code: Annotated[Code, _AsText]
    severity: Severity  # "error" only when the run certainly cannot train, or would lose something
    message: str
    evidence: str
    fix: str


class UnknownOption(Finding):
    """A finding about a key in a config that the trainer does not know."""


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: _WORST_FIRST.index(finding.severity))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def health_of(findings: Iterable[Finding]) -> Health:
    severities = {finding.severity for finding in findings}
    return "broken" if "error" in severities else "warning" if "warning" in severities else "ok"
