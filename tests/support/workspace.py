"""A project folder with a config and a build, servers on it, and no process left when the test is over."""

import hashlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import psutil
import yaml

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host import processes
from mlagents_mcp.host.executables import in_environment
from mlagents_mcp.host.files import files_under
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.store.records import read_record
from mlagents_mcp.tools import calling
from mlagents_mcp.tools.catalog import TOOLS
from mlagents_mcp.trainer.config.values import merge
from mlagents_mcp.trainer.demo_project import CONFIG
from support.builds import make_build
from support.client import Server, ServerInProcess, check_reply, reply_of
from support.unity import write_model

FAKE_TRAINER = Path(__file__).with_name("fake_trainer.py")
ENDLESS = 100_000_000
FOR_EVER = {"behaviors.Seeker.max_steps": ENDLESS}


def until(condition, seconds=120):
    """It asks less and less often, since what it waits for needs the cores."""
    began = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"Still not so after {seconds} s"
        time.sleep(min(0.05 + waited / 10, 0.4))
    return found


def codes(reply, *severities):
    return {one["code"] for one in reply.get("findings", []) if one["severity"] in (severities or ("warning", "error"))}


def snapshot(folder):
    """Every file's content, but for the locks, which hold none."""
    files = (path for path in files_under(folder) if path.suffix != ".lock" and path.name != ".gitignore")
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files if path.is_file()
    }


def refused(project, tool, **arguments):
    """The code of a refusal that changed no file."""
    before = snapshot(project.root.parent)
    reply = project.ask(tool, **arguments)
    assert snapshot(project.root.parent) == before
    return reply["code"]


def race(project, tool, each):
    """The codes that several servers give when they are called at once; a success has an empty one."""
    servers = [project.serve() for _ in each]
    calls = [server.begin(tool, **arguments) for server, arguments in zip(servers, each, strict=True)]
    return sorted(reply_of(tool, call.result(300)).get("code", "") for call in calls)


class Workspace:
    def __init__(self, root, trainer_prefix=None, cache=None):
        root.mkdir(parents=True, exist_ok=True)
        self.root, self.results = root.resolve(), root.resolve() / "results"
        self.python = in_environment(trainer_prefix, "python") if trainer_prefix else Path(sys.executable)
        self.is_real = trainer_prefix is not None
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MLAGENTS_")}
        self.env |= {"MLAGENTS_PROJECT_ROOT": str(self.root), "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        self.env["MLAGENTS_CACHE_DIR"] = str(cache or os.environ["MLAGENTS_CACHE_DIR"])
        if trainer_prefix:
            self.env["MLAGENTS_VENV"] = str(trainer_prefix)
        else:
            self.env["MLAGENTS_LEARN"] = f'"{sys.executable}" "{FAKE_TRAINER}"'
        self._servers, self._children = [], []
        self._main = None
        self._patches = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.close()
        for child in self._children:
            if child.poll() is None:
                processes.kill(processes.process_tree(psutil.Process(child.pid)))
            child.communicate()
        self.power_cut()
        self._patches.close()

    def copy_from(self, other):
        shutil.copytree(other, self.root, dirs_exist_ok=True, symlinks=True)

    def config(self, name="seeker.yaml", behavior="Seeker", top=None, **settings):
        usual = yaml.safe_load(CONFIG)["behaviors"]["Seeker"] | {
            "max_steps": 2000,
            "summary_freq": 500,
            "checkpoint_interval": 1000,
        }
        path = self.root / "config" / name
        path.parent.mkdir(exist_ok=True)
        data = {"behaviors": {behavior: merge(usual, settings)}}
        path.write_text(yaml.safe_dump(merge(data, top or {}), allow_unicode=True, sort_keys=False), encoding="utf-8")
        return name

    def build(self, *switches, name="Game"):
        folder = self.root / "builds"
        folder.mkdir(exist_ok=True)
        if not self.is_real and not (folder / "template.onnx").exists():
            write_model(folder / "template.onnx")
        return make_build(folder, self.python, name, *switches).relative_to(self.root).as_posix()

    def serve(self, **env):
        self._servers.append(Server({k: str(v) for k, v in (self.env | env).items() if v is not None}, self.root))
        return self._servers[-1]

    @property
    def server(self):
        if self._main is None:
            self._patches.enter_context(mock.patch.dict(os.environ, self.env))
            self._main = ServerInProcess(self.settings)
            self._servers.append(self._main)
        return self._main

    @property
    def settings(self):
        return Project.from_environment(self.env)

    def ask(self, tool, /, **arguments):
        """Without a server, for tools that launch nothing."""
        reply = calling.call(TOOLS[tool], self.settings, calling.parse_arguments(TOOLS[tool], arguments), Progress())
        check_reply(tool, reply)
        return reply

    def job(self, run_id, **arguments):
        if "config_path" not in arguments:
            arguments["config_path"] = "seeker.yaml" if (self.root / "config/seeker.yaml").exists() else self.config()
        if "env_path" not in arguments:
            built = [path.relative_to(self.root).as_posix() for path in self.root.glob("builds/Game.*")]
            arguments["env_path"] = built[0] if built else self.build()
        if self.is_real:  # what it learns must not be left to chance
            arguments.setdefault("seed", 1)
        return {"run_id": run_id, **arguments}

    def hold(self, run_id, step):
        """Makes the fake trainer wait at that step until `release`, so that a test need not race it."""
        (self.root / "builds").mkdir(exist_ok=True)
        (self.root / "builds" / f"{run_id}.hold-{step}").touch()

    def release(self, run_id):
        (hold,) = (self.root / "builds").glob(f"{run_id}.hold-*")
        hold.unlink()

    def reach(self, run_id, step):
        until(lambda: self.status(run_id).get("current_step", 0) >= step, 600)

    def launch(self, run_id, server=None, **arguments):
        return (server or self.server).ok("force_training", **{"wait_timeout": 600} | self.job(run_id, **arguments))

    def launch_endless(self, run_id, server=None, **arguments):
        """Returns once there is a checkpoint."""
        overrides = merge({"behaviors": {"Seeker": {"max_steps": ENDLESS}}}, arguments.pop("overrides", {}))
        reply = self.launch(run_id, server, overrides=overrides, **arguments)
        until(lambda: self.ask("export_model", run_id=run_id).get("latest_model"), 600)
        return reply

    def finish(self, run_id, server=None):
        return (server or self.server).ok("wait_for_completion", run_id=run_id, timeout=600, return_if_broken=False)

    def train(self, run_id, **arguments):
        self.launch(run_id, **arguments)
        ended = self.finish(run_id)
        assert ended["completed"], ended
        return ended

    def status(self, run_id):
        return self.ask("get_run_status", run_id=run_id)

    def attempt(self, run_id):
        return read_record(self.results / run_id).attempts[-1]

    def attempt_number(self, run_id):
        record = read_record(self.results / run_id)
        return len(record.attempts) if record else 0

    def log(self, run_id, **arguments):
        return "\n".join(self.ask("get_training_logs", run_id=run_id, last_n_lines=-1, **arguments)["log_lines"])

    def processes(self, role=None):
        inside = (self.root, self.results.resolve(), self.settings.store)
        return [
            process
            for process, mark in processes.marked()
            if role in (None, mark.role) and any(Path(mark.folder).is_relative_to(folder) for folder in inside)
        ]

    def players(self):
        return [
            process for process in self.processes("trainer") if "--mlagents-port" in processes.command_line(process)
        ]

    def kill_driver(self):
        """With its watchdog, which would replace it."""
        while found := self.processes("watchdog") + self.processes("driver"):
            processes.kill(found)

    def power_cut(self):
        self.kill_driver()
        for role in ("supervisor", None, None):
            processes.kill(self.processes(role))

    def spawn(self, *command, **options):
        """A process of the test's own, such as a trainer started by hand."""
        usual = {"cwd": self.root, "env": self.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if sys.platform != "win32":  # tests that run in the background would hand on an ignored SIGINT
            usual["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        given = usual | options
        given["env"] = {**given["env"], "GRPC_ENABLE_FORK_SUPPORT": "0"}  # as the product does, against chance aborts
        self._children.append(subprocess.Popen([str(word) for word in command], **given))
        return self._children[-1]

    def command(self, *words, python=sys.executable):
        command = [python, "-m", "mlagents_mcp", *map(str, words)]
        options = {"cwd": self.root, "env": self.env | {"COLUMNS": "120"}, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)


def free_port():
    """It lies below the ports that the system hands to outgoing connections, so that it stays free."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(15000, 32000)))
            return probe.getsockname()[1]
