"""Findings about the trainer's Python environment, and how it pairs with the Unity package."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mlagents_mcp.base.codes import FindingCode
from mlagents_mcp.base.findings import Finding, Severity
from mlagents_mcp.checks.causes import recognise
from mlagents_mcp.checks.causes.fixes import PAIR_FIX, REINSTALL
from mlagents_mcp.trainer.releases import numbers
from mlagents_mcp.unity.package import Package

_FIRST_FOR_PACKAGE_2 = (0, 26)


def check_environment(answer: dict[str, Any]) -> Iterator[Finding]:
    versions = answer["versions"]
    installed = ", ".join(
        f"{name} {versions.get(name)}" for name in ("python", "mlagents", "torch", "numpy", "protobuf")
    )
    faults: tuple[tuple[FindingCode, str, str], ...] = (
        ("trainer_broken", answer["import_error"], "The trainer cannot be imported."),
        ("export_broken", answer["export_error"], "The trainer cannot write ONNX, so it would fail at its first save."),
    )
    for code, trace, message in faults:
        if trace:
            known = recognise(trace, trace, versions)
            # The trial export is the first use of torch, so it also meets the faults of numpy and of the GPU.
            if known is None or known.code not in (code, "trainer_broken", "device_unavailable"):
                known = Finding(
                    code, "error", message, "", f"Reinstall the package that the evidence names. {REINSTALL}"
                )
            yield replace(known, evidence=f"{trace.strip()[-400:]}\n{installed}")
            return


def _major(version: str | None) -> str:
    return (version or "").partition(".")[0]


def check_api(game: str | None, versions: dict[str, Any], severity: Severity, source: str) -> Iterator[Finding]:
    trainer = versions.get("communication_api")
    if game and trainer and _major(game) != _major(trainer):
        evidence = f"{source} speaks communication API {game}; mlagents {versions['mlagents']} speaks {trainer}."
        yield Finding("version_mismatch", severity, "The game and the trainer cannot talk.", evidence, PAIR_FIX)


def check_package(package: Package, versions: dict[str, Any], editor: bool, visual: bool) -> Iterator[Finding]:
    name = f"com.unity.ml-agents {package.version or package.source}"
    if package.problem:
        fix = "Open Window > Package Manager in Unity, and add ML Agents again."
        yield Finding("version_mismatch", "warning", "The Unity package cannot be examined.", package.problem, fix)
    # A build may be older than the project beside it.
    yield from check_api(package.api_version, versions, "error" if editor else "warning", name)
    trainer = versions.get("mlagents")
    if _major(package.version) == "1" and numbers(trainer) >= _FIRST_FOR_PACKAGE_2:
        yield Finding(
            "version_mismatch",
            "warning",
            "The game can train, but its Unity package cannot run the models that this trainer writes.",
            f"{name} reads models of version 2; mlagents {trainer} writes version 3.",
            "In Unity, update ML Agents to 2.0.1 or later in Window > Package Manager.",
        )
    if trainer and package.channels_first is not None and package.channels_first != (_major(trainer) != "0"):
        yield Finding(
            "version_mismatch",
            "warning" if visual else "info",
            "The Unity package and the trainer lay out camera and grid observations differently. "
            "Vectors are unaffected.",
            f"{name} with mlagents {trainer}.",
            PAIR_FIX,
        )
