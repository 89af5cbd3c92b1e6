"""Recognising an exception by its kind. Each pattern covers the wordings of several releases and libraries."""

import re
from typing import NamedTuple

from mlagents_mcp.codes import FindingCode
from mlagents_mcp.findings import Finding

REINSTALL = "Or run `mlagents-mcp install-trainer` for a set that works, and unset your own trainer setting."
NEVER_CONNECTED_FIX = (
    "In the Editor, press Play after the run is ready. For a build, check that its first scene holds an agent whose "
    "Behavior Type is Default, that it needs no click to start, and on a server pass no_graphics. "
    "get_training_logs(source='player') shows what the player did."
)
NO_DECISIONS_FIX = (
    "Add a Decision Requester component to the agent, or call RequestDecision() in its script, and set "
    "Behavior Parameters > Behavior Type to Default. Check that the agent is active and Time.timeScale is not 0."
)
NAN_FIX = (
    "Look in the agent's script for a division by zero, a normalized zero vector, Acos or Sqrt out of range, or "
    "physics that explodes, and clamp the value. Then start again from a checkpoint from before it (init_from)."
)


class Cause(NamedTuple):
    """A kind of exception, with the finding that it stands for."""

    code: FindingCode
    pattern: str  # against the exception's own line
    message: str
    fix: str
    frames: str = ""  # must also be found in the traceback


_IMPORT = "The trainer cannot be imported"
_CAUSES = [
    Cause(
        "resources_low",
        r"No space left on device|not enough space on the disk|Disk quota exceeded|PytorchStreamWriter failed",
        "The disk is full.",
        "Free some space (prune_runs shows what can go), then resume_training.",
    ),
    Cause(
        "resources_low",
        r"MemoryError|out of memory|Cannot allocate memory|can't allocate memory|paging file is too small",
        "The trainer ran out of memory.",
        "Lower num_envs, buffer_size, batch_size or the size of camera observations, then resume_training.",
    ),
    Cause(
        "trainer_broken",
        r"Descriptors can ?not (not )?be created|cannot import name 'builder'|protobuf.*VersionError",
        f"{_IMPORT}: its protobuf has the wrong version.",
        f"In its environment run: pip install protobuf==3.20.3. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"numpy.*(binary incompatibility|size changed|failed to import|has no attribute)|_ARRAY_API|Numpy is not avail",
        f"{_IMPORT}: its numpy does not fit its other packages.",
        f"In its environment run: pip install numpy==1.23.5. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"No module named '(pkg_resources|distutils)",
        f"{_IMPORT}: it needs an older setuptools.",
        f"In its environment run: pip install setuptools==69.5.1. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"cygrpc|_CFRelease|incompatible architecture",
        f"{_IMPORT}: its grpcio was not built for this processor.",
        f"In its environment run: pip install --force-reinstall --only-binary :all: grpcio==1.47.5. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"Invalid first argument to .register",
        f"{_IMPORT}: it is an old release on a newer Python. pip picks 0.28.0 when Python is past 3.10.12.",
        f"Make an environment with Python 3.10.12 and install mlagents==1.1.0 in it. {REINSTALL}",
    ),
    Cause(
        "export_broken",
        r"onnxscript|Module onnx is not installed|No module named 'onnx|OnnxExporterError",
        "The trainer cannot write ONNX models: onnx is missing or torch is too new.",
        "In its environment run: pip install torch==2.5.1 onnx==1.15.0. Then resume_training; "
        "the .pt weights are kept.",
    ),
    Cause(
        "device_unavailable",
        r"on the same device|can't convert cuda\S* device type tensor",
        "Tensors ended up on two devices.",
        "Set threaded: false in the config, or pass torch_device='cpu'.",
    ),
    Cause(
        "device_unavailable",
        r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|CUDA (error|driver)|device string|libtorch_cuda"
        r"|torch\.cuda\.\w+ not available|not linked with support for|Invalid device",
        "The torch device cannot be used.",
        "Pass torch_device='cpu', or install a build of torch for your GPU. check_setup lists the usable devices.",
    ),
    Cause(
        "version_mismatch",
        r"communication API version is not compatible|API number is not compatible|Decompressed observation did not",
        "The game's ML-Agents package and the trainer do not pair.",
        "Use releases that belong together (package 3.x or 4.x with mlagents 1.1.0, 2.x with 0.30.0), then rebuild.",
    ),
    Cause(
        "behavior_mismatch",
        r"behavior name .* has not been specified|must have either a .default. section",
        "The game has a behavior that the config does not name.",
        "Make the key under `behaviors:` equal to Behavior Parameters > Behavior Name, letter for letter.",
    ),
    Cause(
        "build_missing",
        r"does not match any environments",
        "The trainer found no build at env_path.",
        "Give the path of the built program, relative to the project root. Leave env_path out to train in the Editor.",
    ),
    Cause(
        "build_unrunnable",
        r"permissions are set correctly|Exec format error|not a valid Win32 application|Bad CPU type",
        "The build cannot be started on this machine.",
        "Give it execute permission (chmod -R 755), and check that it was built for this system and processor.",
    ),
    Cause(
        "port_in_use",
        r"UnityWorkerInUseException|Address already in use|Only one usage of each socket",
        "The trainer's port is taken.",
        "Stop what holds it (cleanup_processes ends our leftovers), or leave base_port out.",
    ),
    Cause(
        "nan_values",
        r"provided had (NaN|Infinite)|NaN action|contains either .inf., .nan.|found invalid values",
        "A NaN or infinite value reached the trainer.",
        NAN_FIX,
    ),
    Cause(
        "demo_invalid",
        r"[Dd]emonstration|\.demo\b",
        "A demonstration file is missing or does not fit the agent.",
        "Check demo_path, relative to the project root. Record again if observations or actions have changed.",
    ),
    Cause(
        "init_invalid",
        r"UnpicklingError|Could not initialize from|No such file.*\.pt\b|PytorchStreamReader|Weights only load",
        "The weights to start from are missing or are not a checkpoint.",
        "Use a .pt file and not an .onnx; export_model gives a run's init_path.",
    ),
    Cause(
        "config_invalid",
        r"TrainerConfigError|yaml\.\w+\.\w+Error|unrecognized arguments|: error: argument|num_envs must be 1",
        "The trainer rejected its config or arguments.",
        "check_setup(config_path) gives the line of each mistake.",
    ),
    Cause(
        "export_broken",
        r"^(?!Keyboard)",
        "The trainer failed while writing an ONNX model.",
        "In its environment run: pip install torch==2.5.1 onnx==1.15.0. Then resume_training; "
        "the .pt weights are kept.",
        frames=r"export_policy_model|torch[/\\]onnx",
    ),
    Cause(
        "config_invalid",
        r"^(ValueError|TypeError|KeyError|AttributeError)",
        "The trainer could not read a value in its config.",
        "check_setup(config_path) gives the line of each mistake.",
        frames=r"trainers[/\\]settings\.py|cattrs?[/\\]converters",
    ),
    Cause(
        "trainer_broken",
        r"ModuleNotFoundError|ImportError|DLL load failed|WinError (126|1114)",
        f"{_IMPORT}.",
        f"Install the package that the evidence names into its environment. {REINSTALL}",
    ),
]


def recognise(line: str, frames: str = "") -> Finding | None:
    """Returns the finding for the first known cause that the exception matches."""
    for cause in _CAUSES:
        if re.search(cause.pattern, line) and re.search(cause.frames, frames):
            return Finding(cause.code, "error", cause.message, line[-600:], cause.fix)
    return None
