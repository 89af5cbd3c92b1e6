import shutil
import sys
from pathlib import Path

import yaml

from mlagents_mcp.trainer import demo_project

PYTHON = Path(sys.executable)


def test_the_demo_project_mends_its_build_and_keeps_an_edited_config(tmp_path):
    demo = demo_project.create(tmp_path, PYTHON)
    config = tmp_path / demo.config_path
    assert list(yaml.safe_load(config.read_bytes())["behaviors"]) == [demo.behavior_name]
    config.write_text("mine")
    shutil.rmtree(tmp_path / "builds")
    assert demo_project.create(tmp_path, PYTHON) == demo
    assert config.read_text() == "mine"
    assert (tmp_path / demo.env_path).exists()
