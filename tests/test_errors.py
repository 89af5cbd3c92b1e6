"""What a reply says of an error of the operating system."""

import errno
import os
import subprocess

import pytest

from mlagents_mcp.base import path_limit
from mlagents_mcp.base.errors import as_failure, trying_to
from mlagents_mcp.host import files, machine


def fail(*_, **__):
    raise OSError(errno.EINVAL, "Internal error.")


def failure_of(action, *arguments):
    with pytest.raises(OSError) as problem:
        action(*arguments)
    return as_failure(problem.value)


def test_a_supervisor_that_cannot_start_is_named_with_its_program(project, monkeypatch):
    job = project.job("run")
    monkeypatch.setattr(subprocess.Popen, "_execute_child", fail)
    reply = project.ask("force_training", **job)
    assert reply["code"] == "file_error" and project.status("run")["status"] == "failed"
    assert reply["error"].startswith("Starting the run's supervisor failed. Could not ")
    assert reply["error"].endswith(("/bin/sh: Internal error.", "pythonw.exe: Internal error."))


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_failed_write_names_the_file_and_not_its_temporary_copy(tmp_path, monkeypatch, call):
    monkeypatch.setattr(os, call, fail)
    target = tmp_path / "Brain.onnx"
    failure = failure_of(trying_to("deploy")(files.write_atomically), target, b"model")
    assert failure.message == f"Could not write {target}: Internal error."


def test_a_failed_move_names_both_places(tmp_path):
    source, target = tmp_path / "absent", tmp_path / "there"
    assert failure_of(files.move_file, source, target).message.startswith(f"Could not move {source} to {target}: ")


def test_an_error_that_nothing_explains_names_the_tool_and_the_place(project, monkeypatch):
    monkeypatch.setattr(machine.shutil, "disk_usage", fail)
    assert project.ask("force_training", **project.job("run"))["error"] == (
        "force_training failed. Could not make a system call (in mlagents_mcp.host.machine.disk_free): Internal error."
    )


@pytest.mark.parametrize(("limited", "code"), [(True, "path_too_long"), (False, "file_error")])
def test_a_missing_path_is_called_too_long_only_where_there_is_a_limit(tmp_path, monkeypatch, limited, code):
    monkeypatch.setattr(path_limit, "applies", lambda: limited)
    assert failure_of(files.sha256, tmp_path / ("a" * 130) / ("b" * 130)).code == code
    assert failure_of(files.sha256, tmp_path / "absent").code == "file_error"
