"""How much memory and how many cores the runs of a build have really taken."""

from collections.abc import Iterable
from contextlib import suppress

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.run_store import RunStore
from mlagents_mcp.trainer.arguments import GameSettings


class MeasuredUse:
    """Remembers the most that any run of each build has taken."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._most: dict[str | None, float] = {}
        self._cores: dict[tuple[str | None, int], float] = {}
        self.learn(project.run_ids())

    def learn(self, run_ids: Iterable[str]) -> dict[str, int]:
        """Takes these runs into account, and returns the peak memory of each."""
        peaks = {}
        for run_id in run_ids:
            with suppress(Failure):
                store = RunStore(self._project, self._project.results / run_id)
                if (record := store.read()) and record.attempts:
                    attempt = record.attempts[-1]
                    seen = attempt.outcome or store.heartbeat(attempt)
                    peaks[run_id] = seen.peak_memory if seen else 0
                    if attempt.ready:  # before that its players had not loaded
                        game = attempt.settings.game
                        each = peaks[run_id] / (game.num_envs + 1)
                        self._most[game.env_path] = max(self._most.get(game.env_path, 0), each)
                        used = max(self.cores(game) or 0, seen.peak_cores if seen else 0)
                        self._cores[game.env_path, game.num_envs] = used
        return peaks

    def memory(self, game: GameSettings) -> int | None:
        """Returns what such a run takes, or None if this build has not been trained yet."""
        return int(self._most.get(game.env_path, 0) * (game.num_envs + 1)) or None

    def cores(self, game: GameSettings) -> float | None:
        """Returns None if this build has not trained for long enough with this many players."""
        return self._cores.get((game.env_path, game.num_envs)) or None
