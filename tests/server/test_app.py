import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcp import MCPError, types

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.project.settings import Project
from mlagents_mcp.server import app
from mlagents_mcp.tools.catalog import TOOLS
from support.client import Connection, Server, reply_of
from support.interface import promised
from support.runs import write_run
from support.workspace import until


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
    read = [[tool.name, tool.description, tool.input_schema] for tool in tools]
    # Tools that are still to come get their share of the 45,000 characters for 40.
    assert len(json.dumps(read, separators=(",", ":"))) < 45_000 - 1000 * (40 - len(tools))
    assert [tool.name for tool in tools if not set(re.findall(r"\w+", tool.description)) & TOOLS.keys()] == []
    assert max(len(json.dumps(tool.input_schema, separators=(",", ":"))) for tool in tools) < 5000  # Codex's limit
    assert all(all(described(tool.input_schema)) and "anyOf" not in tool.input_schema for tool in tools)
    hints = {tool.name: tool.annotations for tool in tools}
    assert hints["get_run_status"].read_only_hint and hints["prune_runs"].destructive_hint
    assert hints["start_campaign"].destructive_hint
    assert not hints["force_training"].idempotent_hint


def test_a_client_of_the_older_handshake_is_served(project):
    write_run(project.results / "run")
    server = Server(project.env, project.root, mode="legacy")
    try:
        assert server.ok("check_completion", run_id="run")["succeeded"]
    finally:
        server.close()


@pytest.mark.slow
def test_no_default_wait_outlasts_a_client_that_gets_no_progress(project, monkeypatch):
    monkeypatch.setattr(app, "SHORT_WAIT_SECONDS", 1)
    project.hold("run", 500)
    project.launch("run")
    assistant = types.Implementation(name="an assistant", version="1")
    with closing(Connection(app.create_server(project.settings), client_info=assistant, mode="legacy")) as client:
        assert "within 1 s" in client("wait_for_completion", run_id="run")["error"]
        assert "within 2 s" in client("wait_for_completion", run_id="run", timeout=2)["error"]
        heard = []
        calls = [client.begin("wait_for_completion", heard, run_id="run")]
        calls.append(project.server.begin("wait_for_completion", run_id="run"))  # a script has no such limit
        until(lambda: len(heard) >= 2)
        project.release("run")
        assert all(reply_of("wait_for_completion", call.result(120))["completed"] for call in calls)
    waiting = {
        name for name, tool in TOOLS.items() if {"wait_timeout", "poll_interval"} & tool.arguments.model_fields.keys()
    }
    assert {name for name, tool in TOOLS.items() if tool.waits} == waiting - {
        "get_campaign"
    }  # which waits only if asked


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
    assert len(prompts) == 6
    for prompt in prompts:
        text = call(client.get_prompt, prompt.name, {prompt.arguments[0].name: "{odd}"}).messages[0].content.text
        assert "`{odd}`" in text and sum(tool in text for tool in TOOLS) >= 2
        if prompt.name == "train_overnight":
            assert "build: none given" in call(client.get_prompt, prompt.name, {}).messages[0].content.text
        else:
            with pytest.raises(MCPError, match="needs"):
                call(client.get_prompt, prompt.name, {})


def test_the_cached_list_of_tools_is_the_same_as_a_fresh_one(project):
    fresh, cached = (server.portal.call(server.client.list_tools) for server in (project.serve() for _ in "12"))
    assert fresh == cached and list(Path(project.env["MLAGENTS_CACHE_DIR"], "tools").iterdir())


def test_the_short_list_of_tools_names_every_promised_key(project):
    words = {}
    for tool in project.server.portal.call(project.server.client.list_tools).tools:
        for side, schema in (("takes", tool.input_schema), ("gives", tool.output_schema)):
            words[side, tool.name] = set(re.findall(r"\w+", json.dumps(schema)))
    keys = [line.split()[:3] for line in promised() if line.startswith(("takes", "gives"))]
    assert len(keys) > 1000
    assert [one for one in keys if not set(re.findall(r"\w+", one[2])) <= words[one[0], one[1]]] == []
    assert project.server.ok("list_runs", status_filter=None)["total"] == 0


def test_an_unknown_tool_is_an_error_of_the_protocol(project):
    with pytest.raises(MCPError, match="Did you mean 'list_runs'") as raised:
        project.server.raw("list_run")
    assert (raised.value.code, raised.value.data["code"]) == (types.INVALID_PARAMS, "unknown_tool")


def test_a_server_outside_any_project_says_so_until_it_is_in_one(project):
    server = project.serve(MLAGENTS_PROJECT_ROOT=None)
    assert "MLAGENTS_PROJECT_ROOT" in server("list_runs")["note"]
    assert "MLAGENTS_PROJECT_ROOT" in server("get_config", config_path="walker.yaml")["fix"]
    assert "note" not in project.ask("list_runs")
    (project.root / "Game/Assets").mkdir(parents=True)
    assert "note" not in server("list_runs")
    at_home = project.serve(MLAGENTS_PROJECT_ROOT=None, HOME=project.root, USERPROFILE=project.root)
    assert "MLAGENTS_PROJECT_ROOT" in at_home("list_runs")["note"]


def test_a_mistyped_root_is_named(project):
    server = project.serve(MLAGENTS_PROJECT_ROOT=project.root / "Wlaker")
    assert "Wlaker, is not a folder" in server("list_runs")["note"]


def test_each_set_up_in_the_manual_finds_the_project_from_another_folder(project, tmp_path):
    write_run(project.results / "run")
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    blocks = [json.loads(text) for text in re.findall(r"```json\n(.*?)```", manual, re.DOTALL)]
    settings = [servers["mlagents"]["env"] for block in blocks for servers in block.values()]
    assert [list(one) for one in settings] == [["MLAGENTS_PROJECT_ROOT"]] * 3
    others = {name: value for name, value in project.env.items() if name != "MLAGENTS_PROJECT_ROOT"}
    for name in (*settings[0], "CLAUDE_PROJECT_DIR"):
        with closing(Server(others | {name: str(project.root)}, tmp_path)) as server:
            assert server.ok("list_runs")["total"] == 1
    with pytest.raises(Failure, match="did not fill in"):
        Project.from_environment(settings[1])
