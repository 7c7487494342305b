"""Draws the error map as an SVG, to attach to a report."""

from collections.abc import Mapping
from html import escape
from typing import Any

from harness.reporting.cell_view import SHADE_NAMES, map_caption, shade
from harness.reporting.text import one_line

# Darker with each step, so that the order is clear to colour-blind readers.
_COLOURS = ("#ffffff", "#e3e8ee", "#fdcc8a", "#f16913", "#99000d", "#000000")
_LEFT, _TOP, _WIDTH, _MAX_HEIGHT = 70, 84, 640, 400


def error_map_svg(title: str, evidence: Mapping[str, Any]) -> str:
    cells, (row_step, column_step) = evidence["map"]["cells"], evidence["map"]["steps"]
    across, down = _WIDTH / len(cells[0]), min(40.0, _MAX_HEIGHT / len(cells))
    bottom = _TOP + down * len(cells)
    caption = f"{evidence['output']} {evidence['shape']}: {map_caption(evidence)}"
    parts = [
        _text(_LEFT, 26, title, 'font-size="15" font-weight="bold"'),
        _text(_LEFT, 48, caption),
    ]
    for y, row in enumerate(cells):
        for x, size in enumerate(row):
            colour = _COLOURS[shade(size)]
            parts.append(_box(_LEFT + x * across, _TOP + y * down, across, down, colour))
    for y in range(0, len(cells), max(1, len(cells) // 8)):
        parts.append(_text(_LEFT - 6, _TOP + y * down + 11, str(y * row_step), 'text-anchor="end"'))
    for x in range(0, len(cells[0]), max(1, len(cells[0]) // 8)):
        parts.append(_text(_LEFT + x * across, _TOP - 6, str(x * column_step)))
    parts.append(_box(_LEFT, _TOP, _WIDTH, bottom - _TOP, "none", "#555"))
    parts.append(_text(_LEFT, bottom + 24, "Error, in multiples of the rounding error to expect:"))
    for index, (name, colour) in enumerate(zip(SHADE_NAMES, _COLOURS, strict=True)):
        parts.append(_box(_LEFT + index * 102, bottom + 35, 14, 14, colour, "#555"))
        parts.append(_text(_LEFT + index * 102 + 20, bottom + 47, name))
    width, height = _LEFT + _WIDTH + 30, bottom + 68
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height:.0f}" '
        'font-family="sans-serif" font-size="12" shape-rendering="crispEdges">\n'
        + "\n".join([_box(0, 0, width, height, "#fff"), *parts, "</svg>\n"])
    )


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(one_line(text))}</text>'


def _box(x: float, y: float, width: float, height: float, fill: str, stroke: str = "none") -> str:
    size = f'width="{width:.2f}" height="{height:.2f}"'
    return f'<rect x="{x:.2f}" y="{y:.2f}" {size} fill="{fill}" stroke="{stroke}"/>'
