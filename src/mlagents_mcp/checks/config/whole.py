"""Finds what the trainer would reject in a config, and what it would accept and misread, without starting it."""

import re
from typing import Any

import yaml

from mlagents_mcp.base.errors import did_you_mean
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.config.behaviors import check_behaviors
from mlagents_mcp.checks.config.keys import is_behavior, is_old_format
from mlagents_mcp.checks.config.options import check_section
from mlagents_mcp.checks.config.parameters import check_parameters
from mlagents_mcp.checks.config.report import Report, shown
from mlagents_mcp.trainer.config import nodes
from mlagents_mcp.trainer.config.document import Document
from mlagents_mcp.trainer.config.schema import BEHAVIOR, RUN
from mlagents_mcp.trainer.config.settings import section
from mlagents_mcp.trainer.config.syntax import line_at, pasted_character, shorten

_TORCH_DEVICE = re.compile(r"(cpu|cuda|mps|xpu|xla|hip|hpu|ipu|mtia|npu|vulkan|privateuseone)(:\d+)?")
_ADD_A_BEHAVIOR = "Add 'behaviors:', below it the Behavior Name from Unity, and below that 'trainer_type: ppo'."


def check_config(document: Document, *, has_build: bool | None = None) -> list[Finding]:
    """Returns the config's findings. `has_build` says whether the launch passes a build, or is None if unknown."""
    report, data = Report(document), document.data
    if not data and not isinstance(document.root, yaml.MappingNode):
        report.error((), "is empty, which the trainer rejects", _ADD_A_BEHAVIOR)
        return report.findings()
    strays = _check_stray_behaviors(report)
    check_section(report, (), data, RUN, skip=strays)
    if data.get("behaviors", {}) == {} and data.get("default_settings") is None and not report.findings():
        keys = ("behaviors",) if "behaviors" in data else ()
        report.warning(keys, "names no behavior, so the trainer stops when the game connects", _ADD_A_BEHAVIOR)
    check_behaviors(report)
    check_parameters(report)
    _check_run_settings(report, has_build)
    _check_repeated_keys(report)
    return report.findings()


def _check_stray_behaviors(report: Report) -> set[Any]:
    """Reports, and returns, the top-level keys that are really behaviors."""
    unknown = {key: value for key, value in report.document.data.items() if key not in RUN.options}
    named = {key: value for key, value in unknown.items() if key not in BEHAVIOR.options}
    old = [key for key, value in named.items() if is_old_format(value)]
    if old and not report.document.data.keys() & {"behaviors", "default_settings"}:
        fix = (
            "Convert it with 'python -m mlagents.trainers.upgrade_config OLD.yaml NEW.yaml' in the trainer's "
            "environment, or rewrite it with 'behaviors:' at the top and 'hyperparameters:' in each behavior."
        )
        report.error((old[0],), "is in the old format of before mid-2020, which the trainer no longer reads", fix)
        return set(unknown)
    strays = set()
    for key, value in named.items():
        name = shorten(str(key))
        if is_behavior(value) and not pasted_character(name) and not report.is_full("error"):
            hint = did_you_mean(name, ["default_settings"])
            fix = f"{hint}Indent a behavior below 'behaviors:'. Settings that all share go in 'default_settings:'."
            report.error((key,), "looks like a behavior outside 'behaviors', so the trainer rejects the file", fix)
            strays.add(key)
    return strays


def _check_run_settings(report: Report, has_build: bool | None) -> None:
    data = report.document.data
    environment = section(data, "env_settings")
    if environment.get("num_envs", 1) > 1 and environment.get("env_path") is None and not has_build:
        add = report.warning if has_build is None else report.error
        problem = f"is {environment['num_envs']}, which the trainer rejects unless it is given a build"
        add(("env_settings", "num_envs"), problem, "Give an env_path, or set num_envs to 1 to train in the Editor.")
    if not -1 <= environment.get("seed", -1) < 2**32:
        fix = "Use -1 for a random seed, or a number from 0 to 2147483647."
        report.error(("env_settings", "seed"), f"is {shown(environment['seed'])}, which the trainer fails on", fix)
    device = section(data, "torch_settings").get("device")
    if device is not None and not _TORCH_DEVICE.fullmatch(device):
        fix = "Write cpu, cuda or cuda:0, or null to let the trainer choose."
        report.error(("torch_settings", "device"), f"is {shown(device)}, which is not a torch device", fix)


def _check_repeated_keys(report: Report) -> None:
    text, root = report.document.text, report.document.root
    for node in nodes.walk(root) if root else ():
        seen: dict[Any, yaml.Node] = {}
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if nodes.is_merge(key) or not isinstance(key, yaml.ScalarNode) or report.is_full("warning"):
                continue
            if (name := nodes.key_of(key)) in seen:
                earlier, line = (line_at(text, nodes.start(each)) for each in (seen[name], key))
                problem = f"is a duplicate key: it silently replaces everything given for it at line {earlier}"
                report.warning((name,), problem, "Merge the two, or delete one.", line)
            seen[name] = key
