"""What the plugin needs to adapt starting weights. A checkpoint does not say which sensors it was trained with."""

import glob
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.unity.signature import read_signature


def sensors_of(project: Project, weights: Path) -> list[dict[str, Any]]:
    """From what the run's trainer reported, or else, without their names, from the nearest exported model."""
    store, behavior = RunStore(project, weights.parent.parent), weights.parent.name
    with suppress(Failure):
        record = store.read()
        for attempt in reversed(record.attempts if record else []):
            report = store.report(attempt)
            seen = report.behaviors.get(behavior) if report else None
            if seen and seen.observations and not (attempt.outcome and attempt.outcome.undone):
                return seen.observations
    siblings = sorted(weights.parent.glob(f"{glob.escape(behavior)}-*.onnx"))[:1]  # a killed run has no final model
    for model in (weights.with_suffix(".onnx"), weights.parent.with_name(f"{behavior}.onnx"), *siblings):
        with suppress(Failure, OSError):
            return [{"name": "", "shape": list(shape)} for shape in read_signature(model).observations]
    return []
