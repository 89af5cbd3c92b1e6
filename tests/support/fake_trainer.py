"""A quick stand-in for mlagents-learn, with its files, console lines, processes and ways of dying. It learns nothing.

Reward rises with the step and the learning rate. With `fail` among the build's arguments it crashes at step 600.
`Workspace.hold` makes it wait at a step.
"""

import argparse
import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

if sys.argv[1] == "--worker":
    player = [sys.executable, "-S", "-c", "import time; time.sleep(600)", "--mlagents-port", sys.argv[2]]
    child = subprocess.Popen(player, start_new_session=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not sys.stdin.read():
        time.sleep(600)  # as the real one, it outlives a trainer that was killed
    child.kill()
    sys.exit(child.wait() * 0)

sys.path.insert(0, str(Path(__file__).parents[1]))

import yaml

from mlagents_mcp.trainer.weights import read_weights
from support.checkpoints import model_bytes, weights_bytes
from support.events import append_events, printed, write_events


def say(text):
    print(f"[INFO] {text}", flush=True)


def write_slowly(path, data):
    with path.open("wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        time.sleep(0.01)
        file.write(data[len(data) // 2 :])


class Trainer:
    def __init__(self, args):
        self.args, self.config = args, yaml.safe_load(Path(args.config).read_bytes())
        ((self.name, self.settings),) = self.config["behaviors"].items()
        self.run = Path(args.results_dir, args.run_id)
        self.folder, self.step = self.run / self.name, 0
        self.status_file = self.run / "run_logs" / "training_status.json"
        self.status = json.loads(self.status_file.read_text()) if args.resume and self.status_file.exists() else {}
        self.listed = self.status.setdefault(self.name, {}).setdefault("checkpoints", [])

    def checkpoint(self):
        stem, network = self.folder / f"{self.name}-{self.step}", self.settings["network_settings"]
        for path in (Path(f"{stem}.pt"), self.folder / "checkpoint.pt"):
            write_slowly(path, weights_bytes(self.step, network["hidden_units"], network["num_layers"]))
        template = (Path(self.args.env).parent / "template.onnx").read_bytes()
        write_slowly(Path(f"{stem}.onnx"), model_bytes(template, f"{self.args.seed} {self.step}"))
        say(f"Exported {stem}.onnx")
        entry = {"steps": self.step, "file_path": f"{stem}.onnx", "auxillary_file_paths": [f"{stem}.pt"]}
        self.listed.append(entry | {"reward": None, "creation_time": time.time()})
        while len(self.listed) > self.settings["keep_checkpoints"]:
            old = self.listed.pop(0)
            for path in (old["file_path"], *old["auxillary_file_paths"]):
                Path(path).unlink(missing_ok=True)

    def load(self):
        source = self.settings.get("init_path") or (self.args.resume and self.folder / "checkpoint.pt")
        if source:
            say(f"{'Resuming' if self.args.resume else 'Initializing'} from {source}.")
            time.sleep(0.1)
            self.step = read_weights(Path(source)).step if self.args.resume else 0
            say(f"{'Resuming' if self.args.resume else 'Starting'} training from step {self.step}.")

    def learn(self, events):
        while self.step < float(self.settings["max_steps"]):
            time.sleep(0.02)
            if Path(self.args.env).with_name(f"{self.args.run_id}.hold-{self.step}").exists():
                continue
            self.step += 100
            if self.step == 600 and "fail" in self.config.get("env_settings", {}).get("env_args", []):
                raise RuntimeError("It was told to fail.")
            if self.step % self.settings["summary_freq"] == 0:
                reward = 1 - 2 * math.exp(-self.step * self.settings["hyperparameters"]["learning_rate"] / 3)
                scalars = {
                    "Environment/Cumulative Reward": reward,
                    "Environment/Episode Length": 20,
                    "Losses/Policy Loss": 1,
                }
                append_events(events, [(self.step, scalars)], start=time.time(), gap=0)
                rewards = f"Mean Reward: {reward:.3f}. Std of Reward: 0.500"
                say(f"{self.name}. Step: {self.step}. Time Elapsed: 1 s. {rewards}. Training.")
            if self.step % self.settings["checkpoint_interval"] == 0:
                self.checkpoint()

    def save(self):
        self.checkpoint()
        final = self.run / f"{self.name}.onnx"
        write_slowly(final, Path(self.listed[-1]["file_path"]).read_bytes())
        say(f"Copied {self.listed[-1]['file_path']} to {final}.")
        self.status[self.name]["final_checkpoint"] = self.listed[-1] | {"file_path": str(final)}

    def train(self):
        self.status_file.parent.mkdir(parents=True, exist_ok=True)
        listener = socket.create_server(("127.0.0.1", self.args.base_port))
        worker = subprocess.Popen(
            [sys.executable, "-S", __file__, "--worker", str(self.args.base_port)], stdin=subprocess.PIPE
        )
        try:
            say("Connected to Unity environment with package version 3.0.0 and communication version 1.5.0")
            say(f"Connected new brain: {self.name}?team=0")
            for old in [] if self.args.resume else self.folder.glob("events.out.*"):
                old.unlink()
            events = write_events(
                self.folder,
                [],
                start=time.time(),
                host=socket.gethostname(),
                pid=os.getpid(),
                settings=printed(self.settings),
            )
            say(f"Hyperparameters for behavior name {self.name}: ")
            self.load()
            self.learn(events)
        except KeyboardInterrupt:
            say("Learning was interrupted. Please wait while the graph is generated.")
        finally:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.save()
            worker.communicate(b"quit")
            listener.close()
            (self.run / "configuration.yaml").write_text(yaml.safe_dump(self.config))
            self.status_file.write_text(json.dumps(self.status))


parser = argparse.ArgumentParser(prog="mlagents-learn")
parser.add_argument("config")
for flag in ("run-id", "results-dir", "env", "seed", "time-scale", "num-envs", "num-areas", "torch-device"):
    parser.add_argument(f"--{flag}")
parser.add_argument("--base-port", type=int)
for flag in ("force", "resume", "no-graphics"):
    parser.add_argument(f"--{flag}", action="store_true")
Trainer(parser.parse_args()).train()
