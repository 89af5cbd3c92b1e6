"""Answers one question about the trainer's environment: `python probe.py REQUEST.json REPLY.json`."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import io
import json
import os
import platform
import re
import sys
import tempfile
import traceback
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Iterator

metadata = importlib.import_module("importlib.metadata" if sys.version_info >= (3, 8) else "importlib_metadata")

PACKAGES = ("mlagents", "mlagents_envs", "torch", "numpy", "protobuf", "onnx", "grpcio", "setuptools")


def last_lines() -> str:
    return "\n".join(traceback.format_exc().strip().splitlines()[-8:])


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()


def version_of(package: str) -> str | None:
    try:
        return str(metadata.version(package))
    except metadata.PackageNotFoundError:
        return None


def source_folder(package: str) -> Path | None:
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).resolve().parent if spec and spec.origin else None


def in_source(package: str, file: str, pattern: bytes) -> str | None:
    """Reads a constant from a package's source, which works even when the package cannot be imported."""
    folder = source_folder(package)
    if folder is None or not (folder / file).is_file():
        return None
    found = re.search(pattern, (folder / file).read_bytes(), re.MULTILINE)
    return found[1].decode() if found else None


def export_a_model() -> None:
    """Exports a tiny network, to find out now whether ONNX export would fail after training."""
    from mlagents.trainers.model_saver.torch_model_saver import ModelSerializer
    from mlagents.trainers.settings import NetworkSettings
    from mlagents_envs import base_env

    # The package that holds the networks was renamed in 0.30.
    networks = importlib.import_module(ModelSerializer.__module__.rpartition(".")[0] + ".networks")
    sensor = base_env.ObservationSpec((4,), (base_env.DimensionProperty.NONE,), base_env.ObservationType.DEFAULT, "")
    spec = base_env.BehaviorSpec([sensor], base_env.ActionSpec(2, (3,)))
    actor = networks.SimpleActor(spec.observation_specs, NetworkSettings(), spec.action_spec)
    with tempfile.TemporaryDirectory() as folder:
        policy = SimpleNamespace(behavior_spec=spec, actor=actor, export_memory_size=0)
        ModelSerializer(policy).export_policy_model(os.path.join(folder, "model"))


def offered_devices() -> list[str]:
    import torch

    backends = {"cuda": torch.cuda, "mps": getattr(torch.backends, "mps", None), "xpu": getattr(torch, "xpu", None)}
    return ["cpu", *(name for name, backend in backends.items() if backend and backend.is_available())]


def first_card() -> dict[str, Any]:
    import torch

    return {"name": torch.cuda.get_device_name(0), "capability": torch.cuda.get_device_capability(0)}


def compute_on_card() -> None:
    """torch calls a card available even if it has no code for it, and fails only when it computes."""
    import torch

    square = torch.ones(2, 2, device="cuda")
    (square @ square).sum().item()


def makes_tensors_on(device: str) -> bool:
    """Releases up to 1.1.0 make their tensors on no other device than the CPU or a CUDA card."""
    from mlagents.torch_utils import set_torch_config, torch
    from mlagents.trainers.settings import TorchSettings

    try:
        set_torch_config(TorchSettings(device=device))
        return bool(torch.zeros(1).device.type == device)
    except Exception:
        return False


# Each task yields a reply before every risky step, so that the reply on disk is still true after a native crash.


def environment(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Reports package versions and devices, and whether the trainer imports and exports."""
    versions = {package: version_of(package) for package in PACKAGES}
    versions["communication_api"] = in_source("mlagents_envs", "environment.py", rb'API_VERSION = "([^"]+)"')
    versions["cuda"] = in_source("torch", "version.py", rb"^cuda\b.*= '([\d.]+)'")
    reply: dict[str, Any] = {
        "versions": {"python": platform.python_version(), **versions},
        "import_error": None,
        "card_error": None,
        "export_error": None,
        "devices": [],
        "unsupported_devices": [],
        "card": {"name": "graphics card", "capability": [0]},
        "search_path": [folder for folder in sys.path[1:] if folder],
        "source_folders": [str(folder) for folder in map(source_folder, PACKAGES[:2]) if folder],
    }
    yield {**reply, "import_error": "Python ended without a message while importing the trainer."}
    try:
        from mlagents.trainers import learn

        learn.parse_command_line([])  # Loads the trainer plugins, as every launch does.
        reply["devices"] = offered_devices()
    except (Exception, SystemExit):
        yield {**reply, "import_error": last_lines()}
        return
    if "cuda" in reply["devices"]:
        try:
            reply["card"] = first_card()
            yield {**reply, "card_error": "Python ended without a message while computing on the card."}
            compute_on_card()
        except Exception:
            yield {**reply, "card_error": last_lines()}
            return  # the export would use the card too
    yield {**reply, "export_error": "Python ended without a message while exporting a model."}
    try:
        export_a_model()
    except Exception:
        reply["export_error"] = last_lines()
    yield reply
    # This comes last, because the choice of a device cannot be undone.
    others = [device for device in reply["devices"] if device not in ("cpu", "cuda")]
    yield {**reply, "unsupported_devices": [device for device in others if not makes_tensors_on(device)]}


def config(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Reports whether the trainer's own parser accepts a config."""
    yield {"error": "Python ended without a message while reading the config."}
    complaints = io.StringIO()
    try:
        from mlagents.trainers import learn

        with contextlib.redirect_stderr(complaints):
            learn.parse_command_line([os.path.abspath(request["config_path"])])
    except SystemExit:
        yield {"error": complaints.getvalue().strip().rpartition("\n")[2]}
    except Exception as error:
        yield {"error": one_line(error)}
    else:
        yield {"error": None}


def main(request_path: str, reply_path: str) -> None:
    sys.dont_write_bytecode = True
    try:
        request = json.loads(Path(request_path).read_bytes())
        for reply in {"environment": environment, "config": config}[request["task"]](request):
            Path(reply_path).write_text(json.dumps(reply), encoding="utf-8")
    except Exception:
        Path(reply_path).write_text(json.dumps({"error": last_lines()}), encoding="utf-8")
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # torch takes a second to shut down
