"""A stand-in for mlagents-learn that prints a given console, writes a given Player log, and ends in a given way."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--run-id")
parser.add_argument("--results-dir")
options = parser.parse_known_args()[0]
case = json.loads(Path("replay.json").read_text(encoding="utf-8"))

logs = Path(options.results_dir, options.run_id, "run_logs")
logs.mkdir(parents=True, exist_ok=True)
if case.get("player_log"):
    (logs / "Player-0.log").write_text(case["player_log"], encoding="utf-8")
for path, text in case.get("files", {}).items():
    time.sleep(0.05)  # so that its time is later than the launch's
    Path(path).write_text(text, encoding="utf-8")
print(case["console"], flush=True)
if case["exit"] is None:
    time.sleep(600)
if case["exit"] < 0 and sys.platform != "win32":
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), -case["exit"])
sys.exit(case["exit"] if case["exit"] >= 0 else 128 - case["exit"])
