"""A plugin that mlagents-learn loads through PYTHONPATH. It reports what the trainer loads, saves and plays.

It also applies the speed-ups and the improved learner, adapts starting weights, keeps self-play's opponents,
and changes how the game is connected.

A fault in reporting must never cost a run, so every hook keeps its errors to itself.
"""

from __future__ import annotations

import functools
import json
import os
import time
import warnings
from pathlib import Path
from typing import Any, Callable

from . import adapting, early, league, learning, loopback, relayed, speedups, workers
from .reporter import Reporter
from .speedups import threads

ATTEMPT_VARIABLE = "MLAGENTS_MCP_ATTEMPT"
TIMEOUT_VARIABLE = "MLAGENTS_MCP_TIMEOUT"
SPEEDUPS_VARIABLE = "MLAGENTS_MCP_SPEEDUPS"
LEARNER_VARIABLE = "MLAGENTS_MCP_LEARNER"
LEAGUE_VARIABLE = "MLAGENTS_MCP_LEAGUE"
EARLY_VARIABLE = "MLAGENTS_MCP_EARLY"
SECONDS_VARIABLE = "MLAGENTS_MCP_SECONDS"
THREADS_VARIABLE = "MLAGENTS_MCP_THREADS"


def tolerate_open_checkpoints() -> None:
    """Windows cannot delete a file that is open, and the trainer would crash when keep_checkpoints drops one."""
    from mlagents.trainers.policy.checkpoint_manager import ModelCheckpointManager

    original = ModelCheckpointManager.remove_checkpoint

    def remove(*args: Any, **kwargs: Any) -> None:
        for _ in range(100):
            try:
                original(*args, **kwargs)
                return
            except PermissionError:
                time.sleep(0.02)
        print("  mlagents-mcp kept an old checkpoint, because a program has it open.")

    ModelCheckpointManager.remove_checkpoint = staticmethod(remove)


def hook(owner: type, name: str, after: Callable[..., None], before: Callable[..., None] | None = None) -> None:
    original = getattr(owner, name)

    def safely(listener: Callable[..., None] | None, args: Any, kwargs: Any) -> None:
        try:
            if listener:
                listener(*args, **kwargs)
        except Exception as fault:
            # On one line and indented, so that nobody takes it for a traceback of the trainer's.
            print(f"  mlagents-mcp could not report {name}: {fault!r}")

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        safely(before, args, kwargs)
        result = original(*args, **kwargs)
        safely(after, args, kwargs)
        return result

    setattr(owner, name, hooked)


def speed_up(mode: str, most_threads: int, run_options: Any, reporter: Reporter) -> None:
    from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver

    def apply(factory: workers.Factory) -> workers.Factory:
        """Only now is the trainer's code as it will run, with whatever the user's own plugins have changed."""
        try:
            applied, skipped = speedups.apply(mode)
            reporter.speedups.update(applied=applied, skipped=skipped)
            reporter.update(None)
        except Exception as fault:
            print(f"  mlagents-mcp could not apply its speed-ups: {fault!r}")
            return factory
        return workers.after(functools.partial(speedups.apply_in_worker, applied), factory)

    def set_threads(saver: Any, *_: Any) -> None:
        if mode != "off":  # the largest of the run's networks decides
            size = run_options.behaviors[os.path.basename(saver.model_path)].hyperparameters.batch_size
            threads.use(max(threads.wanted(saver.policy, size, most_threads), reporter.speedups.get("threads", 1)))
        reporter.speedups.update(threads.in_use())

    workers.wrap_factory(apply)
    hook(TorchModelSaver, "register", set_threads)


def prepare_workers() -> None:
    loopback.apply()  # for a trainer that was changed to play in its own process
    timeout = os.environ.get(TIMEOUT_VARIABLE)
    relay = os.environ.get(relayed.VARIABLE)

    def prepare() -> None:
        loopback.apply()
        if timeout:
            workers.set_timeout(int(timeout))
        if relay:
            relayed.apply(relay)
        workers.resend_first_parameters()

    workers.wrap_factory(functools.partial(workers.after, prepare))


def register(run_options: Any) -> list[Any]:
    """The entry point. The trainer expects stats writers from it, and gets none."""
    # torch warns at each call of torch.load, and the trainer's own call has said it once.
    warnings.filterwarnings("ignore", category=FutureWarning, module=__name__)
    try:
        prepare_workers()
        from mlagents.trainers.model_saver.torch_model_saver import TorchModelSaver

        folder = Path(run_options.checkpoint_settings.write_path, ".mlagents-mcp")
        reporter = Reporter(folder, int(os.environ[ATTEMPT_VARIABLE]))
        asked = reporter.report.with_name("adapt.json")
        adapting.install(json.loads(asked.read_bytes())["weights"] if asked.exists() else {}, reporter.update)
        speed_up(os.environ[SPEEDUPS_VARIABLE], int(os.environ[THREADS_VARIABLE]), run_options, reporter)
        hook(TorchModelSaver, "register", reporter.registered)
        hook(TorchModelSaver, "_load_model", reporter.loaded, reporter.loading)
        hook(TorchModelSaver, "save_checkpoint", reporter.saved)
        hook(TorchModelSaver, "copy_final_model", reporter.finished)
        tolerate_open_checkpoints()
        reporter.update(None)
        learning.install(os.environ[LEARNER_VARIABLE], float(os.environ[SECONDS_VARIABLE] or 0), reporter.update)
        league.install(folder / "league", bool(os.environ.get(LEAGUE_VARIABLE)))
        if os.environ.get(EARLY_VARIABLE):
            early.install()
    except Exception as fault:
        print(f"  mlagents-mcp goes by the trainer's files, because its plugin does not fit this trainer: {fault!r}")
    return []
