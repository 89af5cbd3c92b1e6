"""A long run to read, and the time that TensorBoard's two loaders take over it."""

import random
import re
import subprocess
import time
from pathlib import Path

from mlagents_mcp.metrics.series import ENTROPY, EPISODE_LENGTH, REWARD
from support.events import append_events, write_events

BEHAVIOR = "Bench"
SUMMARY_FREQ = 10_000

_START, _GAP = 1_700_000_000.0, 10.0
_BUCKETS = 570  # With the ten scalars, 9.8 KB a summary.
_OTHER_TAGS = (
    EPISODE_LENGTH,
    ENTROPY,
    "Policy/Extrinsic Reward",
    "Policy/Extrinsic Value Estimate",
    "Policy/Learning Rate",
    "Policy/Epsilon",
    "Policy/Beta",
    "Losses/Policy Loss",
    "Losses/Value Loss",
)
_SECONDS_IN = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}
# Counted here, because reading the run to find its last step would warm the cache that is being measured.
_written: dict[Path, int] = {}


def make_run(run_folder: Path, summaries: int) -> None:
    """4,500 summaries make 44 MB."""
    write_events(run_folder / BEHAVIOR, [], start=_START, settings="\ttrainer_type:\tppo")
    _written[run_folder] = 0
    _append(run_folder, summaries)


def append_summary(run_folder: Path) -> None:
    """To a run that this process made."""
    _append(run_folder, 1)


def accumulator_seconds(run_folder: Path) -> float:
    """TensorBoard's Python reader with its default settings, not counting its import."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    began = time.perf_counter()
    EventAccumulator(str(run_folder / BEHAVIOR)).Reload().Scalars(REWARD)
    return time.perf_counter() - began


def rust_loader_seconds(run_folder: Path) -> float:
    """One load cycle with checksums, by the loader's own clock: its start and its replies are not counted."""
    import tensorboard_data_server

    command = [tensorboard_data_server.server_binary(), "--logdir", str(run_folder), "--checksum", "--reload", "once"]
    command += ["--host", "127.0.0.1", "--port", "0", "--die-after-stdin", "--verbose"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as loader:
        try:
            for line in loader.stderr:
                if took := re.search(r"Finished load cycle \(([\d.]+)(s|ms|µs)\)", line):
                    return float(took[1]) * _SECONDS_IN[took[2]]
        finally:
            loader.kill()
    raise RuntimeError("tensorboard-data-server ended before it had loaded the run.")


def _append(run_folder: Path, count: int) -> None:
    done = _written[run_folder]
    noise = random.Random(done)
    steps = [SUMMARY_FREQ * (done + n + 1) for n in range(count)]
    episodes = {step: [step / (step + 5e6) + noise.gauss(0, 0.3) for _ in range(8)] for step in steps}
    summaries = (
        (step, {REWARD: sum(rewards) / len(rewards), **{tag: noise.random() for tag in _OTHER_TAGS}})
        for step, rewards in episodes.items()
    )
    (path,) = (run_folder / BEHAVIOR).iterdir()
    append_events(path, summaries, start=_START + _GAP * done, gap=_GAP, episodes=episodes, buckets=_BUCKETS)
    _written[run_folder] += count
