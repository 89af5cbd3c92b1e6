"""What a tool is, and the arguments that several tools have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.project.settings import Project

Effect = Literal["reads", "adds", "destroys"]

RunId = Annotated[str, Field(description="The run.")]
BehaviorName = Annotated[str | None, Field(description="Default: the one trained most recently.")]
LastN = Annotated[int, Field(description="Keep the newest N; -1 keeps all.")]
MostN = Annotated[int | None, Field(description="List at most N; -1 lists all.")]
ConfigPath = Annotated[str, Field(description="Trainer YAML: absolute, or under the config folder or project root.")]
Groups = Annotated[dict[str, list[str]] | None, Field(description="Name to run ids, for seeds of one setting.")]
Seconds = Annotated[int, Field(description="Seconds to wait. A timeout leaves the run going.")]
MAX_COMPARED = 200


class RunArguments(Arguments):
    """The arguments of a tool that works on one run."""

    run_id: RunId


class BehaviorArguments(RunArguments):
    """The arguments of a tool that reads one behavior of a run."""

    behavior_name: BehaviorName = None


@dataclass(frozen=True)
class Tool:
    """An operation that the server and the command line both offer."""

    name: str
    description: str
    arguments: type[Arguments]
    reply: Any
    handler: Callable[[Project, Any, Progress], Any]
    effect: Effect
    idempotent: bool = True
    legacy: bool = False  # the earlier server had it, and its clients expect a failure as an ordinary reply
    whole: tuple[str, ...] = ()  # reply keys that are never shortened
    waits: str | None = None  # the argument that limits a wait which the same call can take up again
    image: str | None = None  # the reply key with the path of a PNG, which a client also gets as an image


def tool(effect: Effect, **options: Any) -> Callable[[Callable[[Project, Any, Progress], Any]], Tool]:
    """Makes a tool of a function. Its name, docstring and annotations give the tool's name, description and types."""

    def make(handler: Callable[[Project, Any, Progress], Any]) -> Tool:
        types, description = get_type_hints(handler), " ".join((handler.__doc__ or "").split())
        return Tool(handler.__name__, description, types["args"], types["return"], handler, effect, **options)

    return make
