"""Colours the error map, and draws it as an SVG to attach to a report."""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from harness.reporting.cell_view import SHADE_EDGES, SHADE_NAMES, map_caption
from harness.reporting.text import one_line
from harness.verdict.checks import times
from harness.verdict.evidence import NOT_FINITE

# Darker with each step, so that the order is clear to colour-blind readers.
_SMALL = ("#ffffff", "#e3e8ee", "#fee391", "#fdae6b")
_LARGE = ("#f4623a", "#cb181d", "#8c0a52", "#4a1d96")
_NOT_FINITE = "#000000"
_LEFT, _TOP, _WIDTH, _MAX_HEIGHT = 70, 84, 640, 400
_LEGEND_COLUMNS = 4
MAP_UNIT = "Error, in multiples of the rounding error to expect:"


@dataclass(frozen=True)
class Scale:
    """The colours of one map. Above the fixed shades, the steps span the map's own errors."""

    edges: list[float]

    @classmethod
    def of(cls, cells: Sequence[Sequence[float]]) -> "Scale":
        large = [size for row in cells for size in row if size > SHADE_EDGES[-1]]
        if not large:
            return cls(list(SHADE_EDGES))
        low, high = _rung_above(min(large)), _rung_above(max(large))
        step = math.ceil((high - low + 1) / len(_LARGE))
        return cls([*SHADE_EDGES, *map(_rung, reversed(range(high, low - 1, -step)))])

    def colour(self, size: float) -> str:
        if size == NOT_FINITE:
            return _NOT_FINITE
        return (_SMALL + _LARGE)[bisect.bisect_left(self.edges, size)]

    @property
    def legend(self) -> list[tuple[str, str]]:
        """Each shade's name and colour."""
        names = [f"up to {times(edge)}" for edge in self.edges[len(_SMALL) :]]
        shades = zip([*SHADE_NAMES[: len(_SMALL)], *names], _SMALL + _LARGE, strict=False)
        return [*shades, (SHADE_NAMES[-1], _NOT_FINITE)]


def _rung(number: int) -> float:
    """Counts 1, 2, 5, 10, 20, 50 and so on."""
    return float(f"{'125'[number % 3]}e{number // 3}")


def _rung_above(size: float) -> int:
    start = 3 * math.floor(math.log10(size))
    return next(number for number in range(start, start + 5) if _rung(number) >= size)


def error_map_svg(title: str, evidence: Mapping[str, Any]) -> str:
    cells, (row_step, column_step) = evidence["map"]["cells"], evidence["map"]["steps"]
    scale = Scale.of(cells)
    across, down = _WIDTH / len(cells[0]), min(40.0, _MAX_HEIGHT / len(cells))
    bottom = _TOP + down * len(cells)
    caption = f"{evidence['output']} {evidence['shape']}: {map_caption(evidence)}"
    parts = [
        _text(_LEFT, 26, title, 'font-size="15" font-weight="bold"'),
        _text(_LEFT, 48, caption),
    ]
    for y, row in enumerate(cells):
        for x, size in enumerate(row):
            parts.append(
                _box(_LEFT + x * across, _TOP + y * down, across, down, scale.colour(size))
            )
    for y in range(0, len(cells), max(1, len(cells) // 8)):
        parts.append(_text(_LEFT - 6, _TOP + y * down + 11, str(y * row_step), 'text-anchor="end"'))
    for x in range(0, len(cells[0]), max(1, len(cells[0]) // 8)):
        parts.append(_text(_LEFT + x * across, _TOP - 6, str(x * column_step)))
    parts.append(_box(_LEFT, _TOP, _WIDTH, bottom - _TOP, "none", "#555"))
    parts.append(_text(_LEFT, bottom + 24, MAP_UNIT))
    for index, (name, colour) in enumerate(scale.legend):
        line, column = divmod(index, _LEGEND_COLUMNS)
        left, top = _LEFT + column * _WIDTH / _LEGEND_COLUMNS, bottom + 35 + 20 * line
        parts += [_box(left, top, 14, 14, colour, "#555"), _text(left + 20, top + 12, name)]
    width, height = _LEFT + _WIDTH + 30, top + 33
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
