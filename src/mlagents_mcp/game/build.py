"""Asking for a build of the training scene, and joining the one that is being made."""

import shutil
import time
from collections.abc import Collection
from pathlib import Path

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding, errors
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.game.builds import MIRROR, Target, made_builds
from mlagents_mcp.host import spawn
from mlagents_mcp.host.executables import SYSTEM
from mlagents_mcp.host.files import files_under, modified, size_of
from mlagents_mcp.host.processes import Marker, ProcessId
from mlagents_mcp.project.records import Record, load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tasks.task import Task
from mlagents_mcp.unity.editors import find_editor
from mlagents_mcp.unity.project import find_unity_root
from mlagents_mcp.unity.scenes import saved_since, training_scene

LOCK = "the build"

_TARGETS: dict[str, Target] = {"Windows": "windows", "macOS": "macos", "Linux": "linux"}
_KEPT_SECONDS = 600  # for a result that its caller has not come back for


class BuildRequest(Record):
    """What is to be built, and with which Editor."""

    unity_root: Path
    editor: Path
    scene: str
    target: Target


class BuildResult(Record):
    """How the latest request has ended. It has no `env_path` if it failed."""

    ended_at: float = 0.0
    env_path: str | None = None
    reused: bool = False
    findings: list[Finding] = []
    digest: str = ""
    is_collected: bool = False


class UnityProcess(Record):
    """The Editor that a worker has started. It has no marker, since its licensing service would inherit that."""

    process: ProcessId | None
    folder: str  # the name of the one that it builds into


class Builder:
    """The folder through which the project's one build worker and its callers talk."""

    def __init__(self, project: Project) -> None:
        self.project = project
        folder = project.store / "building"
        self.task = Task(folder, Marker("build", "", str(project.store)))
        self.outlives_caller = True
        self.request_file = folder / "request.json"
        self.result_file = folder / "result.json"
        self.earlier_file = folder / "earlier-result.json"
        self.unity_file = folder / "unity.json"
        self.unity_log = folder / "unity.log"

    @property
    def message(self) -> str:
        return self.task.status.message or "Looking at the project"

    def request(self, scene: str | None, target: Target | None, behaviors: Collection[str] = ()) -> BuildRequest:
        project = self.project
        if not (root := find_unity_root(project.root)):
            fix = "Run this in your Unity project, or set MLAGENTS_PROJECT_ROOT to it."
            raise Failure("unity_project_missing", f"There is no Assets folder in or near {project.root}.", fix)
        editor = find_editor(root, project.path(project.unity) if project.unity else None)
        last = load_if_sound(BuildRequest, self.request_file)
        earlier = [*([last.scene] if last else []), *(made.scenes[0] for made in made_builds(project).values())]
        scene = training_scene(root, scene, earlier, behaviors)
        return BuildRequest(unity_root=root, editor=editor, scene=scene, target=target or _TARGETS[SYSTEM])

    def build(
        self, request: BuildRequest, seconds: float, progress: Progress, *, tries_again: bool = True
    ) -> BuildResult | None:
        """Returns None if the work goes on. Without `tries_again`, a failure stands while the project is unchanged."""
        self.project.stored(self.task.folder.name)
        has_begun = False
        for _ in progress.polling(seconds):
            with self.project.lock(LOCK):
                is_ours = load_if_sound(BuildRequest, self.request_file) == request
                if self.task.is_running():
                    has_begun = is_ours
                    progress.report(self.message)
                    continue
                result = load_if_sound(BuildResult, self.result_file) if is_ours else None
                if (has_begun and is_ours) or (result and self._awaits_caller(request, result)):
                    return self._collect(result)
                self._start(request, result.digest if result and not (result.env_path or tries_again) else "")
                has_begun = True
        return None

    def _awaits_caller(self, request: BuildRequest, result: BuildResult) -> bool:
        is_fresh = not result.is_collected and time.time() - result.ended_at < _KEPT_SECONDS
        return is_fresh and not saved_since(request.unity_root, modified(self.request_file))

    def _start(self, request: BuildRequest, failed_digest: str) -> None:
        if self.result_file.exists():
            self.result_file.replace(self.earlier_file)
        request.save(self.request_file, durable=False)
        command = spawn.own_module("mlagents_mcp.game.build_worker", self.project.to_json(), failed_digest)
        self.outlives_caller = self.task.start(command, self.project.root)

    def _collect(self, result: BuildResult | None) -> BuildResult:
        if result is None:
            message = f"The build was stopped before its end. {self.task.last_words}"
            raise Failure("build_failed", message.strip(), "Run build_game again.")
        result.is_collected = True
        result.save(self.result_file, durable=False)
        for first in errors(result.findings)[:1]:
            raise Failure(first.code, first.message, first.fix, findings=result.findings)
        return result


def free_mirror(project: Project, in_use: Collection[Path], *, dry_run: bool) -> dict[Path, int]:
    """Deletes the mirror, and each build that is neither in use nor its target's newest. Returns their sizes."""
    with project.lock(LOCK):
        if Builder(project).task.is_running():
            raise Failure("busy", "A build is being made.", "Wait for it with build_game, and prune then.")
        made = made_builds(project)
        newest = {record.target: folder for folder, record in reversed(made.items())}.values()
        old = (folder for folder in made if folder not in newest)
        spare = [folder for folder in old if not any(path.is_relative_to(folder) for path in in_use)]
        sizes = {folder: size_of(folder) for folder in (project.store / MIRROR, *spare) if folder.is_dir()}
        for folder in () if dry_run else sizes:
            for path in files_under(folder) if SYSTEM == "Windows" else ():
                path.chmod(0o600)  # Unity's package cache is read-only
            shutil.rmtree(folder)
    return sizes
