"""Miniature nights with one mishap each. Usage: python benchmarks/nights.py [SEED...]"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mlagents_mcp.trainer import install
from support.inbox import open_inbox
from support.nights import Mishap, run_night

_NIGHTS = 100
_REAL_EVERY = 10
_BUSY_PERCENT = 80  # nights run side by side, but one that has no core cannot be on time
_SECONDS_BETWEEN = 4


def main(seeds: list[int]) -> int:
    prefix = install.install(print)
    with tempfile.TemporaryDirectory() as scratch, open_inbox() as inbox, ThreadPoolExecutor(len(seeds)) as pool:
        inbox.answering.set()

        def is_sound(seed: int) -> bool:
            mishap = Mishap.drawn(seed, is_real=seed % _REAL_EVERY == 0)
            faults, share = run_night(Path(scratch, f"night{seed}"), prefix, Path(scratch, "cache"), inbox, mishap)
            faults += ["It was late."] if share > 1 else []
            print(f"{seed}: {mishap} took {share:.0%} of {mishap.minutes} min. {' '.join(faults) or 'ok'}", flush=True)
            return not faults

        nights = []
        for seed in seeds:
            while psutil.cpu_percent(_SECONDS_BETWEEN) > _BUSY_PERCENT:
                time.sleep(1)
            nights.append(pool.submit(is_sound, seed))
        sound = sum(night.result() for night in nights)
    print(f"{sound} of {len(seeds)} nights ended on time with the right outcome.")
    return sound < len(seeds)


if __name__ == "__main__":
    sys.exit(main(list(map(int, sys.argv[1:])) or list(range(_NIGHTS))))
