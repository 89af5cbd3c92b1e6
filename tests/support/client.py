"""A real MCP client, which holds every reply to the envelope and its schema."""

import json
import sys
from contextlib import ExitStack
from functools import cache

import jsonschema
import psutil
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from mlagents_mcp.server.app import create_server
from mlagents_mcp.tools.catalog import TOOLS
from mlagents_mcp.tools.schemas import output_schema


def closed(schema):
    """A key that the schema does not declare is a fault of ours, though clients must allow it."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    shut = {key: closed(value) for key, value in schema.items()}
    return shut | {"additionalProperties": False} if "properties" in schema else shut


@cache
def _validator(tool):
    return jsonschema.Draft202012Validator(closed(output_schema(TOOLS[tool])))


def check_reply(tool, reply):
    _validator(tool).validate(reply)
    if "error" in reply:
        assert all(isinstance(reply[key], str) and reply[key] for key in ("error", "code", "fix")), reply


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


class Connection:
    def __init__(self, server, **options):
        self._stack = ExitStack()
        self.portal = self._stack.enter_context(start_blocking_portal())
        self.client = self._stack.enter_context(self.portal.wrap_async_context_manager(Client(server, **options)))

    def begin(self, tool, progress=None, /, **arguments):
        """A future of the raw result."""

        async def note(_done, _total, message):
            progress.append(message)

        callback = None if progress is None else note
        return self.portal.start_task_soon(lambda: self.client.call_tool(tool, arguments, progress_callback=callback))

    def raw(self, tool, /, **arguments):
        return self.begin(tool, **arguments).result(900)

    def __call__(self, tool, progress=None, /, **arguments):
        return reply_of(tool, self.begin(tool, progress, **arguments).result(900))

    def ok(self, tool, /, **arguments):
        reply = self(tool, **arguments)
        assert "error" not in reply, json.dumps(reply, indent=1)
        return reply

    def close(self):
        self._stack.close()


class ServerInProcess(Connection):
    """It costs nothing to start, and so serves all tests but those of the transport, kills and races."""

    def __init__(self, project):
        super().__init__(create_server(project))


class Server(Connection):
    """A server in a process of its own, on standard input and output."""

    def __init__(self, env, cwd, **options):
        before = set(psutil.Process().children())
        parameters = StdioServerParameters(command=sys.executable, args=["-m", "mlagents_mcp"], env=env, cwd=cwd)
        super().__init__(parameters, **options)
        (self.process,) = (
            child for child in set(psutil.Process().children()) - before if "mlagents_mcp" in child.cmdline()
        )

    def kill(self):
        self.process.kill()
        self.close()


def reply_of(tool, result):
    (text,) = (item.text for item in result.content if item.type == "text")
    reply = json.loads(text, parse_constant=_not_json)
    assert reply.get("code") != "internal_error", reply
    if result.is_error:
        assert result.structured_content is None
        assert not TOOLS[tool].legacy or reply["code"] in ("invalid_argument", "unknown_argument"), reply
    else:
        assert result.structured_content == reply
        assert TOOLS[tool].legacy or "error" not in reply
    check_reply(tool, reply)
    return reply
