"""What `numerics show` draws for one output, small enough to keep for every cell."""

import math
from typing import Any

import numpy as np

from harness.values.expected import Array
from harness.verdict.comparison import Comparison

WORST_ELEMENTS = 8
# Errors are binned and drawn in units of the error to expect of PyTorch in the element's row.
HISTOGRAM_EDGES = (0.25, 0.5, 1, 2, 4, 8, 16, 64, 256, 1024)
MAP_ROWS, MAP_COLUMNS = 32, 64
NOT_FINITE = -1.0


def evidence_of(c: Comparison, wrong: Array) -> dict[str, Any]:
    size = _in_units_of_rounding(c, wrong)
    counts = np.histogram(size, [0, *HISTOGRAM_EDGES, np.finfo(np.float64).max])[0]
    flat = np.where(wrong, size, 0).reshape(-1) if wrong.any() else size.reshape(-1)
    count = min(WORST_ELEMENTS, flat.size)
    # argpartition crawls when most values are equal, as in an exact output.
    candidates = (
        np.flatnonzero(flat)
        if np.count_nonzero(flat) <= count
        else np.argpartition(flat, -count)[-count:]
    )
    worst = candidates[np.argsort(-flat[candidates], kind="stable")[:WORST_ELEMENTS]]
    return {
        "output": c.expected.name,
        "shape": list(c.expected.reference.shape),
        "worst": [
            {
                "at": c.place(index).removeprefix(c.expected.name),
                "actual": f"{c.actual.flat[index].item():.7g}",
                "reference": f"{c.reference.flat[index].item():.7g}",
                "pytorch": f"{c.yardstick.flat[index].item():.7g}",
                "size": float(size.flat[index]),
            }
            for index in worst
        ],
        "histogram": [*map(int, counts), int(np.count_nonzero(np.isinf(size)))],
        "map": _map(size),
    }


def _in_units_of_rounding(c: Comparison, wrong: Array) -> Array:
    size = np.abs(c.error)
    if c.floating:
        size /= np.maximum(c.row_error, c.ulp / 2)
    # Where no error at all is allowed, any is off the scale.
    size[wrong & (c.exact | (not c.floating))] = HISTOGRAM_EDGES[-1]
    size[wrong & ~c.finite] = np.inf
    return size


def _map(size: Array) -> dict[str, Any]:
    """The largest error in each block of the two axes along which the errors vary most."""
    level = np.log1p(np.minimum(size, HISTOGRAM_EDGES[-1], dtype=np.float32))

    def variation(axis: int) -> tuple[bool, int, int]:
        others = tuple(a for a in range(size.ndim) if a != axis)
        unevenness = np.ptp(level.max(others)) + np.ptp(level.mean(others))
        # Rounded down, so that the last axes win where the errors lie evenly.
        return size.shape[axis] > 1, int(unevenness), axis

    axes = sorted(sorted(range(size.ndim), key=variation)[-2:])
    plane = np.atleast_2d(size.max(tuple(a for a in range(size.ndim) if a not in axes)))
    steps = [
        math.ceil(n / most) for n, most in zip(plane.shape, (MAP_ROWS, MAP_COLUMNS), strict=True)
    ]
    for axis, step in enumerate(steps):
        plane = np.maximum.reduceat(plane, np.arange(0, plane.shape[axis], step), axis)
    cells = [[float(f"{v:.2g}") if math.isfinite(v) else NOT_FINITE for v in row] for row in plane]
    return {"axes": axes, "steps": steps, "cells": cells}
