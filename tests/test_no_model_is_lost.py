"""Our operations, mixed at random with what users do to a results folder by hand.

No trained weights may vanish unless a prune listed them, and no status may be false.
MLAGENTS_TEST_SEQUENCES sets how many sequences are tried, and MLAGENTS_TEST_SEED which.
"""

import copy
import os
import random
import shutil
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
import yaml
from hypothesis import Phase, reject, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.host import processes
from mlagents_mcp.host.files import files_under
from mlagents_mcp.runs.executors import EXECUTORS
from mlagents_mcp.tools import calling
from mlagents_mcp.tools.catalog import TOOLS
from support.simulation import NAME, Clock, Training, executor_that_runs, label_of
from support.workspace import Workspace

NAMES = st.sampled_from("abc")
PICK = st.integers(0, 11)
STEPS = st.sampled_from([250, 750, 1250, 2250, 3500, 6000])
TRAININGS = st.builds(Training, STEPS, killed=st.booleans(), offset=st.sampled_from([0, 10, 20]))

MISREAD = []


@dataclass
class Truth:
    """What really happened in one run's folder."""

    lineage: list = field(default_factory=list)  # the labels of its own checkpoints, oldest first
    status: str = ""
    forced_over: bool = False  # by hand, over another run's files
    killed: bool = False  # some launch since then, so that the status file does not list all of its checkpoints
    rewound: bool = False  # and then trained on by hand
    put_back: str = ""  # the label that the user has copied over checkpoint.pt since the last launch


class Results(RuleBasedStateMachine):
    def __init__(self, parent, monkeypatch):
        super().__init__()
        self.workspace = Workspace(Path(tempfile.mkdtemp(dir=parent)))
        self.root, self.results, self.project = self.workspace.root, self.workspace.results, self.workspace.settings
        self.job = self.workspace.job(
            "", config_path=self.workspace.config(max_steps=6000, keep_checkpoints=3, time_horizon=250)
        )
        self.config = yaml.safe_load((self.root / "config/seeker.yaml").read_text())
        self.template, self.clock = (self.root / "builds/template.onnx").read_bytes(), Clock()
        monkeypatch.setattr(time, "time", self.clock)
        monkeypatch.setitem(EXECUTORS, "local", executor_that_runs(lambda: self.training, self.clock, self.template))
        self.runs, self.archived, self.held, self.may_vanish = {}, {}, set(), set()
        self.released = set()  # what keep_checkpoints or a prune has deleted so far
        self.asked = {}  # what export_model said of each run that has not changed since

    def teardown(self):
        shutil.rmtree(self.root)

    def call(self, tool, **arguments):
        args = calling.parse_arguments(TOOLS[tool], arguments)
        return calling.call(TOOLS[tool], self.project, args, Progress(), shorten=False)

    def pick(self, number, among=None):
        names = sorted(self.runs if among is None else among)
        return names[number % len(names)] if names else None

    def note(self, name, training, lineage, forced_over=False):
        status = "completed" if training.reached else "failed" if training.killed or training.load_fails else "stopped"
        before = self.runs[name] if lineage else Truth(forced_over=forced_over)
        killed, rewound = before.killed or training.killed, before.rewound or lineage != before.lineage
        self.runs[name] = Truth([*lineage, *training.written], status, before.forced_over, killed, rewound)
        self.asked.pop(name, None)
        self.released |= training.rotated

    def answers(self, name):
        """All that must be the same in any copy of a run."""
        exported, pruned = self.call("export_model", run_id=name), self.call("prune_runs", run_ids=[name])
        chosen = {
            key: exported.get(key) and label_of(exported[key])
            for key in ("final_model", "latest_model", "best_model", "init_path")
        }
        return chosen, [os.path.relpath(path, self.results / name) for path in pruned["files"]]

    @initialize(training=TRAININGS, by_hand=st.booleans())
    def first_run(self, training, by_hand):
        (self.force_by_hand if by_hand else self.force)("a", training)

    @rule(name=NAMES, training=TRAININGS)
    def force(self, name, training):
        self.training = training
        reply = self.call("force_training", **self.job | {"run_id": name, "wait": False})
        assert ("archived" in reply) == (name in self.runs), reply
        if name in self.runs:
            self.archived[reply["archived"]] = self.runs[name]
        self.note(name, training, [])
        self.may_vanish = training.rotated

    @rule(number=PICK, training=TRAININGS, load_fails=st.sampled_from([False, False, False, True]))
    def resume(self, number, training, load_fails):
        if name := self.pick(number):
            self.training, training.load_fails, lineage = training, load_fails, self.runs[name].lineage
            reply = self.call("resume_training", **self.job | {"run_id": name, "extra_steps": 2000, "wait": False})
            if "resumed_from" not in reply:
                assert reply["code"] == "no_checkpoint" and not lineage, reply
                return
            assert lineage and (load_fails or training.began_with == lineage[-1])
            self.note(name, training, lineage)
            # Our spare copy of a best checkpoint that was deleted earlier goes when a better one comes.
            self.may_vanish = (training.rotated | self.released) & set(self.runs[name].lineage)

    @rule(name=NAMES, training=TRAININGS)
    def force_by_hand(self, name, training):
        self.train_by_hand(name, training, [])

    @rule(number=PICK, training=TRAININGS)
    def resume_by_hand(self, number, training):
        name = self.pick(number)
        if name and (head := self.results / name / NAME / "checkpoint.pt").exists():
            lineage = self.runs[name].lineage
            if label_of(head) in lineage:
                self.train_by_hand(name, training, lineage[: lineage.index(label_of(head)) + 1])

    def train_by_hand(self, name, training, lineage):
        config = copy.deepcopy(self.config)
        config["behaviors"][NAME]["max_steps"] = 100_000 if lineage else 6000
        training.run(self.clock, self.results / name, config, self.template, resume=bool(lineage), cwd=self.root)
        left_no_trace = lineage and not (training.written or training.summaries)
        self.note(name, training, self.runs[name].lineage if left_no_trace else lineage, name in self.runs)
        self.asked.clear()  # the status file of a copy names the original's checkpoints, which the trainer then deletes
        self.may_vanish = None  # what the trainer overwrites when it is started by hand is not ours to save

    @rule(number=PICK, which=PICK)
    def rewind(self, number, which):
        if name := self.pick(number):
            own = (
                path
                for path in (self.results / name / NAME).glob("*-*.pt")
                if label_of(path) in self.runs[name].lineage
            )
            if source := self.pick(which, own):
                head = source.with_name("checkpoint.pt")
                last = self.runs[name].lineage[-1]
                if any(label_of(path) == last for path in source.parent.glob("*-*.pt")):
                    self.may_vanish = {label_of(head)} if head.exists() else set()  # the user overwrites it
                    shutil.copyfile(source, head)
                    self.runs[name] = replace(self.runs[name], put_back=label_of(head))
                    self.asked.pop(name, None)

    @rule(number=PICK, to=NAMES, keep_source=st.booleans())
    def copy_or_rename(self, number, to, keep_source):
        if (name := self.pick(number)) and to not in self.runs:
            shutil.copytree(self.results / name, self.results / to, copy_function=shutil.copyfile)
            self.runs[to], self.asked[to] = self.runs[name], self.asked[name]
            if not keep_source:
                shutil.rmtree(self.results / name)
                del self.runs[name], self.asked[name]
            assert self.answers(to) == self.asked[to]

    @rule(number=PICK, how=st.integers(0, 99))
    def shuffle_file_times(self, number, how):
        if name := self.pick(number):
            rng = random.Random(how)
            for path in files_under(self.results / name):
                os.utime(path, (when := self.clock.now + (rng.uniform(-1e6, 1e6) if how % 2 else -32400), when))
            assert self.answers(name) == self.asked[name]

    @rule(number=PICK, keep=st.sampled_from(["final", "final", "weights", "nothing"]))
    def prune(self, number, keep):
        if name := self.pick(number):
            shown = self.call("prune_runs", run_ids=[name], keep=keep)
            if "error" in shown:
                assert shown["code"] == "no_checkpoint" and not self.runs[name].lineage, shown
                return
            # Of what the dry run lists, only the run's own checkpoints may go, unless the whole run is to go.
            self.may_vanish = {label_of(path) for path in shown["files"]}
            self.may_vanish &= self.may_vanish if keep == "nothing" else set(self.runs[name].lineage)
            assert self.call("prune_runs", run_ids=[name], keep=keep, dry_run=False)["files"] == shown["files"]
            if keep != "nothing" and self.runs[name].lineage:
                assert (".pt", self.runs[name].lineage[-1]) in self.weights()
            chosen, _ = self.asked.pop(name)
            if keep == "final":
                assert self.answers(name)[0] == chosen
            else:
                del self.runs[name]

    @rule(number=PICK)
    def restore(self, number):
        if self.archived:
            archive_id = list(self.archived)[number % len(self.archived)]
            reply = self.call("restore_archived", archive_id=archive_id)
            if reply["run_id"] in self.runs:
                self.archived[reply["archived"]] = self.runs[reply["run_id"]]
            self.runs[reply["run_id"]] = self.archived.pop(archive_id)
            self.asked.pop(reply["run_id"], None)

    def weights(self):
        folders = filter(Path.exists, (self.results, self.project.store))
        paths = (path for folder in folders for path in files_under(folder) if path.suffix in (".pt", ".onnx"))
        return {(path.suffix, label) for path in paths if (label := label_of(path))}

    @invariant()
    def nothing_has_vanished(self):
        before, self.held = self.held, self.weights()
        assert self.may_vanish is None or {label for _, label in before - self.held} <= self.may_vanish
        self.released |= self.may_vanish or set()
        self.may_vanish = set()

    @invariant()
    def no_status_is_false(self):
        for name in self.runs.keys() - self.asked.keys():
            truth, self.asked[name] = self.runs[name], self.answers(name)
            chosen, newest = self.asked[name][0], truth.lineage[-1] if truth.lineage else None
            assert self.call("check_completion", run_id=name)["status"] == truth.status
            # The trainer's keep_checkpoints can delete its own newest model, when it has listed that step twice.
            models = {label_of(path) for path in (self.results / name).rglob("*.onnx") if "attempt-" not in str(path)}
            # And a trainer that is resumed by hand in a copy deletes the original's checkpoints.
            weights = {label_of(path) for path in (self.results / name).rglob("*.pt") if "attempt-" not in str(path)}
            right = {
                "init_path": [next(filter(weights.__contains__, reversed(truth.lineage)), None)],
                "latest_model": [next(filter(models.__contains__, reversed(truth.lineage)), None)],
                "final_model": [newest, None] if truth.status == "failed" or newest not in models else [newest],
                "best_model": [None, *truth.lineage],
            }
            wrong = [key for key in right if chosen[key] not in right[key]]
            is_mixed = truth.forced_over or truth.rewound or truth.put_back == chosen["init_path"] != newest
            if wrong and ((is_mixed and truth.killed) or (truth.rewound and newest not in models)):
                # The files do not always tell: nothing lists what a killed launch saved among another's checkpoints,
                # and a final model that the trainer failed to replace looks new. These are counted, and must be rare.
                self.nothing_has_vanished()
                MISREAD.append(wrong)
                reject()
            assert not wrong


@pytest.mark.exhaustive
def test_no_weights_vanish_and_no_status_is_false(tmp_path, monkeypatch):
    # No process of a run exists here and no power is really cut, so these would only cost time.
    monkeypatch.setattr(processes, "all_processes", lambda **_: [])
    monkeypatch.setattr(os, "fsync", lambda _: None)
    count = int(os.environ.get("MLAGENTS_TEST_SEQUENCES", "100"))
    machine = seed(int(os.environ.get("MLAGENTS_TEST_SEED", "1")))(lambda: Results(tmp_path, monkeypatch))
    # Ten steps are short enough to read, so a failure is not shrunk, which would take minutes.
    options = settings(max_examples=count, stateful_step_count=10, derandomize=False, phases=[Phase.generate])
    run_state_machine_as_test(machine, settings=options)
    print(f"In {len(MISREAD)} further sequences, a checkpoint that had been trained over was chosen: {MISREAD}")
    assert len(MISREAD) <= count / 100
