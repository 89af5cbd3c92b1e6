"""What timers.json tells of how a launch ended. The trainer writes it at every exit, but not when it is killed."""

from dataclasses import dataclass

from mlagents_mcp.trainer.results import ResultFolder, newest_launch, read_json


@dataclass(frozen=True)
class Exit:
    """How far a launch had come when the trainer exited."""

    stepped: bool
    waited: float  # seconds, for the game's first observations
    broken_off: bool  # by Ctrl-C, or by a game that could not be started


def last_exit(files: ResultFolder) -> Exit | None:
    """Returns None if the file is missing or damaged, or was left by an earlier launch than the last."""
    timers = read_json(files.timers_file)
    try:
        if float(timers["metadata"]["end_time_seconds"]) < newest_launch(files.path):
            return None
        parts = timers["children"]["TrainerController.start_learning"]["children"]
        waited = float(parts["TrainerController._reset_env"]["total"])
        return Exit("TrainerController.advance" in parts, waited, "trainer_threads" in parts)
    except (KeyError, TypeError, ValueError):
        return None


def started_at(files: ResultFolder) -> float | None:
    try:
        return float(read_json(files.timers_file)["metadata"]["start_time_seconds"])
    except (KeyError, TypeError, ValueError):
        return None
