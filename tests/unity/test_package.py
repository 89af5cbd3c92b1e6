import json
import tarfile

import pytest

from mlagents_mcp.unity.package import NAME, Package, find_package
from support.unity import write_manifest

GIT = "https://example.com/ml-agents.git?path=com.unity.ml-agents"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "Game"


def write_package(folder, version, api="1.6.0"):
    (folder / "Runtime").mkdir(parents=True)
    (folder / "package.json").write_text(json.dumps({"name": NAME, "version": version}), encoding="utf-8-sig")
    (folder / "Runtime/Academy.cs").write_text(f'const string k_ApiVersion = "{api}";')
    return folder


def write_lock(root, **entry):
    (root / "Packages/packages-lock.json").write_text(json.dumps({"dependencies": {NAME: entry}}))


@pytest.mark.parametrize(
    ("version", "api", "channels_first"),
    [("1.0.8", "1.0.0", False), ("2.0.1", "1.5.0", False), ("3.0.0-exp.1", "1.5.0", True), ("9.0.0", None, True)],
)
def test_a_registry_version_is_looked_up(root, version, api, channels_first):
    write_manifest(root, version)
    assert find_package(root) == Package(version, version, api, channels_first, None)


def test_the_downloaded_source_wins_over_the_table_unless_it_is_stale(root):
    write_manifest(root, "4.0.0")
    write_package(root / f"Library/PackageCache/{NAME}@0a1b", "3.0.0", api="0.1.0")
    assert find_package(root).api_version == "1.5.0"
    write_package(root / f"Library/PackageCache/{NAME}@9f8e", "4.0.0")
    assert find_package(root).api_version == "1.6.0"


@pytest.mark.parametrize("form", ["relative", "backslashes", "absolute", "uri", "archive"])
def test_a_package_on_disk_is_read(root, tmp_path, form):
    folder = write_package(tmp_path / "my fork", "4.1.0")
    with tarfile.open(tmp_path / "fork.tgz", "w:gz") as archive:
        archive.add(folder, "package")
    source = {
        "relative": "file:../../my fork",
        "backslashes": "file:..\\..\\my fork",
        "absolute": f"file:{folder}",
        "uri": folder.as_uri(),
        "archive": "file:../../fork.tgz",
    }[form]
    write_manifest(root, source)
    assert find_package(root) == Package("4.1.0", source, "1.6.0", True, None)


@pytest.mark.parametrize(
    ("source", "named"),
    [("file:Q:/else/where", "does not exist"), ("file:../Assets", "package.json"), ("file:bad.tgz", "cannot be read")],
)
def test_a_package_that_is_not_there_has_a_problem_and_no_version(root, source, named):
    write_manifest(root, source)
    (root / "Packages/bad.tgz").write_text("not an archive")
    package = find_package(root)
    assert package.version is None
    assert named in package.problem


@pytest.mark.parametrize(
    ("revision", "version"), [("#release_21", "3.0.0-exp.1"), ("#release/4.0.0", "4.0.0"), ("", None)]
)
def test_a_git_revision_may_name_the_version(root, revision, version):
    write_manifest(root, GIT + revision)
    assert find_package(root).version == version


def test_the_lock_file_says_which_clone_is_current(root):
    write_manifest(root, GIT + "#develop")
    write_lock(root, version=GIT + "#develop", hash="bb22" * 10)
    write_package(root / f"Library/PackageCache/{NAME}@aa11aa11", "3.0.0")
    write_package(root / f"Library/PackageCache/{NAME}@bb22bb22", "4.1.0")
    assert find_package(root).version == "4.1.0"


def test_an_embedded_package_wins_over_the_manifest(root):
    write_manifest(root, "2.0.1")
    write_package(root / "Packages/patched", "3.0.0")
    assert find_package(root) == Package("3.0.0", "file:patched", "1.6.0", True, None)


def test_only_the_lock_file_names_an_indirect_dependency(root):
    assert find_package(root) is None
    write_manifest(root, None)
    assert find_package(root) is None
    write_lock(root, version="2.0.1", depth=1)
    assert find_package(root).version == "2.0.1"


def test_a_broken_manifest_is_named(root):
    write_manifest(root, "4.0.0")
    (root / "Packages/manifest.json").write_text('{"dependencies": {,}}')
    assert "manifest.json cannot be read" in find_package(root).problem
