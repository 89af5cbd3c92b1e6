"""Making text fit to leave this machine."""

import os
import re

from mlagents_mcp.project.settings import Project
from mlagents_mcp.tasks import notices

_LONGEST = 2000  # as long as a note may be
_PATH_START = r"(?<![\w./\\-])"
# A run may have come from a colleague's machine, with that machine's paths in its config.
_ANY_HOME = re.compile(_PATH_START + r"(?:[A-Za-z]:[\\/]+Users[\\/]+[^\\/\n\"']+|/(?:home|Users)/[^/\s]+)(?=[\\/])")
# A report may be written where the setting is unknown, so whatever looks like a notice's address is hidden too.
_NOTICE_ADDRESS = re.compile(
    r"\b(?:(?!https?:|file:|s?ftp:|ssh:)[a-z][a-z0-9]+://|https?://(?=\S*(?:hook|ntfy|telegram)))\S*[^\s.,;)\"']",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(?<=://)[^\s/@]+@")
# Control characters, those that reverse the text after them, and bytes of a name that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Redactor:
    """Takes secrets, and the places of the project and of home folders, out of a text."""

    def __init__(self, project: Project) -> None:
        self._secrets = sorted(notices.addresses(), key=len, reverse=True)
        self._root, self._home = (
            re.compile(_PATH_START + re.escape(str(folder)).replace(r"\\", r"[\\/]+") + r"(?:([\\/]+)|(?![\w-]|\.\w))")
            for folder in (project.root, os.path.expanduser("~"))
        )

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        text = _URL_PASSWORD.sub("[hidden]@", _NOTICE_ADDRESS.sub("[hidden]", text))
        text = self._root.sub(lambda found: "" if found[1] else ".", text)
        text = _ANY_HOME.sub("~", self._home.sub(r"~\1", text))
        text = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} [cut]"
