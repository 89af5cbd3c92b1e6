"""Stands in for the Unity Editor's program in batch mode: its documented flags, log lines, lock file and exit codes.

Usage: unity_program.py INSTALLATION.json FLAGS...   The file says what this Unity has, and how it misbehaves.
A script's line `// game: SWITCHES` says what the built game is like, in the switches of `player.py`.
"""

import argparse
import json
import re
import sys
import time
import uuid
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from mlagents_mcp.host.launcher import write_launcher

BEHAVIOR_PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"
PLAYERS = {"Windows64": ("win64", ".exe"), "OSXUniversal": ("osxuniversal", ".app"), "Linux64": ("linux64", ".x86_64")}

installation = json.loads(Path(sys.argv[1]).read_bytes())
parser = argparse.ArgumentParser(allow_abbrev=False)
for switch in ("-batchmode", "-quit"):
    parser.add_argument(switch, action="store_true", required=True)
parser.add_argument("-nographics", action="store_true")
for option in ("-projectPath", "-logFile", *(f"-build{name}Player" for name in PLAYERS)):
    parser.add_argument(option, type=Path)
parser.add_argument("-buildTarget", choices=[target for target, _ in PLAYERS.values()])
flags = parser.parse_args(sys.argv[2:])
project = flags.projectPath
with Path(sys.argv[1]).with_name("starts").open("a") as starts:
    starts.write(".")


def log(text):
    with flags.logFile.open("a", encoding="utf-8") as file:
        print(text, file=file)


def abort(text, code=1):
    log(f"\nAborting batchmode due to failure:\n{text}\n")
    sys.exit(code)


def resolve_packages():
    folders = []
    for name, source in json.loads((project / "Packages/manifest.json").read_bytes())["dependencies"].items():
        if source.startswith("file:"):
            folders.append(project / "Packages" / source.removeprefix("file:"))
            if not (folders[-1].is_file() or (folders[-1] / "package.json").is_file()):
                log(f"An error occurred while resolving packages:\n  Project has invalid dependencies:\n    {name}")
                sys.exit(1)
    (project / "Packages/packages-lock.json").write_text("{}")
    return folders


def import_assets(folders):
    (project / "Library").mkdir(exist_ok=True)
    for path in [path for folder in folders for path in folder.rglob("*") if path.suffix != ".meta"]:
        if not Path(f"{path}.meta").exists():
            Path(f"{path}.meta").write_text(f"fileFormatVersion: 2\nguid: {uuid.uuid4().hex}\n")
        entry = project / "Library" / re.search(r"guid: (\w+)", Path(f"{path}.meta").read_text())[1]
        if path.is_file() and not (entry.exists() and entry.read_text() == str(path.stat().st_mtime_ns)):
            log(f"Start importing {path.relative_to(project).as_posix()} using Guid({entry.name})")
            entry.write_text(str(path.stat().st_mtime_ns))


def compile_errors(pattern, message, scripts):
    lines = [
        f"{path.relative_to(project)}({number},7): error {message}"
        for path in scripts
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1)
        if re.search(pattern, line)
    ]
    log("\n".join(lines * 2))  # Unity prints each more than once
    return lines


def has_agents(scene):
    text = (project / scene).read_text("utf-8")
    prefabs = [path for path in project.glob("Assets/**/*.prefab") if BEHAVIOR_PARAMETERS in path.read_text("utf-8")]
    guids = [re.search(r"guid: (\w+)", Path(f"{path}.meta").read_text())[1] for path in prefabs]
    return any(guid in text for guid in (BEHAVIOR_PARAMETERS, *guids))


def build(scripts):
    ((name, output),) = [(name, path) for name in PLAYERS if (path := getattr(flags, f"build{name}Player"))]
    target, suffix = PLAYERS[name]
    assert output.suffix == suffix and flags.buildTarget == target
    settings = (project / "ProjectSettings/ProjectSettings.asset").read_text("utf-8")
    if target not in installation["modules"]:
        abort("Error building player because build target was unsupported")
    if re.search(r"scriptingBackend:\n(    .*\n)*    Standalone: 1", settings):
        abort("Error building Player: Currently selected scripting backend (IL2CPP) is not installed.")
    listed = (project / "ProjectSettings/EditorBuildSettings.asset").read_text("utf-8").partition("&1\n")[2]
    scenes = [entry["path"] for entry in yaml.safe_load(listed)["EditorBuildSettings"]["m_Scenes"] if entry["enabled"]]
    if not all((project / scene).is_file() for scene in scenes):
        abort("ArgumentException: A scene in the list is an incorrect path for a scene file.")
    log("DisplayProgressbar: Building Player")
    data = output / "Contents/Resources/Data" if suffix == ".app" else output.with_name(f"{output.stem}_Data")
    data.mkdir(parents=True)
    while Path(sys.argv[1]).with_name("hold").exists():
        time.sleep(0.1)
    missing = "CS0103: The name 'AssetDatabase' does not exist in the current context"
    if compile_errors("AssetDatabase", missing, [path for path in scripts if "Editor" not in path.parts]):
        log("Build Finished, Result: Failure.")
        abort("Error building Player because scripts had compiler errors")
    source = "".join(path.read_text("utf-8") for path in scripts)
    switches = " ".join(re.findall(r"// game: (.*)", source)).split()
    if not (scenes and has_agents(scenes[0])):
        switches = ["--never-connect"]
    (data / "globalgamemanagers").write_text(json.dumps({"scenes": scenes, "settings": settings, "source": source}))
    player = Path(__file__).with_name("player.py")
    made = write_launcher(output.with_suffix(""), Path(installation["python"]), player, switches)
    if suffix != ".app":
        made.replace(output)
    log("Build Finished, Result: Failure." if installation.get("fails_quietly") else "Build Finished, Result: Success.")


flags.logFile.write_text("[Licensing::Module] Error: Access token is unavailable; failed to update\n")
if not installation["licence"]:
    log("No valid Unity Editor license found. Please activate your license.")
    sys.exit(198)
(project / "Temp").mkdir(exist_ok=True)
try:
    with FileLock(project / "Temp/UnityLockfile", timeout=0):
        folders = [project / "Assets", *resolve_packages()]
        import_assets(folders)
        log("DisplayProgressbar: Compiling Scripts")
        scripts = [path for folder in folders for path in folder.rglob("*.cs")]
        if compile_errors("^#error", "CS1029: #error: 'broken'", scripts):
            abort("Scripts have compiler errors.")
        build(scripts)
except Timeout:
    print("It looks like another Unity instance is running with this project open.")
    sys.exit(1)
log("Exiting batchmode successfully now!")
