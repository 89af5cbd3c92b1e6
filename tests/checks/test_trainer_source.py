"""Every exception and warning in the installed trainer has a known cause, or a reason to have none."""

import ast
import re

from mlagents_mcp.checks.causes import recognise
from mlagents_mcp.checks.console import check_console
from mlagents_mcp.checks.facts import RunFacts
from mlagents_mcp.checks.player_failures import LOST_PLAYER
from mlagents_mcp.trainer.console import Console

LOGGERS = ("warn", "warning", "error", "exception", "critical")
# Patterns for "file: what is printed", by the reason why they need no cause.
LEFT_OUT = {
    "mlagents-learn does not run this code": r"^mlagents_envs/(envs|registry)/|upgrade_config|outgoing_message",
    "it passes on an exception that is judged where it was raised": r": (env_exception|exception|ex): $|unexpected exc",
    "it is caught at once": r"self\.Empty|Empty: ",
    "only a fault in the trainer or a plugin gets here, and trainer_crashed quotes it": (
        r"NotImplementedError|/buffer\.py|StatsAggregationMethod|to ModelSaver|not present in the|No Unity environment"
        r"|worker-id must be 0|existing agent group|did not request a decision"
    ),
    "it follows from a player or a process that ended, which is reported": (
        r"(send|recv) failed|stuck in waiting|signal shutdown|shut down correctly|timed out shutting|\(exc_msg\)"
    ),
    "it comes with the warning about several teams, or with no decision ever asked for": r"(multiple|no) policies",
    "it is what force asks for": r"left over from a previous run",
    "the option is old, and has no effect": r"argument \S+ was removed|option has been deprecated|Framework option",
}


def text_of(node):
    """What an expression prints, with 7 for each value that is known only when it runs."""
    if isinstance(node, ast.Constant):
        return str(node.value).replace("{}", "7")
    if isinstance(node, ast.JoinedStr):
        return "".join(map(text_of, node.values))
    if isinstance(node, ast.BinOp):
        return text_of(node.left) + text_of(node.right)
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "format":
        return text_of(node.func.value)
    return f"({node.id})" if isinstance(node, ast.Name) else "7"


def sites(source):
    """Yields each line that the source can print, and whether it is an exception's."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Raise) and node.exc:
            name, arguments = getattr(node.exc, "func", node.exc), getattr(node.exc, "args", [])
            yield f"{ast.unparse(name)}: {''.join(map(text_of, arguments[:1]))}", True
        elif isinstance(node, ast.Call) and node.args and getattr(node.func, "attr", "") in LOGGERS:
            yield f"[WARNING] {text_of(node.args[0])}", False


def is_known(line, raised):
    if raised:
        return recognise(line) or LOST_PLAYER.search(line)
    return check_console(RunFacts(Console().feed([line])))


def test_every_exception_and_warning_is_decided(trainer_prefix):
    packages = next(trainer_prefix.glob("[Ll]ib/**/site-packages/mlagents_envs")).parent
    files = [path for name in ("mlagents", "mlagents_envs") for path in (packages / name).rglob("*.py")]
    found = [
        (path.relative_to(packages).as_posix(), line, raised)
        for path in files
        if not {"tests", "communicator_objects"} & set(path.relative_to(packages).parts)
        for line, raised in sites(path.read_text(encoding="utf-8"))
    ]
    unknown = [f"{name}: {line}" for name, line, raised in found if not is_known(line, raised)]
    assert len(found) > 150
    assert [site for site in unknown if not any(re.search(pattern, site) for pattern in LEFT_OUT.values())] == []
