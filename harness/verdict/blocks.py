"""Works through large arrays a block at a time, so that temporaries stay small and in cache."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from harness.core.expected import Array

_ELEMENTS = 2**15


def blocks(*arrays: Array) -> Iterator[list[Array]]:
    """Yields matching 2-D blocks of the arrays. All broadcast to the shape of the first."""
    planes = [array.reshape(math.prod(array.shape[:-1]), array.shape[-1]) for array in arrays]
    height, width = planes[0].shape
    step, whole = max(1, _ELEMENTS // max(width, 1)), slice(None)
    for top in range(0, height, step):
        for left in range(0, width, _ELEMENTS):
            rows, columns = slice(top, top + step), slice(left, left + _ELEMENTS)
            yield [
                plane[rows if len(plane) > 1 else whole, columns if plane.shape[1] > 1 else whole]
                for plane in planes
            ]


def elementwise(compute: Callable[..., Array], dtype: Any, *arrays: Array) -> Array:
    result: Array = np.empty(arrays[0].shape, dtype)
    for part, *operands in blocks(result, *arrays):
        part[...] = compute(*operands)
    return result


def wide(values: Array, where: Array) -> Array:
    """Returns a float64 copy of a block, with zeros outside `where`."""
    return (values if where.all() else np.where(where, values, 0)).astype(np.float64)


def dot(left: Array, right: Array, where: Array) -> float:
    parts = blocks(left, right, where)
    return sum(float(np.einsum("ij,ij", wide(a, kept), wide(b, kept))) for a, b, kept in parts)


def rms(values: Array, where: Array) -> float:
    count = np.count_nonzero(where)
    squares = (np.square(wide(part, kept)).sum() for part, kept in blocks(values, where))
    return math.sqrt(sum(squares) / count) if count else 0.0
