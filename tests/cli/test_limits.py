"""Input past a limit is refused before it costs memory."""

import json
import subprocess
import sys

import pytest

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and memory limits")
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@linux
@pytest.mark.parametrize("command", [["config", "show"], ["campaign", "start"]], ids=" ".join)
@pytest.mark.parametrize("text", [BOMB, "a: " + "[" * 50_000, None], ids=["aliases", "nesting", "size"])
def test_a_file_past_a_limit_is_refused_under_a_memory_cap(project, command, text):
    path = project.root / "large.yaml"
    with path.open("w") as file:
        file.write(text) if text else file.truncate(4 * 10**9)
    capped = ["sh", "-c", 'ulimit -d 400000; exec "$@"', "sh", sys.executable, "-m", "mlagents_mcp"]
    done = subprocess.run([*capped, *command, path, "--json"], env=project.env, capture_output=True, timeout=120)
    assert json.loads(done.stdout)["code"] == "limit_exceeded" and not done.stderr
