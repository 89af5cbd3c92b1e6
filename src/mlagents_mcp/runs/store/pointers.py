"""Recognises a run whose files are Git LFS pointers, and so tell nothing of what the run holds."""

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.host.lfs import is_pointer
from mlagents_mcp.trainer.results import ResultFolder


def check_pointers(files: ResultFolder) -> list[Finding]:
    names = sorted(path.relative_to(files.path).as_posix() for path in files.trainer_files() if is_pointer(path))
    message = f"Run {files.path.name!r} has Git LFS pointers in place of some of its files."
    evidence = f"{len(names)} in all: {', '.join(names[:4])}."
    fix = "Run `git lfs pull` in the project, and try again."
    return [Finding("model_unreadable", "warning", message, evidence, fix)] if names else []


def refuse_if_pointers(files: ResultFolder) -> None:
    for found in check_pointers(files):
        raise Failure(found.code, found.message, found.fix, findings=[found])
