"""How soon the server and the command line answer, and what the checks add to a launch."""

import sys
import time
from collections.abc import Iterator
from statistics import median

import anyio
from mcp import Client, StdioServerParameters
from measuring import Row, call_seconds, ms, scratch_project, seconds

from support.workspace import Workspace

_REPEATS = 15
_BARE_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("bare")
def echo(text: str, count: int = 1) -> str:
    return text
for number in range(30):
    server.add_tool(echo, name=f"echo_{number}")
server.run()
"""


async def _to_tool_list(project: Workspace, arguments: list[str]) -> float:
    began = time.perf_counter()
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, env=project.env)) as client:
        assert len((await client.list_tools()).tools) >= 30
        return time.perf_counter() - began


def measure() -> Iterator[Row]:
    with scratch_project(real_trainer=True) as project:
        servers = (["-m", "mlagents_mcp"], ["-c", _BARE_SERVER])
        pairs = [[anyio.run(_to_tool_list, project, one) for one in servers] for _ in range(_REPEATS)]
        ours, bare = map(median, zip(*pairs, strict=True))
        measured = f"{ours / bare:.2f} times a bare 30-tool SDK server ({ms(ours)}, {ms(bare)})"
        yield Row("Start to `tools/list`", measured, "1.3 times", ours <= 1.3 * bare)

        helped = median(seconds(lambda: project.command("--help")) for _ in range(_REPEATS))
        yield Row("`--help`", ms(helped), "500 ms", helped < 0.5)

        plan = {"name": "checks", "jobs": [project.job("run")], "dry_run": True}
        first, *later = (call_seconds(project.server, "start_campaign", **plan) for _ in range(_REPEATS))
        measured = f"{ms(median(later))}; the first time {ms(first)}"
        yield Row("The checks before a launch, once cached", measured, "1 s", median(later) < 1)
