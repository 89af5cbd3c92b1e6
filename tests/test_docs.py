import ast
import json
import re
import shlex
from typing import get_args

import pytest

from mlagents_mcp import __version__
from mlagents_mcp.base.codes import EndReason, Event, FailureCode, FindingCode
from mlagents_mcp.cli.app import COMMAND_NAMES, build
from mlagents_mcp.cli.document_commands import read_campaign
from mlagents_mcp.tools.calling import parse_arguments
from mlagents_mcp.tools.catalog import TOOLS
from support.interface import all_settings
from support.tools_page import PAGE, page

ROOT = PAGE.parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in (*ROOT.glob("*.md"), *PAGE.parent.glob("*.md"))}


def test_the_page_of_tools_is_current():
    assert PAGES[PAGE] == page(), "Run: uv run python tests/support/tools_page.py"


@pytest.mark.parametrize(
    ("names", "words"),
    [(["settings"], all_settings()), (["command-line", "tools"], COMMAND_NAMES)],
)
def test_a_reference_page_leaves_nothing_out(names, words):
    text = "".join(PAGES[PAGE.with_stem(name)] for name in names)
    assert [word for word in words if f"`{word}" not in text] == []


def test_the_manual_is_short():
    manual = [text for path, text in PAGES.items() if path.parent == PAGE.parent or path.name == "README.md"]
    assert len(" ".join(manual).split()) < 22_000


def first_column(text):
    return {word for cell in re.findall(r"^\| ([^|]+) \|", text, re.M) for word in re.findall(r"`(\w+)`", cell)}


@pytest.mark.parametrize(
    ("name", "heading", "words"),
    [
        ("troubleshooting", "Findings", {*get_args(FindingCode), "internal_error"}),
        ("troubleshooting", "Other codes", set(get_args(FailureCode))),
        ("troubleshooting", "End reasons", set(get_args(EndReason))),
        ("formats", "The journal", set(get_args(Event))),
    ],
)
def test_a_table_explains_exactly_the_words_that_the_code_has(name, heading, words):
    section = PAGES[PAGE.with_stem(name)].partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    assert first_column(section) == words


def test_every_public_class_says_what_it_is():
    trees = (ast.parse(path.read_bytes()) for path in (ROOT / "src").rglob("*.py"))
    classes = [node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef) and node.name[0] != "_"]
    assert classes and [node.name for node in classes if not ast.get_docstring(node)] == []


def test_links_lead_somewhere():
    links = [(path, link) for path, text in PAGES.items() for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    assert links and [(path.name, link) for path, link in links if not (path.parent / link).exists()] == []


def test_links_to_a_heading_find_it():
    def anchors(path):
        headings = re.findall(r"^#+ (.+)", PAGES[path.resolve()], re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (path, *link) for path, text in PAGES.items() for link in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", text)
    ]
    assert (
        links and [link for link in links if link[2] not in anchors(link[0].parent / (link[1] or link[0].name))] == []
    )


def test_every_command_shown_is_understood():
    lines = re.findall(r"^(?:\$ )?(?:uv run )?mlagents-mcp (.+)", "\n".join(PAGES.values()).replace("\\\n", ""), re.M)
    for line in lines:
        words = shlex.split(line.partition(" > ")[0], comments=True)
        build(words).parse_args(words, exit_on_error=False)
    assert len(lines) > 20


def test_every_campaign_file_shown_is_understood(tmp_path):
    files = re.findall(r"```yaml\n(.+?)```", PAGES[PAGE.with_stem("campaigns")], re.S)
    for text in files:
        (tmp_path / "campaign.yaml").write_text(text)
        parse_arguments(TOOLS["start_campaign"], read_campaign(tmp_path / "campaign.yaml"))
    assert files


def test_the_plugin_has_the_packages_version():
    assert json.loads((ROOT / ".claude-plugin/plugin.json").read_text())["version"] == __version__
