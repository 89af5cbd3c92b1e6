"""Usage: uv run python benchmarks [reading] [listing] [starting] [assets] [supervising] [scaling]
[evaluating] [sweeping] [training] [batching] [adapting] [relaying] [recording]

Prints the figures of docs/performance.md. With no name, all are run. Leave the machine otherwise idle.
"""

import importlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

NAMES = (
    "reading",
    "listing",
    "starting",
    "assets",
    "supervising",
    "scaling",
    "evaluating",
    "sweeping",
    "training",
    "batching",
    "adapting",
    "relaying",
    "recording",
)

if not set(sys.argv[1:]) <= set(NAMES):
    sys.exit(__doc__)
print("| Work | Measured | Target | Met |\n|---|---|---|---|")
for name in sys.argv[1:] or NAMES:
    for row in importlib.import_module(name).measure():
        print(f"| {row.work} | {row.measured} | {row.target} | {'yes' if row.met else '**no**'} |", flush=True)
