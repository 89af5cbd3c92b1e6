"""The detached process that brings the mirror up to date, and has Unity build it."""

import hashlib
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from mlagents_mcp.base.errors import Failure, as_failure, refuse_on_error
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.checks.build_log import check_build_log, step_of
from mlagents_mcp.game.build import Builder, BuildRequest, BuildResult, UnityProcess
from mlagents_mcp.game.builds import BUILDS, MIRROR, RECORD_NAME, BuildRecord, Source, made_builds
from mlagents_mcp.host import machine, processes, spawn
from mlagents_mcp.host.files import sha256, size_of
from mlagents_mcp.host.machine import GIB
from mlagents_mcp.host.text import last_lines
from mlagents_mcp.project.records import load, load_if_sound
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tasks.task import Silence
from mlagents_mcp.unity import mirror
from mlagents_mcp.unity.mirror import Sources
from mlagents_mcp.unity.settings import listed_scenes

# Each target's name for Unity, its flag, its program, and the folder that holds the game itself.
_TARGETS = {
    "windows": ("win64", "-buildWindows64Player", "Game.exe", "Game_Data"),
    "macos": ("osxuniversal", "-buildOSXUniversalPlayer", "Game.app", "Game.app/Contents/Resources/Data"),
    "linux": ("linux64", "-buildLinux64Player", "Game.x86_64", "Game_Data"),
}
_USUAL_LIBRARY_BYTES = GIB
_USUAL_BUILD_BYTES = GIB // 4
_LOG_BYTES = 16 * 2**20
_PATIENCE = 3  # times that of a run, since Unity logs nothing while it compiles a large shader


def _hashed(sources: Sources, known: Mapping[str, Source], progress: Progress) -> Iterator[tuple[str, Source]]:
    for name, path in sources.files.items():
        progress.report("Looking for changes in the project")
        stamp = mirror.stamp(path)
        yield name, known[name] if name in known and known[name][:2] == stamp else Source(*stamp, sha256(path))


class _Build:
    """One request, from the project's files to its result."""

    def __init__(self, builder: Builder, request: BuildRequest, progress: Progress) -> None:
        self._builder = builder
        self._project = builder.project
        self._request = request
        self._progress = progress
        self._mirror = builder.project.store / MIRROR
        self._made = made_builds(builder.project)
        self.digest = ""

    def run(self, failed_digest: str) -> BuildResult:
        request = self._request
        # The game may load its other scenes by name.
        scenes = list(dict.fromkeys([request.scene, *listed_scenes(request.unity_root)]))
        sources = mirror.sources_of(request.unity_root, self._project.results, scenes)
        hashed = dict(_hashed(sources, next((made.sources for made in self._made.values()), {}), self._progress))
        contents = [request.target, {name: source.sha256 for name, source in hashed.items()}, sources.rewritten]
        self.digest = hashlib.sha256(ascii(contents).encode()).hexdigest()
        for folder, made in self._made.items():
            if made.digest == self.digest and self._is_whole(folder):
                return BuildResult(env_path=self._project.shorten(folder / made.program), reused=True)
        if self.digest == failed_digest and (earlier := load_if_sound(BuildResult, self._builder.earlier_file)):
            return BuildResult(findings=earlier.findings)
        self._clear_up()
        self._check_space(sources)
        mirror.update(sources, self._mirror, self._progress)
        # Each build has a folder of its own, so none is replaced under a run, or by one that fails.
        folder = self._project.stored(BUILDS) / f"{time.strftime('%Y%m%d-%H%M%S')}-{self.digest[:4]}"
        program = _TARGETS[request.target][2]
        try:
            refuse_on_error(self._run_unity(folder / program))
            BuildRecord(
                made_at=time.time(),
                program=program,
                target=request.target,
                scenes=scenes,
                digest=self.digest,
                sources=hashed,
            ).save(folder / RECORD_NAME)
        finally:
            self._clear_up()
        return BuildResult(env_path=self._project.shorten(folder / program))

    def _is_whole(self, folder: Path) -> bool:
        return all((folder / name).exists() for name in _TARGETS[self._request.target][2:])

    def _clear_up(self) -> None:
        """Also after a worker that was killed, whose Unity would still hold the mirror."""
        started = load_if_sound(UnityProcess, self._builder.unity_file)
        if started and started.process and (unity := started.process.find()):
            processes.kill(processes.process_tree(unity))
        if started and not ((folder := self._project.store / BUILDS / started.folder) / RECORD_NAME).exists():
            shutil.rmtree(folder, ignore_errors=True)

    def _check_space(self, sources: Sources) -> None:
        self._progress.report("Measuring the space that it needs")
        needed = sum(path.stat().st_size for path in mirror.outdated(sources, self._mirror).values())
        if not (self._mirror / "Library").is_dir():
            needed += size_of(self._request.unity_root / "Library") or _USUAL_LIBRARY_BYTES
        needed += next(map(size_of, self._made), _USUAL_BUILD_BYTES) + int(self._project.min_disk_mb * 2**20)
        if (free := machine.disk_free(self._mirror)) < needed:
            sizes = f"about {needed / GIB:.1f} GB, and {free / GIB:.1f} GB is free"
            message = f"The build in {self._project.store} needs {sizes}."
            raise Failure("disk_full", message, "Free some space. prune_runs shows what can go.")

    def _run_unity(self, program: Path) -> list[Finding]:
        log = self._builder.unity_log
        log.unlink(missing_ok=True)
        target, flag, *_ = _TARGETS[self._request.target]
        command = [self._request.editor, "-batchmode", "-quit", *([] if machine.has_display() else ["-nographics"])]
        command += ["-projectPath", self._mirror, "-logFile", log, "-buildTarget", target, flag, program]
        console = log.with_name("unity-console.log")
        console.write_bytes(b"")
        program.parent.mkdir(exist_ok=True)
        unity = spawn.start(list(map(str, command)), self._project.root, spawn.inherited_environment(), console)
        started = UnityProcess(process=processes.identify(unity.pid), folder=program.parent.name)
        started.save(self._builder.unity_file, durable=False)
        code = self._follow(unity, log)
        lines = [line for path in (log, console) for line in last_lines(path, _LOG_BYTES)[0]]
        lines = [line.removeprefix(f"{self._mirror}{os.sep}") for line in lines]
        return check_build_log(lines, code, self._project.shorten(log), has_program=self._is_whole(program.parent))

    def _follow(self, unity: subprocess.Popen[bytes], log: Path) -> int:
        began = time.monotonic()
        silence = Silence(self._project, _PATIENCE)
        step = "Starting"
        while not silence.is_too_long(size_of(log)):
            step = step_of(last_lines(log, 2**16)[0]) or step
            self._progress.report(f"Unity is building, for {(time.monotonic() - began) // 60:.0f} min now: {step}")
            with suppress(subprocess.TimeoutExpired):
                return unity.wait(1)
        fix = f"Read the end of {self._project.shorten(log)}, and run build_game again."
        raise Failure("build_failed", f"Unity froze, and was ended. Its last step was: {step}.", fix)


def main(project_json: str, failed_digest: str) -> None:
    builder = Builder(Project.from_json(project_json))
    request = load(BuildRequest, builder.request_file)
    assert request
    with builder.task.working() as progress:
        build = _Build(builder, request, progress)
        try:
            result = build.run(failed_digest)
        except (Failure, OSError) as problem:
            result = BuildResult(findings=as_failure(problem, "The build").findings)
    result.digest = build.digest
    result.ended_at = time.time()
    result.save(builder.result_file, durable=False)
    builder.task.finish()
