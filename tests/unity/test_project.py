import os
import time
from contextlib import suppress

import pytest

from mlagents_mcp.host.files import cache_dir
from mlagents_mcp.unity import assets, project
from mlagents_mcp.unity.project import find_unity_root, scan
from support import unity
from support.unity import instance, write_agent_prefab, write_asset, write_documents, write_model


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Game/Assets").mkdir(parents=True)
    return tmp_path / "Game/Assets"


@pytest.fixture
def reads(monkeypatch):
    paths, read, read_signature = [], assets.File.read, project.read_signature
    monkeypatch.setattr(assets.File, "read", lambda file: paths.append(file.path) or read(file))
    monkeypatch.setattr(project, "read_signature", lambda path: paths.append(path.name) or read_signature(path))
    return paths


def settle(folder):
    """Dates back the files just written, as only settled files are cached."""
    for file in folder.rglob("*.*"):
        if file.stat().st_mtime > time.time() - 50:
            os.utime(file, (time.time() - 100,) * 2)


def link(path, target):
    with suppress(OSError):
        path.symlink_to(target, target.is_dir())
    if not path.is_symlink():  # Wine reports success
        pytest.skip("this account cannot make links")


def test_models_are_listed_with_whatever_refers_to_them(folder):
    used, spare = write_model(folder / "Used.onnx"), write_model(folder / "Spare.ONNX", ((9,),))
    write_asset(folder / "Old.nn", b"\x10")
    write_agent_prefab(folder / "Bot.prefab", "Bot", model_guid=used)
    write_documents(folder / "Knight.asset", unity.component(1, 0, "e" * 32, brain=unity.reference(spare)))
    found = scan(folder.parent)
    old, spare_model, used_model = found.models
    assert (old.signature, ".nn" in old.problem) == (None, True)
    assert (spare_model.guid, spare_model.referenced_by) == (spare, ["Assets/Knight.asset"])
    assert spare_model.signature.observations == ((9,),)
    assert (used_model.referenced_by, found.agents[0].model) == (["Assets/Bot.prefab"], "Assets/Used.onnx")


def test_a_deleted_model_is_mentioned(folder):
    write_agent_prefab(folder / "Bot.prefab", "Bot", model_guid="1" * 32)
    (agent,) = scan(folder.parent).agents
    assert (agent.model, agent.model_guid) == (None, "1" * 32)
    assert "not among the project's assets" in agent.unknowns[0]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"\0\0\x01\x9c" * 100_000, "is binary"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (unity.HEADER + "<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> main\n", "merge-conflict"),
        (unity.HEADER + unity.game_object(1, "A") + unity.behavior_parameters(3, 1, "A", "many"), "whole number"),
        (
            unity.HEADER + unity.game_object(1, "A") + unity.behavior_parameters(3, 1, "A", x="[" * 99 + "]" * 99),
            "limit",
        ),
        (unity.HEADER + unity.game_object(1, "A") + unity.behavior_parameters(3, 1, "A")[:300], "cut short"),
    ],
    ids=["binary", "empty", "lfs", "conflict", "number", "nesting", "cut"],
)
def test_an_unreadable_asset_is_named_and_the_rest_is_read(folder, content, named):
    write_asset(folder / "Bad.unity", content)
    write_asset(folder / "LightingData.asset", b"\0\0")
    write_agent_prefab(folder / "Bot.prefab", "Bot")
    found = scan(folder.parent)
    (reason,) = found.unreadable
    assert reason.startswith("Assets/Bad.unity ")
    assert named in reason
    assert len(found.agents) == 1


def test_reads_embedded_packages_and_skips_what_unity_ignores(folder):
    for place in ("Assets/.hidden", "Assets/Samples~", "Library", "Packages/com.unity.ml-agents", "Packages/bots"):
        write_agent_prefab(folder.parent / place / "Bot.prefab", "Bot")
    assert [agent.asset for agent in scan(folder.parent).agents] == ["Packages/bots/Bot.prefab"]


def test_links_are_named_and_not_followed(folder, tmp_path):
    write_agent_prefab(tmp_path / "outside/Bot.prefab", "Bot")
    link(folder / "Shared", tmp_path / "outside")
    link(folder / "Bot.prefab", tmp_path / "outside/Bot.prefab")
    link(folder / "Loop", folder)
    found = scan(folder.parent)
    assert found.agents == []
    assert [reason.split()[0] for reason in found.unreadable] == ["Assets/Bot.prefab", "Assets/Loop", "Assets/Shared"]


def test_a_second_scan_reads_only_what_changed(folder, reads):
    bot = write_agent_prefab(folder / "Bot.prefab", "Bot", model_guid=write_model(folder / "Bot.onnx"))
    write_documents(folder / "Level.unity", instance(7, bot))
    write_asset(folder / "Binary.prefab", b"\0")
    settle(folder)
    first = scan(folder.parent)
    reads.clear()
    assert (scan(folder.parent), reads) == (first, [])
    write_documents(folder / "Other.unity", unity.game_object(1, "Light"))
    scan(folder.parent)
    assert reads == ["Assets/Other.unity"]


@pytest.mark.parametrize("settled", [True, False])
def test_a_change_reaches_every_asset_that_depends_on_it(folder, settled):
    def scene_agent():
        if settled:
            settle(folder)
        return [agent for agent in scan(folder.parent).agents if agent.asset.endswith(".unity")]

    bot = write_agent_prefab(folder / "Bot.prefab", "Bot", 4)
    write_documents(folder / "Level.unity", instance(7, write_documents(folder / "Area.prefab", instance(9, bot))))
    assert scene_agent()[0].observations[0].shape == (4,)
    write_agent_prefab(folder / "Bot.prefab", "Bot", 5)
    assert scene_agent()[0].observations[0].shape == (5,)
    (folder / "MyBotAgent.cs").write_text("class MyBotAgent : Agent { void Awake() { b.VectorObservationSize = 1; } }")
    assert scene_agent()[0].observations[0].shape is None
    (folder / "Bot.prefab.meta").unlink()
    assert scene_agent() == []


def test_a_damaged_or_unwritable_cache_changes_nothing(folder, monkeypatch):
    write_agent_prefab(folder / "Bot.prefab", "Bot")
    settle(folder)
    expected = scan(folder.parent)
    (stored,) = cache_dir().rglob("*.json")
    stored.write_bytes(stored.read_bytes()[:50])
    assert scan(folder.parent) == expected
    monkeypatch.setenv("MLAGENTS_CACHE_DIR", str(stored))
    assert scan(folder.parent) == expected


@pytest.mark.parametrize(
    ("folders", "start", "expected"),
    [
        (["Assets", "Other/Assets"], ".", "."),
        (["unity/Game/Assets"], ".", "unity/Game"),
        (["a/b/Game/Assets"], ".", None),
        (["One/Assets", "Two/Assets"], ".", None),
        (["Game/Assets", "Game/ProjectSettings", "docs/Assets"], ".", "Game"),
        (["site/assets"], ".", None),
        (["Game/Assets", "Game/training/ppo"], "Game/training/ppo", "Game"),
    ],
)
def test_finds_the_unity_project_near_the_root(tmp_path, folders, start, expected):
    base = tmp_path / "work/repository"
    for name in folders:
        (base / name).mkdir(parents=True)
    assert find_unity_root(base / start) == (expected and base / expected)
