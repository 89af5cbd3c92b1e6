"""What the relay costs, against a trainer that has the Editor to itself."""

import os
import re
from collections.abc import Iterator
from statistics import median
from unittest import mock

from measuring import Row, scratch_project

from mlagents_mcp.runs.view.run import Run
from support.builds import player_command
from support.campaigns import finish
from support.unity_project import press_play
from support.workspace import Workspace

_PAIRS = 3
# The pause in each step that brings a game of so many agents to about 1,000 steps a second, and the steps of a run.
_GAMES = {16: (0.011, 8000), 4: (0.0015, 6000)}


def _speed(project: Workspace, run_id: str) -> float:
    curve = Run.named(project.settings, run_id).curves("Seeker").scalars["Policy/Entropy"]
    return (curve.steps[-1] - curve.steps[0]) / (curve.times[-1] - curve.times[0])


def _waits(project: Workspace) -> float:
    return max(map(float, re.findall(r"waited: (.*)", (project.root / "editor.log").read_text())), default=0.0)


def _compare(project: Workspace, agents: int) -> tuple[float, float, float, float]:
    """Returns the speed without the relay, that with it, and the Editor's longest wait without and with it."""
    pause, steps = _GAMES[agents]
    switches = ["--agents", agents, "--slow", pause, "--own-log", project.root / "editor.log"]
    config = project.config(max_steps=steps, summary_freq=1000, checkpoint_interval=steps)
    run_ids = [f"{agents}-{number}" for number in range(_PAIRS)]
    waits = []
    for run_id in run_ids:
        project.launch(f"alone-{run_id}", config_path=config, env_path=None)
        project.spawn(*player_command(project.python, *switches)).wait()
        project.finish(f"alone-{run_id}")
        waits.append(_waits(project))
    jobs = [project.job(run_id, config_path=config, env_path="") for run_id in run_ids]
    project.server.ok("start_campaign", name=f"queue-{agents}", jobs=jobs)
    press_play(project, *switches).wait()
    assert finish(project, f"queue-{agents}")["status"] == "completed"
    alone, relayed = (median(_speed(project, stem + run_id) for run_id in run_ids) for stem in ("alone-", ""))
    return alone, relayed, max(waits), _waits(project)


def measure() -> Iterator[Row]:
    with scratch_project(real_trainer=True) as project, mock.patch.dict(os.environ, project.env):
        results = {agents: _compare(project, agents) for agents in _GAMES}
    ratios = {agents: relayed / alone for agents, (alone, relayed, *_) in results.items()}
    measured = ", and ".join(
        f"{ratio:.2f} times the {results[agents][0]:,.0f} steps a second of a single run with {agents} agents"
        for agents, ratio in ratios.items()
    )
    yield Row("Training in the Editor through the relay", measured, "At least 0.95", min(ratios.values()) >= 0.95)
    alone, relayed = (max(result[part] for result in results.values()) for part in (2, 3))
    measured = f"{relayed:.1f} s, where a single run keeps it waiting for {alone:.1f} s"
    yield Row(
        "The Editor's longest wait in a queue of three runs", measured, "At most twice that", relayed <= 2 * alone
    )
