"""Finds the environment parameters that a project's C# scripts read."""

import re
from dataclasses import dataclass, field
from typing import TypedDict

from mlagents_mcp.unity.assets import File
from mlagents_mcp.unity.cache import Cache
from mlagents_mcp.unity.scripts import COMMENT_OR_TEXT, script_text

_READ = re.compile(r'\b(GetWithDefault|RegisterCallback)\s*\(\s*(?:key\s*:\s*)?((?:"[^"]*"|[^,"])+),\s*([^,;)]*)')
_LITERAL = re.compile(r'@?"([^"\\]*)"')
_NAME_OF = re.compile(r"nameof\s*\(\s*(?:\w+\.)*(\w+)\s*\)")
_CONSTANT = re.compile(r'\b(?:const|readonly)\s+(?:static\s+)?string\s+(\w+)\s*=\s*@?"([^"\\]*)"\s*;')
_NUMBER = re.compile(r"(-?(?:\d+\.?\d*|\.\d+))[fF]?")


class _Source(TypedDict):
    reads: list[list[str]]  # the code of each name, and of its default
    constants: dict[str, str]


@dataclass(frozen=True)
class Parameter:
    """An environment parameter that a script reads."""

    name: str
    script: str
    default: float | None


@dataclass
class ReadParameters:
    """What the scripts read. Those in `unsure` also read a name that is known only while the game runs."""

    parameters: list[Parameter] = field(default_factory=list)
    unsure: list[str] = field(default_factory=list)
    has_agent_script: bool = False


def _source(file: File) -> _Source | None:
    text = script_text(file)
    if not re.search("GetWithDefault|RegisterCallback|string", text):
        return None
    code = COMMENT_OR_TEXT.sub(lambda found: " " if found[0][0] == "/" else found[0], text)
    # UI Toolkit has a RegisterCallback too.
    calls = (call for call in _READ.findall(code) if call[0] == "GetWithDefault" or "EnvironmentParameters" in code)
    reads = [[name.strip(), default.strip() if call == "GetWithDefault" else ""] for call, name, default in calls]
    return _Source(reads=reads, constants=dict(_CONSTANT.findall(code)))


def _uses_agents(file: File) -> bool:
    return "MLAgents" in script_text(file)


def read_parameters(files: list[File], cache: Cache) -> ReadParameters:
    sources = {file.path: source for file in files if (source := cache.get_or_none(_source, file))}
    found = ReadParameters(has_agent_script=any(cache.get_or_none(_uses_agents, file) for file in files))
    for path, source in sources.items():
        for code, default in source["reads"]:
            if written := _LITERAL.fullmatch(code) or _NAME_OF.fullmatch(code):
                names = [written[1]]
            else:
                holder = code.rpartition(".")[2]
                places = [source] if code in source["constants"] else sources.values() if "." in code else []
                names = [other["constants"][holder] for other in places if holder in other["constants"]]
            number = _NUMBER.fullmatch(default)
            found.parameters += (Parameter(name, path, float(number[1]) if number else None) for name in names)
            if not names and path not in found.unsure:
                found.unsure.append(path)
    found.parameters = list(dict.fromkeys(found.parameters))
    return found
