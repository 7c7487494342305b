"""Cuts a large tensor into slabs, each of which the checks see with the whole tensor's sums."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from harness.core.expected import Array, Expected
from harness.verdict.comparison import Comparison, Sums
from harness.verdict.patterns import Moments, moments_of

SLAB_ELEMENTS = 2**19

Index = tuple[slice, ...]
ReadSlab = Callable[[Index], tuple[Array, Expected]]


def cut(shape: tuple[int, ...], *, sample_rows: bool) -> Iterator[Index]:
    """Yields slabs of about equal size, which hold whole rows wherever a row fits.

    A float's tolerance depends on the rest of its row. So with `sample_rows`, a slab takes every
    nth element of a longer row, and not a stretch that may be all zeros or all masked.
    """
    parts = [[slice(0, size)] for size in shape]
    elements = math.prod(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: shape[axis] <= SLAB_ELEMENTS):
        if elements <= SLAB_ELEMENTS:
            break
        size, rest = shape[axis], elements // shape[axis]
        count = math.ceil(size / max(SLAB_ELEMENTS // rest, 1))
        if sample_rows and axis == len(shape) - 1:
            # A row may be a flattened tensor. A common factor would sample only some columns.
            count = next(n for n in range(count, size + 1) if n == size or math.gcd(n, size) == 1)
            parts[axis] = [slice(n, size, count) for n in range(count)]
        else:
            parts[axis] = [slice(n * size // count, (n + 1) * size // count) for n in range(count)]
        elements = rest * math.ceil(size / count)
    return itertools.product(*parts)


class Whole:
    """A tensor in slabs, and the sums over all of it, which take a pass of their own."""

    def __init__(self, shape: tuple[int, ...], read: ReadSlab, *, sample_rows: bool) -> None:
        self.shape, self.size, self._read = shape, math.prod(shape), read
        self._indices = list(cut(shape, sample_rows=sample_rows))
        self.sliced_axes = [axis for axis, size in enumerate(shape) if size not in (1, self.size)]
        # An axis too long to keep sums for is cut first, so a slab holds whole slices of it.
        self.slices = {
            axis: np.zeros((len(Sums._fields), shape[axis]))
            for axis in self.sliced_axes
            if shape[axis] <= SLAB_ELEMENTS
        }
        total, moments = np.zeros(len(Sums._fields)), np.zeros(len(Moments._fields))
        for index in self._indices:
            c = Comparison(*read(index))
            total += c.total
            moments += moments_of(c, c.finite)
            for axis, sums in self.slices.items():
                for kept, part in zip(sums, c.slices(axis), strict=True):
                    kept[index[axis]] += part.reshape(-1)
            del c  # before the next one is made
        self.total, self.moments = Sums(*total), Moments(*map(float, moments))

    def for_each_slab(self, visit: Callable[["Slab"], None]) -> None:
        for index in self._indices:
            visit(Slab(*self._read(index), self, index))


class Slab(Comparison):
    """A slab's elements, with the statistics and the indices of the whole tensor."""

    def __init__(self, actual: Array, expected: Expected, whole: Whole, index: Index) -> None:
        super().__init__(actual, expected)
        self.whole, self.index = whole, index
        self.total, self.sliced_axes = whole.total, whole.sliced_axes
        self.rms_errors = whole.moments.rms_errors

    def slices(self, axis: int) -> Sums:
        if axis not in self.whole.slices:
            return super().slices(axis)
        shape = (-1, *[1] * (len(self.shape) - 1 - axis))
        return Sums(*(sums[self.index[axis]].reshape(shape) for sums in self.whole.slices[axis]))

    def position(self, axis: int, index: int) -> int:
        return range(self.whole.shape[axis])[self.index[axis]][index]

    def indices(self, flat_index: int | np.integer[Any]) -> list[int]:
        own = np.unravel_index(flat_index, self.shape)
        return [self.position(axis, int(index)) for axis, index in enumerate(own)]

    def index_text(self, flat_index: int | np.integer[Any]) -> str:
        return f"[{','.join(map(str, self.indices(flat_index)))}]"

    def positions(self, axis: int) -> Array:
        """Returns the indices in the whole tensor that the slab holds of `axis`."""
        part = self.index[axis]
        return np.arange(part.start, part.stop, part.step)
