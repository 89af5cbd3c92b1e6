import json
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import MCPError, types

from mlagents_mcp.tools.catalog import TOOLS
from support.client import Server
from support.runs import write_run


def described(schema):
    """The description of every argument, at any depth."""
    if isinstance(schema, dict):
        yield from (one.get("description") for one in schema.get("properties", {}).values())
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from described(inner)


def test_what_a_model_reads_is_complete_and_short(project):
    server = project.server
    tools = server.portal.call(server.client.list_tools).tools
    assert [tool.name for tool in tools] == list(TOOLS) and len(server.client.instructions.encode()) < 2000
    assert sum(len(tool.description) + len(json.dumps(tool.input_schema)) for tool in tools) < 35_000
    assert all(all(described(tool.input_schema)) and "anyOf" not in tool.input_schema for tool in tools)
    hints = {tool.name: tool.annotations for tool in tools}
    assert hints["get_run_status"].read_only_hint and hints["prune_runs"].destructive_hint
    assert not hints["force_training"].idempotent_hint


def test_a_client_of_the_older_handshake_is_served(project):
    write_run(project.results / "run")
    server = Server(project.env, project.root, mode="legacy")
    try:
        assert server.ok("check_completion", run_id="run")["succeeded"]
    finally:
        server.close()


def test_starting_imports_nothing_heavy():
    heavy = "{'numpy', 'scipy', 'matplotlib', 'optuna', 'onnx', 'torch', 'rich', 'google.protobuf'}"
    code = f"import sys, mlagents_mcp.server.app; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_runs_logs_and_configs_are_resources_whose_names_complete(project):
    project.train("wälk 1")
    write_run(project.results / "other")
    call, client = project.server.portal.call, project.server.client

    def read(uri):
        return call(client.read_resource, uri).contents[0].text

    uris = {resource.name: str(resource.uri) for resource in call(client.list_resources).resources}
    assert json.loads(read(uris["wälk 1"]))["status"] == "completed" and json.loads(read(uris["runs"]))["total"] == 2
    assert "Step: 2000" in read(uris["wälk 1"] + "/log")
    assert read(uris["seeker.yaml"]) == (project.root / "config/seeker.yaml").read_bytes().decode()
    template = call(client.list_resource_templates).resource_templates[0].uri_template
    reference = types.ResourceTemplateReference(uri=template)
    assert call(client.complete, reference, {"name": "run_id", "value": "WÄ"}).completion.values == ["wälk 1"]
    (project.root / "private.yaml").write_text("a: 1")
    for uri in ("mlagents://runs/absent", "mlagents://configs/..%2Fprivate.yaml"):
        with pytest.raises(MCPError, match="There is no"):
            read(uri)


def test_each_prompt_takes_its_argument_and_names_real_tools(project):
    call, client = project.server.portal.call, project.server.client
    prompts = call(client.list_prompts).prompts
    assert len(prompts) == 4
    for prompt in prompts:
        text = call(client.get_prompt, prompt.name, {prompt.arguments[0].name: "{odd}"}).messages[0].content.text
        assert "`{odd}`" in text and sum(tool in text for tool in TOOLS) >= 2
        with pytest.raises(MCPError, match="needs"):
            call(client.get_prompt, prompt.name, {})


def test_the_cached_list_of_tools_is_the_same_as_a_fresh_one(project):
    fresh, cached = (server.portal.call(server.client.list_tools) for server in (project.serve() for _ in "12"))
    assert fresh == cached and list(Path(project.env["MLAGENTS_CACHE_DIR"], "tools").iterdir())
