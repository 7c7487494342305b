"""Joins the worst elements, histograms and error maps of a tensor's slabs."""

import math
from typing import Any

import numpy as np

from harness.core.expected import Array
from harness.verdict import evidence
from harness.verdict.slabs import Slab, Whole

_MOST_CELLS = 2**18


class SlabEvidence:
    def __init__(self, whole: Whole) -> None:
        self._shape, self._name, self._has_wrong = whole.shape, "", False
        self._worst: list[dict[str, Any]] = []
        self._histogram: Array = np.zeros((), np.int64)
        # Which two axes the map shows is known only at the end, so all are kept, coarsely.
        cells = [min(size, evidence.MAP_COLUMNS) for size in whole.shape]
        while math.prod(cells) > _MOST_CELLS:
            cells[cells.index(max(cells))] //= 2
        self._steps = [math.ceil(size / n) for size, n in zip(whole.shape, cells, strict=True)]
        shape = [math.ceil(size / n) for size, n in zip(whole.shape, self._steps, strict=True)]
        self._grid = np.zeros(shape)

    def add(self, c: Slab, wrong: Array) -> None:
        self._name = c.expected.name
        sizes = evidence.in_units_of_rounding(c, wrong)
        self._histogram = self._histogram + evidence.histogram(sizes)
        if wrong.any() and not self._has_wrong:
            self._worst, self._has_wrong = [], True
        if not sizes.any():
            return
        if wrong.any() or not self._has_wrong:
            found = self._worst + evidence.worst_elements(c, sizes, wrong)
            self._worst = sorted(found, key=lambda row: -row["size"])[: evidence.WORST_ELEMENTS]
        cells = np.ix_(*(c.positions(axis) // step for axis, step in enumerate(self._steps)))
        flat = np.zeros((), np.int64)
        for along, size in zip(cells, self._grid.shape, strict=True):
            flat = flat * size + along
        np.maximum.at(self._grid.reshape(-1), flat.reshape(-1), sizes.astype(float).reshape(-1))

    def summary(self) -> dict[str, Any]:
        plane = evidence.error_map(self._grid)
        coarseness = [1, *(self._steps[axis] for axis in plane["axes"])][-2:]
        plane["steps"] = [a * b for a, b in zip(plane["steps"], coarseness, strict=True)]
        return {
            "output": self._name,
            "shape": list(self._shape),
            "worst": self._worst,
            "histogram": self._histogram.tolist(),
            "map": plane,
        }
