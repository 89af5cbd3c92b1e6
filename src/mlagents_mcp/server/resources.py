"""Runs, logs and configs as MCP resources, and the completion of their names."""

from urllib.parse import quote, unquote

import anyio.to_thread
from mcp import MCPError, types

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools import calling
from mlagents_mcp.tools.catalog import TOOLS
from mlagents_mcp.tools.shortening import as_text

_SCHEME = "mlagents://"
_JSON, _TEXT, _YAML = "application/json", "text/plain", "application/yaml"
_MOST_LISTED = 100
_LOG_LINES = 200

_TEMPLATES = [
    ("runs/{run_id}", "run", "A run's status, health and reward.", _JSON),
    ("runs/{run_id}/log", "log", f"The last {_LOG_LINES} lines of the trainer's console.", _TEXT),
    ("runs/{run_id}/player-log", "player-log", "The Player logs, with repeats folded.", _TEXT),
    ("configs/{config_path}", "config", "A trainer config, as written.", _YAML),
]


class Resources:
    """The handlers for a project's MCP resource and completion requests."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def _names(self, argument: str) -> list[str]:
        if argument == "run_id":
            return sorted(name for name in self._project.run_ids() if name.isprintable())
        return self._project.config_names() if argument == "config_path" else []

    async def listing(self, _context: object, _params: object) -> types.ListResourcesResult:
        found = [types.Resource(uri=f"{_SCHEME}runs", name="runs", description="The newest runs.", mime_type=_JSON)]
        for argument, folder, mime_type in (("run_id", "runs", _JSON), ("config_path", "configs", _YAML)):
            names = (await anyio.to_thread.run_sync(self._names, argument))[-_MOST_LISTED:]
            for name in names:
                uri = f"{_SCHEME}{folder}/{quote(name, safe='')}"
                found.append(types.Resource(uri=uri, name=name, mime_type=mime_type))
        return types.ListResourcesResult(resources=found)

    async def templates(self, _context: object, _params: object) -> types.ListResourceTemplatesResult:
        found = [
            types.ResourceTemplate(uri_template=_SCHEME + path, name=name, description=description, mime_type=mime_type)
            for path, name, description, mime_type in _TEMPLATES
        ]
        return types.ListResourceTemplatesResult(resource_templates=found)

    async def complete(self, _context: object, params: types.CompleteRequestParams) -> types.CompleteResult:
        names = await anyio.to_thread.run_sync(self._names, params.argument.name)
        matching = [name for name in names if name.casefold().startswith(params.argument.value.casefold())]
        total = len(matching)
        completion = types.Completion(values=matching[:_MOST_LISTED], total=total, has_more=total > _MOST_LISTED)
        return types.CompleteResult(completion=completion)

    async def read(self, _context: object, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        try:
            text, mime_type = await anyio.to_thread.run_sync(self._read, str(params.uri))
        except Failure as failure:
            raise MCPError(types.INVALID_PARAMS, f"{failure.message} {failure.fix}") from None
        content = types.TextResourceContents(uri=params.uri, text=text, mime_type=mime_type)
        return types.ReadResourceResult(contents=[content])

    def _read(self, uri: str) -> tuple[str, str]:
        match [unquote(part) for part in uri.removeprefix(_SCHEME).split("/")]:
            case ["runs"]:
                return as_text(self._ask("list_runs")), _JSON
            case ["runs", run_id]:
                return as_text(self._ask("get_run_status", run_id=run_id)), _JSON
            case ["runs", run_id, ("log" | "player-log") as kind]:
                source = "trainer" if kind == "log" else "player"
                reply = self._ask("get_training_logs", run_id=run_id, source=source, last_n_lines=_LOG_LINES)
                return "\n".join(reply["log_lines"]), _TEXT
            case ["configs", *parts] if "/".join(parts) in self._project.config_names():
                from mlagents_mcp.trainer.config import document

                return document.read(self._project.config_file("/".join(parts))).text, _YAML
        raise Failure("resource_not_found", f"There is no resource {uri}.", "resources/list shows what there is.")

    def _ask(self, name: str, **given: object) -> dict[str, list[str]]:
        reply = calling.call(TOOLS[name], self._project, calling.parse_arguments(TOOLS[name], given), Progress())
        if "error" in reply:
            raise Failure(reply["code"], reply["error"], reply["fix"])
        return reply
