"""Summarises an output's errors for `numerics show`, compactly enough to store for every cell."""

import math
from typing import Any

import numpy as np

from harness.core.expected import Array
from harness.verdict.blocks import blocks, elementwise
from harness.verdict.checks import told_apart
from harness.verdict.comparison import Comparison

WORST_ELEMENTS = 8
# Errors are binned and drawn in units of the error to expect of PyTorch in the element's row.
HISTOGRAM_EDGES = (0.25, 0.5, 1, 2, 4, 8, 16, 64, 256, 1024)
_UPPER_EDGES = (*HISTOGRAM_EDGES, np.inf)
MAP_ROWS, MAP_COLUMNS = 32, 64
NOT_FINITE = -1.0


def evidence_of(c: Comparison, wrong: Array) -> dict[str, Any]:
    size = in_units_of_rounding(c, wrong)
    return {
        "output": c.expected.name,
        "shape": list(c.expected.reference.shape),
        "worst": worst_elements(c, size, wrong),
        "histogram": histogram(size),
        "map": error_map(size),
    }


def histogram(size: Array) -> list[int]:
    counts = np.zeros(len(HISTOGRAM_EDGES) + 1, np.int64)
    for (part,) in blocks(size):
        counts -= np.diff([part.size, *(np.count_nonzero(part >= edge) for edge in _UPPER_EDGES)])
    return [*map(int, counts), int(np.count_nonzero(np.isinf(size)))]


def worst_elements(c: Comparison, size: Array, wrong: Array) -> list[dict[str, Any]]:
    own = [] if c.expected.stand_in else ["pytorch"]
    return [
        {
            "at": c.index_text(index),
            **dict(zip(("actual", "reference"), told_apart(c, index, 7), strict=True)),
            **{name: f"{c.yardstick.flat[index].item():.7g}" for name in own},
            "size": float(size.flat[index]),
        }
        for index in _largest(size, wrong if wrong.any() else None)
    ]


def _largest(size: Array, among: Array | None) -> Array:
    """Returns the flat indices of the largest nonzero errors, largest first."""
    flat = size.reshape(-1)
    found, start = np.zeros(0, np.int64), 0
    for part, *kept in blocks(flat, *([] if among is None else [among.reshape(-1)])):
        least = flat[found[-1]] if len(found) == WORST_ELEMENTS else 0
        (new,) = np.nonzero((part > least)[0] & (kept[0][0] if kept else True))
        found = np.concatenate([found, new + start])
        found = found[np.argsort(-flat[found], kind="stable")[:WORST_ELEMENTS]]
        start += part.size
    return found


def in_units_of_rounding(c: Comparison, wrong: Array) -> Array:
    def size(error: Array, reference: Array, row: Array) -> Array:
        relative: Array = np.abs(error) / np.maximum(row, c.ulp(reference) / 2)
        return np.minimum(relative, np.finfo(np.float32).max)

    operands = c.error, c.reference
    sizes = elementwise(size, np.float32, *operands, c.row_error) if c.floating else np.abs(c.error)
    # Where no error at all is allowed, any is off the scale.
    sizes[wrong & (c.exact | (not c.floating))] = HISTOGRAM_EDGES[-1]
    sizes[wrong & ~c.finite] = np.inf
    return sizes


def _most_uneven_axes(size: Array) -> list[int]:
    if size.ndim <= 2:
        return list(range(size.ndim))
    level = np.minimum(size, HISTOGRAM_EDGES[-1], dtype=np.float32)
    np.log1p(level, out=level)

    def variation(axis: int) -> tuple[bool, int, int]:
        others = tuple(a for a in range(size.ndim) if a != axis)
        unevenness = np.ptp(level.max(others)) + np.ptp(level.mean(others))
        # Rounded down, so that the last axes win where the errors lie evenly.
        return size.shape[axis] > 1, int(unevenness), axis

    return sorted(sorted(range(size.ndim), key=variation)[-2:])


def error_map(size: Array) -> dict[str, Any]:
    """Returns a heat map: the largest error per block, on the two axes where errors vary most."""
    axes = _most_uneven_axes(size)
    plane = np.atleast_2d(size.max(tuple(a for a in range(size.ndim) if a not in axes)))
    steps = [
        math.ceil(n / most) for n, most in zip(plane.shape, (MAP_ROWS, MAP_COLUMNS), strict=True)
    ]
    for axis, step in enumerate(steps):
        plane = np.maximum.reduceat(plane, np.arange(0, plane.shape[axis], step), axis)
    cells = [[float(f"{v:.2g}") if math.isfinite(v) else NOT_FINITE for v in row] for row in plane]
    return {"axes": axes, "steps": steps, "cells": cells}
