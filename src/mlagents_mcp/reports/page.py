"""Rendering a report as one HTML file that loads nothing."""

import json
import math
from base64 import b64encode
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mlagents_mcp import __version__
from mlagents_mcp.project.settings import Project
from mlagents_mcp.reports.content import Report, Scores
from mlagents_mcp.reports.redaction import Redactor

_SMOOTHING = 0.6


def render(report: Report, project: Project) -> bytes:
    from mlagents_mcp.metrics.plot import render_panels  # matplotlib takes half a second

    redact = Redactor(project)
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Every value passes through here, so that no part of the page can forget to redact.
        finalize=lambda value: value if isinstance(value, Markup) else redact(str(value)),
    )
    templates.filters.update(number=_number, setting=_setting, png=_png, scale=_scale)
    html = templates.get_template("report.html").render(
        report=report,
        charts=[(one, render_panels(one.lines, one.metrics, _SMOOTHING)) for one in report.charts],
        smoothing=_SMOOTHING,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %z"),
        version=__version__,
    )
    return html.encode()


def _number(value: float | None, is_rate: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:.0%}" if is_rate else f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _setting(value: Any) -> str:
    if value is None:
        return "not set"
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _png(image: bytes) -> Markup:
    return Markup(f"data:image/png;base64,{b64encode(image).decode()}")


def _scale(scores: Scores) -> Callable[[float], str] | None:
    """Returns what places a score along a table's bars, or None if there is nothing to compare."""
    rows = [row for row in scores.rows if row.comparable]
    ends = [0.0, 1.0] if scores.are_rates else [end for row in rows for end in (row.score, *(row.interval or ()))]
    # Two bare scores would always lie at opposite ends, however close they are.
    if not (scores.are_rates or (len(rows) > 1 and len(ends) > 2)) or not all(map(math.isfinite, ends)):
        return None
    low, span = min(ends), max(ends) - min(ends)
    return lambda value: f"{100 * (value - low) / span if span else 50:.1f}%"
