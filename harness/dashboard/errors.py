"""An output's error map and worst elements, for a page."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.reporting.cell_view import map_caption
from harness.reporting.picture import Scale
from harness.verdict.checks import times

_MOST_TICKS = 4


@dataclass(frozen=True)
class Errors:
    """Only the blocks are a drawing. The labels are the page's text, which keeps its size."""

    output: str
    caption: str
    rows: int
    columns: int
    paths: dict[str, str]  # an SVG path for each colour, whose strokes are one block thick
    legend: list[tuple[str, str]]
    row_ticks: list[tuple[float, int]]  # a position in percent, and the index there
    column_ticks: list[tuple[float, int]]
    worst: list[dict[str, str]]

    @classmethod
    def of(cls, evidence: Mapping[str, Any]) -> "Errors":
        cells, (row_step, column_step) = evidence["map"]["cells"], evidence["map"]["steps"]
        scale, rows, columns = Scale.of(cells), len(cells), len(cells[0])
        paths = _paths(cells, scale)
        return cls(
            f"{evidence['output']}, shape {evidence['shape']}",
            map_caption(evidence),
            rows,
            columns,
            paths,
            [(name, colour) for name, colour in scale.legend if colour in paths],
            _ticks(rows, row_step),
            _ticks(columns, column_step),
            list(map(_element, evidence.get("worst", []))),
        )


def _paths(cells: Sequence[Sequence[float]], scale: Scale) -> dict[str, str]:
    colours = {size: scale.colour(size) for size in set(itertools.chain(*cells))}
    strokes: dict[str, list[str]] = {}
    for y, row in enumerate(cells):
        x = 0
        for colour, blocks in itertools.groupby(map(colours.__getitem__, row)):
            length = len(list(blocks))
            strokes.setdefault(colour, []).append(f"M{x} {y}h{length}")
            x += length
    return {colour: "".join(own) for colour, own in strokes.items()}


def _ticks(blocks: int, step: int) -> list[tuple[float, int]]:
    every = -(-blocks // _MOST_TICKS)
    return [(round(100 * block / blocks, 1), block * step) for block in range(0, blocks, every)]


def _element(stored: Mapping[str, Any]) -> dict[str, str]:
    row = {"PyTorch" if name == "pytorch" else name: str(value) for name, value in stored.items()}
    del row["size"]
    size = stored["size"]
    return row | {"error": "not finite" if size is None else times(size)}
