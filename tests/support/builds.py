"""Builds of the test player. `player.py` lists the switches; `python` is the trainer's."""

from pathlib import Path

from mlagents_mcp.host.launcher import write_launcher

PLAYER = Path(__file__).with_name("player.py")


def make_build(folder, python, name="Game", *switches):
    return write_launcher(folder / name, python, PLAYER, [str(switch) for switch in switches])


def make_small_game(project, game, source="mistakes.py"):
    """Returns the env_path of one of the games in that file."""
    (project.root / "builds").mkdir(exist_ok=True)
    build = write_launcher(project.root / "builds" / game, project.python, PLAYER.with_name(source), ["--game", game])
    return build.relative_to(project.root).as_posix()


def player_command(python, *switches):
    """Run with no port, the player takes the Editor's part."""
    return [str(part) for part in (python, PLAYER, *switches)]
