"""Runs checks in the trainer's own Python. A healthy environment's result is cached until it changes."""

import json
import os
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host.files import cache_file, modified, save_cache
from mlagents_mcp.host.locks import locked, machine_locks
from mlagents_mcp.host.processes import HOST
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer import devices
from mlagents_mcp.trainer.config import values
from mlagents_mcp.trainer.locate import Trainer
from mlagents_mcp.trainer.results import read_json
from mlagents_mcp.trainer.run_script import REINSTALL, script_process

_IMPORT_SECONDS = 300  # a first import of torch, under a virus scanner or from a network disk
_CACHE_KEY_VARIABLES = ("PYTHONPATH", devices.VISIBLE, "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION")
_CACHE_FORMAT = 2
_FAULTS = ("import_error", "card_error", "export_error")


def _run_probe(
    project: Project, trainer: Trainer, request: dict[str, Any], progress: Progress, device: str | None = "cpu"
) -> dict[str, Any]:
    with script_process(project, trainer, device) as running:
        reply = running.folder / "reply.json"
        if "config" in request:
            config = running.folder / "config.yaml"
            config.write_text(values.dump(request.pop("config")))
            request["config_path"] = str(config)
        child = running.start("probe.py", request, reply)
        for _ in progress.polling(_IMPORT_SECONDS, 0.05):
            progress.report(f"Checking the {request['task']} with the trainer's Python")
            if child.poll() is not None:
                break
        if answer := read_json(reply):
            return answer
        said = "\n".join(last_lines(running.log, 1000)[0])
        cause = f"gave no answer in {_IMPORT_SECONDS} s" if child.poll() is None else f"exited with {child.returncode}"
        raise Failure("trainer_broken", f"The trainer's Python, {trainer.python}, {cause}.", REINSTALL, evidence=said)


def _fingerprint(trainer: Trainer, answer: dict[str, Any]) -> list[float]:
    """Returns file times that change when a package is installed or removed, or the trainer is patched."""
    paths = [Path(trainer.python or ""), *map(Path, answer.get("search_path", []))]
    sources = (path for folder in answer.get("source_folders", []) for path in Path(folder).rglob("*.py"))
    return [*map(modified, paths), max(map(modified, sources), default=0.0)]


def examine_environment(project: Project, trainer: Trainer, device: str | None, progress: Progress) -> dict[str, Any]:
    """Returns the environment's versions and devices, and any error in importing, using the card or exporting."""
    env = {**os.environ, **devices.variables(device, os.environ)}
    cache = cache_file("probes", json.dumps([_CACHE_FORMAT, HOST, trainer.python, *map(env.get, _CACHE_KEY_VARIABLES)]))
    with locked(machine_locks(), str(cache)):  # launches that start together share one examination
        known = read_json(cache)
        if known and known.get("fingerprint") == _fingerprint(trainer, known):
            return known
        answer = _run_probe(project, trainer, {"task": "environment"}, progress, device)
        # A failure is never cached, because the fingerprint might not notice its fix, such as a new driver.
        card_missing = answer["versions"]["cuda"] and devices.wants_cuda(device) and "cuda" not in answer["devices"]
        if not any(answer[fault] for fault in _FAULTS) and not (card_missing and devices.cards()):
            save_cache(cache, answer | {"fingerprint": _fingerprint(trainer, answer)})
        return answer


def parser_error(project: Project, trainer: Trainer, config: dict[Any, Any], progress: Progress) -> str | None:
    """Returns the error that the trainer's own parser gives for the config, if any."""
    error: str | None = _run_probe(project, trainer, {"task": "config", "config": config}, progress)["error"]
    return error
