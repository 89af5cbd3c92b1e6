import json
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from mlagents_mcp.host import launcher

PYTHON = Path(sys.executable)
AWKWARD = ["two words", "é", 'it\'s "quoted"', "$(echo no)", "%PATH%", "back\\slash", ""]


@pytest.fixture
def echo(tmp_path):
    script = tmp_path / "é $(x) it's" / "echo.py"
    script.parent.mkdir()
    script.write_text("import json, sys\nprint(json.dumps(sys.argv[1:]))\nsys.exit(7)\n")
    return script


def test_a_launcher_passes_arguments_as_text_and_returns_the_exit_code(echo):
    build = launcher.write_launcher(echo.with_name("Game v1.2"), PYTHON, echo, AWKWARD)
    program = build / "Contents" / "MacOS" / "Game v1.2" if build.is_dir() else build
    result = subprocess.run([program, *AWKWARD], capture_output=True)
    assert build.stem == "Game v1.2"
    assert (json.loads(result.stdout), result.returncode) == (AWKWARD * 2, 7)


def test_a_windows_launcher_is_a_program_whose_zipped_script_runs_ours(echo, monkeypatch):
    monkeypatch.setattr(launcher, "sys", SimpleNamespace(platform="win32"))
    build = launcher.write_launcher(echo.with_name("Game"), PYTHON, echo, AWKWARD)
    assert (build.name, build.read_bytes()[:2], zipfile.is_zipfile(build)) == ("Game.exe", b"MZ", True)
    assert json.loads(subprocess.run([PYTHON, build, "more"], capture_output=True).stdout) == [*AWKWARD, "more"]


def test_a_mac_launcher_is_a_bundle(echo, monkeypatch):
    monkeypatch.setattr(launcher, "sys", SimpleNamespace(platform="darwin"))
    build = launcher.write_launcher(echo.with_name("Game"), PYTHON, echo)
    assert build.name == "Game.app"
    assert (build / "Contents" / "MacOS" / "Game").is_file()
