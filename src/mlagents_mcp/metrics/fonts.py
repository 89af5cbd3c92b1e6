"""Prepares users' names for plots, in fonts that have their letters."""

from functools import cache
from unicodedata import east_asian_width

from matplotlib import font_manager

# Matplotlib's own font comes first. The others ship with Windows, macOS or Linux desktops and add East Asian scripts.
_FAMILIES = (
    "DejaVu Sans",
    "Microsoft YaHei",
    "Yu Gothic",
    "Malgun Gothic",
    "Leelawadee UI",
    "Hiragino Sans",
    "Hiragino Sans GB",
    "Apple SD Gothic Neo",
    "Arial Unicode MS",
    "Noto Sans CJK JP",
    "Droid Sans Fallback",
)


@cache
def families() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist if font.weight == 400}
    return [family for family in _FAMILIES if family in installed]


def fit_label(text: str, room: int) -> str:
    """Shortens text to `room` letters. Letters that no font has are escaped, since empty boxes all look alike."""
    drawable = _drawable()
    shown = "".join(letter if ord(letter) in drawable else ascii(letter)[1:-1] for letter in text)
    if width(shown) > room:
        half = len(shown) * room // width(shown) // 2
        # Runs tend to differ at the end of their names.
        shown = f"{shown[: half - 1]}…{shown[-half:]}"
    return shown


def width(text: str) -> int:
    """Returns the width of the text in Latin letters. An East Asian letter counts as two."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


@cache
def _drawable() -> frozenset[int]:
    paths = (font_manager.findfont(font_manager.FontProperties(family=[family])) for family in families())
    return frozenset(code for path in paths for code in font_manager.get_font(path).get_charmap())
