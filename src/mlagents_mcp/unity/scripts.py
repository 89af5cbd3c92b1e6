"""Finds what a component's C# source does to an agent, by matching patterns rather than by compiling it."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypedDict

from mlagents_mcp.unity.assets import File
from mlagents_mcp.unity.cache import Cache
from mlagents_mcp.unity.documents import BrokenAsset

MAX_SCRIPT_BYTES = 4 << 20

# These base classes have no source in the project, but are known not to change an agent's settings.
_HARMLESS_BASE = re.compile(
    r"MonoBehaviour\w*|\w*(Behaviour|SensorComponent\w*|ActuatorComponent)|Agent|DecisionRequester"
)
_INTERFACE = re.compile("I[A-Z][a-z]")
_CLASS = re.compile(r"class\s+(\w+)\s*(?:<[^<>{};]*>\s*)?(?::\s*(?:global::)?(?:\w+\.)*(\w+)|\{|where\b)")
COMMENT_OR_TEXT = re.compile(r'//.*|/\*[\s\S]*?(?:\*/|\Z)|@"(?:[^"]|"")*"|"(?:[^"\\\n]|\\.)*"|\'(?:[^\'\\\n]|\\.)\'')
_ASSIGNED = re.compile(
    r"[.{,]\s*(\w+)\s*(?:\[[^\[\]]*\]\s*)?(?:[-+*/]?=(?![=>])|\+\+|--|\.(?:Add|AddRange|Remove\w*|Clear|Insert)\()"
)
_ADDED = re.compile(r"AddComponent\s*(?:<|\(\s*typeof\s*\()\s*(?:\w+\.)*(\w+)")
PIXEL_READERS = ("ReadPixels", "AsyncGPUReadback", "ObservationToTexture", "CaptureScreenshotAsTexture")
_MEMBERS = re.compile(
    rf"\b(SetModel|RequestDecision|{'|'.join(PIXEL_READERS)})\s*[(.]|[\[,]\s*(?:\w+\.)*(Observable)(?:Attribute)?\s*[\](,]"
)
_BUILDS_AGENT = re.compile(r"AddComponent\s*(?:<|\(\s*typeof\s*\()\s*(?:\w+\.)*BehaviorParameters\b")
_NOT_IN_GAME = re.compile(r"/(Editor|Tests?)/")
_USED = re.compile(r"\bnew\s+([A-Z]\w*)|\b([A-Z]\w*)\s*\.")
# Before 1.0 these were spelt in camel case.
_FORMER_NAMES = ("vectorObservationSize", "numStackedVectorObservations", "vectorActionSize", "behaviorName")


class _Source(TypedDict):
    members: list[str]
    adds: list[str]
    uses: list[str]


@dataclass(frozen=True)
class Script:
    """What a C# component, its base classes and the classes that it calls do to an agent."""

    name: str
    lineage: tuple[str, ...]
    """The name of its class, followed by those of its base classes."""
    members: frozenset[str]
    """The properties that it assigns, and `SetModel`, `RequestDecision`, `Observable`, `BehaviorParameters` and
    those of `PIXEL_READERS` if it uses them.
    """
    adds: frozenset[str]
    """The components that it adds, with their base classes."""
    complete: bool
    """False when the source of a base class was not found."""


class Scripts:
    """An index of the project's C# classes."""

    def __init__(self, files: list[File], by_guid: dict[str, File], cache: Cache) -> None:
        self._by_guid = by_guid
        self._cache = cache
        self._known: dict[str, Script | None] = {}
        self._files: dict[str, list[File]] = {}
        self._bases: dict[str, str] = {}
        for file in files:
            for name, base in (cache.get_or_none(_classes, file) or {}).items():
                self._files.setdefault(name, []).append(file)
                if base:
                    self._bases.setdefault(name, base)

    def find(self, guid: str) -> Script | None:
        """Returns the script with this GUID, or None if its source is missing or unreadable."""
        if guid not in self._known:
            try:
                self._known[guid] = self._read(self._by_guid[guid]) if guid in self._by_guid else None
            except BrokenAsset:
                self._known[guid] = None
        return self._known[guid]

    def _lineage(self, name: str, base: str | None = None) -> list[str]:
        lineage = [name]
        base = base or self._bases.get(name)
        while base and base not in lineage:
            lineage.append(base)
            base = None if base == "Agent" else self._bases.get(base)
        return lineage

    def _sources(self, classes: list[str] | set[str]) -> list[_Source]:
        return [self._cache.get(_signs, file) for name in classes for file in self._files.get(name, ())]

    def _read(self, file: File) -> Script | None:
        declared = self._cache.get(_classes, file)
        stem = PurePosixPath(file.path).stem
        name = stem if stem in declared else next((name for name in declared if declared[name]), None)
        if name is None:
            return None
        # Two namespaces may each have a class of this name, so the base comes from this very file.
        lineage = self._lineage(name, declared[name])
        classes = [each for each in lineage if each != "Agent"]
        own = self._sources(classes)
        # A script often leaves the agent's set-up to another class that it calls.
        called = self._sources({used for source in own for used in source["uses"]} - {"Agent", *classes})
        members = {sign for source in own for sign in source["members"]}
        members |= {sign for source in called for sign in source["members"]} - {"Observable"}
        adds = {base for source in own + called for added in source["adds"] for base in self._lineage(added)}
        complete = lineage[-1] in self._files or bool(_HARMLESS_BASE.fullmatch(lineage[-1]))
        return Script(name, tuple(lineage), frozenset(members), frozenset(adds), complete)


def script_text(file: File) -> str:
    if file.size > MAX_SCRIPT_BYTES:
        raise BrokenAsset(f"is over the limit of {MAX_SCRIPT_BYTES >> 20} MB for a script")
    data = file.read()
    return data.decode(json.detect_encoding(data), errors="replace")


def agent_builders(files: list[File], cache: Cache) -> list[str]:
    """Returns the paths of the scripts that make agents while the game runs, of which no asset has a trace."""
    return [file.path for file in files if not _NOT_IN_GAME.search(file.path) and cache.get_or_none(_builds, file)]


def _builds(file: File) -> bool:
    text = script_text(file)
    return "BehaviorParameters" in text and bool(_BUILDS_AGENT.search(COMMENT_OR_TEXT.sub(" ", text)))


def _classes(file: File) -> dict[str, str]:
    """Maps each class to its base class, or to "". One part of a partial class may list only interfaces."""
    declared: dict[str, str] = {}
    for name, base in _CLASS.findall(COMMENT_OR_TEXT.sub(" ", script_text(file))):
        declared[name] = declared.get(name) or ("" if _INTERFACE.match(base) else base)
    return declared


def _signs(file: File) -> _Source:
    code = COMMENT_OR_TEXT.sub(" ", script_text(file))
    assigned = {name[0].upper() + name[1:] if name in _FORMER_NAMES else name for name in _ASSIGNED.findall(code)}
    assigned |= {"BehaviorParameters"} if "BehaviorParameters" in code else set()
    return _Source(
        members=sorted({name for name in assigned if name[0].isupper()} | set(map("".join, _MEMBERS.findall(code)))),
        adds=sorted(set(_ADDED.findall(code))),
        uses=sorted(set(map("".join, _USED.findall(code)))),
    )
