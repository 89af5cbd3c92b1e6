"""Exceptions that come from the trainer's Python packages. Each row blames the package that has to change."""

from mlagents_mcp.checks.causes.cause import Cause
from mlagents_mcp.checks.causes.fixes import REINSTALL

_EXPORT_FIX = "In its environment run: pip install {export}. Then resume_training; the .pt weights are kept."
# The package of the innermost frame, leaving out those whose version the trainer fixes.
_CALLER = r"(?s).*-packages>?[/\\](?!numpy|google|mlagents)(\w+)[/\\]"


def _install(pattern: str, problem: str, requirement: str, frames: str = "") -> Cause:
    fix = f"In its environment run: pip install {requirement}. {REINSTALL}"
    return Cause("trainer_broken", pattern, f"The trainer cannot run: {problem}.", fix, frames)


CAUSES = [
    _install(
        r"cannot import name 'runtime_version'|protobuf.*VersionError",
        "its TensorBoard is too new for the protobuf that ML-Agents needs",
        "{protobuf}",
        frames=r"-packages>?[/\\]tensorboard[/\\]compat[/\\]proto",
    ),
    Cause(
        "trainer_broken",
        r"cannot import name 'runtime_version'|No module named 'numpy\.(?:_core|exceptions|dtypes)"
        r"|'numpy' has no attribute '(?:exceptions|dtypes)'",
        "The trainer cannot run: its {0} is too new for the numpy and protobuf that ML-Agents needs.",
        f"Install an older {{0}} in its environment, and leave numpy and protobuf as they are. {REINSTALL}",
        frames=_CALLER,
    ),
    _install(
        r"Descriptors can ?not (?:not )?be created|from 'google\.protobuf|protobuf.*VersionError"
        r"|'google\.protobuf[\w.]*' has no attribute|including_default_value_fields|No module named 'google\b",
        "its protobuf is missing or has the wrong version",
        "{protobuf}",
    ),
    Cause(
        "trainer_broken",
        r"^(?!Keyboard)",
        "The trainer cannot run: TensorBoard found a TensorFlow in its environment, which fails to load.",
        f"ML-Agents does not need it, so in its environment run: pip uninstall tensorflow. {REINSTALL}",
        frames=r"-packages>?[/\\]tensorflow[/\\]",
    ),
    _install(
        r"Could not infer dtype of numpy|Numpy is not avail|expected np\.ndarray \(got numpy",
        "its torch was built for another version of numpy, and cannot read numpy's arrays",
        "{numpy} {torch}",
    ),
    _install(
        r"numpy.*(?:binary incompatibility|size changed|failed to import)|module 'numpy[\w.]*' has no attribute"
        r"|_ARRAY_API|removed in the NumPy|compiled (?:against API version|using NumPy)|from 'numpy"
        r"|No module named 'numpy",
        "its numpy does not fit its other packages",
        "{numpy}",
    ),
    _install(
        r"No module named '(?:pkg_resources|distutils)|'(?:distutils|pkgutil)' has no attribute|from 'pkg_resources'",
        "its setuptools is missing or has the wrong version",
        "{setuptools}",
    ),
    _install(
        r"has no attribute '_key'|'EntryPoints' object has no|^KeyError: 'mlagents\.",
        "its importlib-metadata is too new for this release of ML-Agents",
        "importlib-metadata==4.4",
    ),
    _install(r"'ml_dtypes' has no attribute|onnx_cpp2py_export", "its onnx cannot be loaded", "{onnx}"),
    _install(
        r"cygrpc|_CFRelease",
        "its grpcio was not built for this system and processor",
        "--force-reinstall --only-binary :all: grpcio==1.47.5",
    ),
    Cause(
        "trainer_broken",
        r"-packages>?/(\w+)/.*(?:incompatible|wrong) architecture",
        "The trainer cannot run: its {0} was built for another processor architecture.",
        f"Install {{0}} again with pip's --force-reinstall and --no-cache-dir. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"Invalid first argument to .register|'collections' has no attribute|from 'collections'"
        r"|_Union'|'_ForwardRef'",
        "The trainer cannot run: it is an old release on a newer Python. pip picks 0.28.0 when Python is past 3.10.12.",
        f"Make an environment with Python 3.10.12 and install mlagents==1.1.0 in it. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"cannot import name \S+ from 'typing'|No module named '_(?:bz2|lzma|ctypes|ssl|sqlite3)'",
        "The trainer cannot run: its Python is too old, or was built without a part of the standard library.",
        f"Make an environment with a complete {{environment}}. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"WinError (?:126|127|182|193|1114)\].*torch[/\\]+lib|DLL load failed while importing _C\b",
        "The trainer cannot run: Windows cannot load torch's libraries.",
        "Install the Microsoft Visual C++ Redistributable (x64). Then, in the trainer's environment, run: "
        f"pip install --force-reinstall --no-deps {{torch}}. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"^OMP: Error #15",
        "The trainer cannot run: two copies of the OpenMP library were loaded, as when conda and pip are mixed.",
        f"Install both numpy and torch with pip, in a new environment. {REINSTALL}",
    ),
    _install(
        r"No module named 'torch'|compatible version of PyTorch was not installed",
        "torch is missing or too old",
        "{torch}",
    ),
    _install(r"No module named 'yaml'", "PyYAML is not installed", "pyyaml"),
    _install(r"No module named 'PIL'", "Pillow is not installed", "pillow"),
    _install(r"No module named 'grpc'", "grpcio is not installed", "grpcio==1.47.5"),
    _install(r"No module named 'cattr|(?:from|module) 'cattrs?\b", "its cattrs is missing or too new", "{cattrs}"),
    _install(
        r"No module named 'mlagents|cannot import name .* from 'mlagents",
        "mlagents and mlagents-envs are incomplete, or are from different releases",
        "--force-reinstall --no-deps {mlagents}",
    ),
    Cause(
        "export_broken",
        r"Module onnx is not installed|No module named 'onnx'",
        "The trainer cannot write ONNX models: onnx is not installed.",
        _EXPORT_FIX.format(export="{onnx}"),
    ),
    Cause(
        "export_broken",
        r"onnxscript|No module named 'onnx|OnnxExporterError|Unsupported ONNX opset",
        "The trainer cannot write ONNX models: its torch does not fit.",
        _EXPORT_FIX,
    ),
]

WIDE = [
    Cause(
        "export_broken",
        r"^(?!Keyboard)",
        "The trainer failed while writing an ONNX model.",
        _EXPORT_FIX,
        frames=r"export_policy_model|torch[/\\]onnx",
    ),
    Cause(
        "trainer_broken",
        r"No module named '(\w+)'",
        "The trainer cannot run: {0} is not installed.",
        f"In its environment, pip install {{0}}, or the package that provides it under another name. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"(?:cannot import name \S+ from|No module named|AttributeError: (?:partially initialized )?module) '(\w+)",
        "The trainer cannot run: its {0} lacks something that another package needs, so it has the wrong version.",
        f"Run `pip check` in its environment, and install the version of {{0}} that is asked for. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"DistributionNotFound|VersionConflict|PackageNotFoundError",
        "The trainer cannot run: a package that it requires is missing or has the wrong version.",
        f"Install the requirement that the evidence names into its environment. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"ImportError|DLL load failed|WinError (?:126|1114)|cannot open shared object",
        "The trainer cannot run: its {0} cannot be loaded.",
        f"Install {{0}} again in its environment, with pip's --force-reinstall and --no-deps. {REINSTALL}",
        frames=_CALLER,
    ),
    Cause(
        "trainer_broken",
        r"ModuleNotFoundError|ImportError|DLL load failed|WinError (?:126|1114)|(?:incompatible|wrong) architecture",
        "The trainer cannot be imported.",
        f"Install the package that the evidence names into its environment. {REINSTALL}",
    ),
    Cause(
        "trainer_broken",
        r"^(?!Keyboard)",
        "The trainer died while it was being imported, so its packages do not fit together.",
        f"Run `pip check` in its environment. {REINSTALL}",
        frames=r'learn\.py", line \d+, in <module>\n\s+(?:from|import) |from mlagents\.trainers\.learn import',
    ),
]
