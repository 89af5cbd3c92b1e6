import json
import subprocess
import sys
from pathlib import Path

import pytest

from mlagents_mcp.inside import probe

PYTHON = Path(sys.executable)


def ask_probe(folder, **request):
    (folder / "request.json").write_text(json.dumps(request))
    subprocess.run([PYTHON, probe.__file__, "request.json", "reply.json"], cwd=folder, capture_output=True)
    return json.loads((folder / "reply.json").read_text())


@pytest.mark.parametrize(
    ("source", "said"), [("raise TypeError('bad register')", "bad register"), ("import os; os._exit(9)", "ended")]
)
def test_the_probe_knows_versions_when_the_import_fails_or_crashes(tmp_path, monkeypatch, source, said):
    for name in ("mlagents", "mlagents-0.28.0.dist-info"):
        (tmp_path / name).mkdir()
    (tmp_path / "mlagents" / "__init__.py").write_text(source)
    (tmp_path / "mlagents-0.28.0.dist-info" / "METADATA").write_text("Name: mlagents\nVersion: 0.28.0\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    reply = ask_probe(tmp_path, task="environment")
    assert reply["versions"]["mlagents"] == "0.28.0"
    assert said in reply["import_error"]
    assert reply["source_folders"] == [str((tmp_path / "mlagents").resolve())]
    assert not (tmp_path / "mlagents" / "__pycache__").exists()
