"""Creates a project for trying things without Unity, with a build of each bundled game and two configs."""

from dataclasses import dataclass
from pathlib import Path

from mlagents_mcp.host.files import write_atomically
from mlagents_mcp.host.launcher import write_launcher

_PLAYER = Path(__file__).parents[1] / "inside" / "player"

OTHER_GAMES = ("Race", "Harvest", "Rescue", "Track", "Nim", "Duel", "Corridor")

CONFIG = """\
# Sixteen agents each learn to walk to a target. The mean reward climbs from about -0.9 to about 0.9.
behaviors:
  Seeker:  # Must match the Behavior Name in the game.
    trainer_type: ppo
    max_steps: 30000  # Training ends after this many decisions, counted over all agents.
    summary_freq: 2000  # Steps between two points on the reward curve.
    checkpoint_interval: 10000  # Steps between two saved models.
    keep_checkpoints: 5
    time_horizon: 64  # An agent hands over its experience after this many steps, or when its episode ends.
    hyperparameters:
      learning_rate: 0.003  # Too low learns slowly; too high forgets what it learned.
      learning_rate_schedule: linear  # Falls to zero at max_steps.
      buffer_size: 1024  # Steps collected before each update of the policy.
      batch_size: 256  # Steps in each slice of that update.
      num_epoch: 3  # Passes over the buffer in each update.
      beta: 0.001  # Higher keeps the agent exploring for longer.
      epsilon: 0.2  # How far one update may move the policy.
      lambd: 0.9  # Lower trusts the value estimate more, and the rewards that followed less.
    network_settings:
      hidden_units: 32  # A model can only be resumed with the size that it was trained with.
      num_layers: 2
      normalize: false  # The observations already lie between -1 and 1.
    reward_signals:
      extrinsic:  # The rewards that the game gives.
        gamma: 0.9  # How much a later reward counts against one now.
        strength: 1.0
"""

RACE_CONFIG = """\
# Two teams race to a target. Each plays against earlier copies of itself, so judge it by ELO and by tournaments.
behaviors:
  Racer:
    trainer_type: ppo
    max_steps: 20000
    summary_freq: 1000
    checkpoint_interval: 4000
    keep_checkpoints: 10
    time_horizon: 64
    hyperparameters: {learning_rate: 0.003, buffer_size: 1024, batch_size: 256, beta: 0.001, lambd: 0.9}
    network_settings: {hidden_units: 32, num_layers: 2}
    reward_signals:
      extrinsic: {gamma: 0.9}
    self_play:
      save_steps: 2000  # Steps between two copies of the policy, which become its opponents.
      swap_steps: 1000  # Steps between two changes of opponent.
      team_change: 10000  # Steps until the other team takes its turn to learn.
"""


@dataclass(frozen=True)
class DemoProject:
    """The demo's config, build and behavior name. Paths are relative to the project's folder."""

    config_path: str
    env_path: str
    behavior_name: str


def create(folder: Path, python: Path) -> DemoProject:
    """Writes the demo, with builds that run in the trainer's `python`. An existing config is left as it is."""
    config = folder / "config" / "seeker.yaml"
    config.parent.mkdir(parents=True, exist_ok=True)
    for path, text in ((config, CONFIG), (config.with_name("race.yaml"), RACE_CONFIG)):
        if not path.exists():
            write_atomically(path, text.encode())
    scripts = folder / "builds" / "Seeker_Data" / "Managed"
    scripts.mkdir(parents=True, exist_ok=True)
    for source in _PLAYER.glob("*.py"):
        write_atomically(scripts / source.name, source.read_bytes())
    for name in OTHER_GAMES:
        write_launcher(folder / "builds" / name, python, scripts / "__main__.py", ["--game", name.lower()])
    build = write_launcher(folder / "builds" / "Seeker", python, scripts / "__main__.py")
    return DemoProject(config.relative_to(folder).as_posix(), build.relative_to(folder).as_posix(), "Seeker")
