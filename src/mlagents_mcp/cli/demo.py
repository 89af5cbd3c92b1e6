"""The command that runs a first training without Unity."""

import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import anyio
from cyclopts import Parameter
from mcp import Client, StdioServerParameters
from rich.live import Live

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.cli import render
from mlagents_mcp.cli.run_tool import FAILED
from mlagents_mcp.cli.watch import status_table
from mlagents_mcp.project.settings import Project
from mlagents_mcp.trainer import demo_project, install
from mlagents_mcp.trainer.locate import Trainer, find_trainer

_RUN_ID = "demo"
_SHOWN_ALREADY = ("plan", "runs", "leaderboard", "best", "caveats", "note", "timed_out")
_FOLDER_SETTINGS = ("MLAGENTS_RESULTS_DIR", "MLAGENTS_CONFIG_DIR")
_TRAINER_SETTINGS = (
    "MLAGENTS_LEARN",
    "MLAGENTS_VENV",
    "MLAGENTS_CONDA_ENV",
    "MLAGENTS_CONDA_PATH",
    "MLAGENTS_CACHE_DIR",
)


def _say(text: str) -> None:
    render.out.print(text, soft_wrap=True)


def _trainer() -> Trainer:
    """Finds the trainer, or installs one if none is found or configured."""
    project = Project.from_environment(os.environ)
    try:
        return find_trainer(project)
    except Failure:
        if project.learn or project.venv or project.conda_env:
            raise
    with render.errors.status("Installing a trainer, which takes about a minute"):
        install.install(render.errors.print)
    return find_trainer(project)


def demo(
    folder: Annotated[Path, Parameter(help="Where to make the demo project.")] = Path("mlagents-demo"),
    *,
    auto: Annotated[bool, Parameter(negative="", help="Show a night in miniature: measure, train, ship.")] = False,
    minutes: Annotated[float, Parameter(help="How long --auto may take.")] = 3,
) -> int:
    trainer, folder = _trainer(), folder.expanduser().resolve()
    if trainer.python is None:
        message = f"The demo's game runs in the trainer's Python, and {trainer} is a wrapper."
        raise Failure("trainer_opaque", message, "Set MLAGENTS_VENV to its environment, or take it off PATH.")
    game = demo_project.create(folder, Path(trainer.python))
    settings = {name: os.environ[name] for name in _TRAINER_SETTINGS if name in os.environ}
    # A trainer found near the working folder would not be found from the demo's.
    if trainer.found_by in ("PATH", "project", "MLAGENTS_VENV", "install-trainer"):
        settings["MLAGENTS_LEARN"] = trainer.command[0]
    settings["MLAGENTS_PROJECT_ROOT"] = str(folder)
    server = {"command": sys.executable, "args": ["-m", "mlagents_mcp"], "env": settings}
    if not (folder / ".mcp.json").exists():
        (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"mlagents": server}}, indent=2) + "\n")
    inherited = {name: value for name, value in os.environ.items() if name not in _FOLDER_SETTINGS}
    parameters = StdioServerParameters.model_validate(server | {"env": inherited | settings})
    _say(f"Sixteen agents learn to walk to a target, with {trainer}.")
    if auto:
        (folder / "Assets").mkdir(exist_ok=True)
        ended = anyio.run(_night, parameters, game, minutes)
        render.show("get_campaign", {key: value for key, value in ended.items() if key not in _SHOWN_ALREADY})
        if ended.get("status") != "completed":
            return FAILED
    else:
        exported = anyio.run(_train, parameters, game)
        if "error" in exported:
            render.show("force_training", exported)
            return FAILED
        _say(f"\nModel: {exported['final_model']}")
    _say(f"The project is {folder}. Start Claude Code there and ask about the run.")
    return 0


async def _call(client: Client, tool: str, **arguments: Any) -> dict[str, Any]:
    result = await client.call_tool(tool, arguments)
    reply: dict[str, Any] = result.structured_content or json.loads(getattr(result.content[0], "text", "{}"))
    return reply


async def _night(server: StdioServerParameters, game: demo_project.DemoProject, minutes: float) -> dict[str, Any]:
    shown = set()
    async with Client(server) as client:
        with render.errors.status("Asking the build for its behaviors"):
            reply = await _call(client, "improve_model", env_path=game.env_path, max_minutes=minutes, wait_timeout=0)
        name = reply.get("name")
        if "error" not in reply:
            _say(f"Ctrl-C leaves it going. `mlagents-mcp campaign stop {name}` in the demo's folder stops it.")
        while "error" not in reply:
            ended = (run for run in reply["runs"] if run["status"] != "running")
            runs = (
                f"  {run['run_id']}: {run['step']:,} steps" + f", score {run['score']}" * (run["score"] is not None)
                for run in ended
            )
            for line in (*runs, *reply["plan"]):
                if line not in shown:
                    shown.add(line)
                    _say(line)
            if reply["status"] != "running":
                break
            reply = await _call(client, "get_campaign", name=name, wait_timeout=2, limit=-1)
    return reply


async def _train(server: StdioServerParameters, game: demo_project.DemoProject) -> dict[str, Any]:
    async with Client(server) as client:
        call = partial(_call, client, run_id=_RUN_ID)
        launch = {"config_path": game.config_path, "env_path": game.env_path, "no_graphics": True}
        with render.errors.status("Checking the trainer and starting it"):
            reply = await call("force_training", **launch, wait_timeout=600)
        shown = 0
        with Live(console=render.out, auto_refresh=False) as live:
            while "error" not in reply:
                reply = await call("get_run_status", last_n_rewards=-1)
                for point in reply.get("reward_trend", [])[shown:]:
                    bar = "█" * max(1, round(15 * (point["value"] + 1.2)))
                    render.out.print(f"step {point['step']:>6,}  reward {point['value']:+.2f}  {bar}")
                    shown += 1
                live.update(status_table([reply | {"reward_trend": []}]), refresh=True)
                if reply["status"] != "running":
                    return await call("export_model" if reply["status"] == "completed" else "wait_for_first_metrics")
                await anyio.sleep(0.5)
        return reply
