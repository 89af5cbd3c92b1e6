"""Collects a config's findings, each tied to its key and line."""

from typing import Any

import yaml

from mlagents_mcp.base.codes import Code
from mlagents_mcp.base.findings import Finding, Severity, worst_first
from mlagents_mcp.trainer.config import nodes
from mlagents_mcp.trainer.config.document import Document, Keys, evidence
from mlagents_mcp.trainer.config.syntax import pasted_character, shorten

MAX_FINDINGS = 25  # of each severity


class Report:
    """The errors and warnings found in one config, up to a limit for each."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._found: dict[Severity, dict[Any, Finding]] = {"error": {}, "warning": {}}

    def error(self, keys: Keys, problem: str, fix: str) -> None:
        self.add("error", keys, problem, fix)

    def warning(self, keys: Keys, problem: str, fix: str, line: int | None = None) -> None:
        self.add("warning", keys, problem, fix, line)

    def is_full(self, severity: Severity) -> bool:
        return len(self._found[severity]) >= MAX_FINDINGS

    def add(
        self,
        severity: Severity,
        keys: Keys,
        problem: str,
        fix: str,
        line: int | None = None,
        kind: type[Finding] = Finding,
    ) -> None:
        if self.is_full(severity):
            return
        line = line or self.document.line_of(*keys) or 1
        if character := pasted_character(f"{keys[-1:] and keys[-1]}{self.spelling(keys)}"):
            fix = f"It has {character}: retype that as a plain character. {fix}"
        name = ".".join(shorten(key if str(key).isprintable() else ascii(key), 40) for key in map(str, keys))
        message = f"{name or self.document.path.name} (line {line}) {problem}."
        code: Code = "config_invalid" if severity == "error" else "config_suspect"
        where = evidence(self.document.path, self.document.text, line)
        finding = kind(code, severity, shorten(message, 450), where, shorten(fix, 450))
        # A mistake behind an alias is found once for each use, but is reported only once.
        self._found[severity].setdefault((line, keys[-1:], problem), finding)

    def spelling(self, keys: Keys, *, of_key: bool = False) -> str:
        """Returns a single value, or its key, as it was typed but without quotes."""
        trail = self.document.trail(*keys)
        node = nodes.target(trail[-1][0 if of_key else 1]) if keys and len(trail) == len(keys) else None
        return str(node.value) if isinstance(node, yaml.ScalarNode) else ""

    def findings(self) -> list[Finding]:
        return worst_first(finding for found in self._found.values() for finding in found.values())


def shown(value: Any) -> str:
    """Describes a value briefly, for use in a message."""
    if isinstance(value, dict | list):
        return "a section of keys" if isinstance(value, dict) else "a list"
    return "empty" if value is None else shorten(repr(value), 60)
