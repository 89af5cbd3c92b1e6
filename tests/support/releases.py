"""An earlier release from this repository's history, installed in an environment of its own."""

import compileall
import json
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

import mlagents_mcp
from mlagents_mcp.host.executables import in_environment

COMMITS = {"1.0.0": "d6a3dd4", "1.1.0": "d57d1c0"}
_CHECKOUT = Path(__file__).parents[2]


def export_package(commit, folder):
    """The package is pure Python, so these are the files of its wheel, and no network is needed to build one."""
    if not shutil.which("git"):
        pytest.skip("needs git, to install the earlier release")
    archive = folder / "release.zip"
    command = ["git", "-C", _CHECKOUT, "archive", "--output", archive, commit, "src/mlagents_mcp"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"needs commit {commit}, which a shallow clone lacks. git said: {done.stderr.strip()}")
    shutil.unpack_archive(archive, folder)
    compileall.compile_dir(folder / "src", quiet=1)
    return folder / "src/mlagents_mcp"


class Installation:
    """It borrows the dependencies of the Python that runs the tests."""

    def __init__(self, prefix, package):
        venv.create(prefix, symlinks=sysconfig.get_platform()[:3] != "win")
        self.python = in_environment(prefix, "python")
        (packages,) = (*prefix.glob("Lib/site-packages"), *prefix.glob("lib/*/site-packages"))
        (packages / "dependencies.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!a})\n")
        self._package = packages / "mlagents_mcp"
        shutil.copytree(package, self._package)
        # Were the checkout to win, every upgrade test would pass without an upgrade.
        where = [self.python, "-c", "import mlagents_mcp; print(ascii(mlagents_mcp.__file__))"]
        assert subprocess.check_output(where, text=True).strip() == ascii(str(self._package / "__init__.py"))

    def call(self, project, tool, /, **arguments):
        done = project.command("call", tool, json.dumps(arguments), python=self.python)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def upgrade(self):
        """Replaces the files under whatever is running from them, as `pip install --upgrade` does."""
        new = shutil.copytree(Path(mlagents_mcp.__file__).parent, self._package.with_name("new"))
        old = self._package.rename(self._package.with_name("old"))
        new.rename(self._package)
        shutil.rmtree(old)
