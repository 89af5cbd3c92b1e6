"""Users' names as plot text: in a font that has their letters, and never read as markup."""

from functools import cache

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


def lettered(text: str, width: int) -> str:
    """A letter that no font has becomes its escape, since empty boxes would make different names look alike."""
    drawable = _drawable()
    shown = "".join(letter if ord(letter) in drawable else ascii(letter)[1:-1] for letter in text)
    if len(shown) > width:
        # Runs tend to differ at the end of their names.
        shown = f"{shown[: width // 2 - 1]}…{shown[-(width // 2) :]}"
    return shown.replace("$", r"\$")


@cache
def _drawable() -> frozenset[int]:
    paths = (font_manager.findfont(font_manager.FontProperties(family=[family])) for family in families())
    return frozenset(code for path in paths for code in font_manager.get_font(path).get_charmap())
