"""One output beside what PyTorch expects of it, in the form that every check reads."""

import math
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from harness.values.expected import Array, Expected, is_floating

# One rounding's RMS error, in units in the last place.
RMS_ULPS = 1 / math.sqrt(12)
# An element can be judged while PyTorch's own error there is below this share of the output's RMS,
USELESS_SHARE = 0.05
# or is within this many roundings of the element itself.
USELESS_ROUNDINGS = 32
_SMALLEST_MASK, _EMPTY_OCTAVES = 256, 3


class Comparison:
    """`actual` has the expected shape and type. A scalar is treated as one element."""

    def __init__(self, actual: Array, expected: Expected) -> None:
        self.expected = expected
        self.dtype = actual.dtype
        self.floating = is_floating(actual.dtype)
        self.actual = _comparable(actual)
        self.reference = _comparable(expected.reference)
        self.yardstick = _comparable(expected.yardstick)
        self.shape = self.actual.shape
        if expected.choice_indices is not None and expected.choice_values is not None:
            self._take_nearest_choices(expected.choice_indices, expected.choice_values)
        self.exact = self._or_zeros(expected.exact, np.bool_)
        self.spread = self._or_zeros(expected.spread, np.float32)
        self.finite = np.isfinite(self.actual) & np.isfinite(self.reference)
        self.error = _difference(self.actual, self.reference, self.finite)

    @cached_property
    def yardstick_error(self) -> Array:
        both = np.isfinite(self.yardstick) & np.isfinite(self.reference)
        return _difference(self.yardstick, self.reference, both)

    @cached_property
    def ulp(self) -> Array:
        """The spacing of the output's type at each reference value."""
        limits: Any = ml_dtypes.finfo(self.dtype)
        smallest = float(limits.smallest_normal)
        size = np.nan_to_num(np.abs(self.reference, dtype=np.float64), copy=False, posinf=0.0)
        exponent = np.frexp(np.maximum(size, smallest, out=size))[1]
        spacing: Array = np.ldexp(float(limits.eps) / 2, exponent, out=size)
        # Devices may flush the subnormals of types with float32's range, but not those of f16.
        return spacing if self.dtype == np.float16 else np.maximum(spacing, smallest, out=spacing)

    @cached_property
    def reference_rms(self) -> float:
        return rms(self.reference, np.isfinite(self.reference) & ~self.exact)

    @cached_property
    def unsteady(self) -> Array:
        """Where PyTorch's own result is too uncertain to say anything."""
        doubt = np.maximum(np.abs(self.yardstick_error), self.spread)
        unsteady: Array = doubt > USELESS_SHARE * self.reference_rms
        if self.floating and unsteady.any():
            unsteady &= doubt > USELESS_ROUNDINGS * RMS_ULPS * self.ulp
        return unsteady

    @cached_property
    def measured(self) -> Array:
        """The elements that count toward an RMS error."""
        measured: Array = self.finite & ~self.exact & ~self.unsteady
        return measured

    def sums_of_squares(self, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
        """Over `axes`: the output's error, the error to expect of PyTorch, and the count."""

        def total(values: Array) -> Array:
            squares = np.square(values, dtype=np.float64)
            return np.asarray(squares.sum(axes, where=self.measured, keepdims=True))

        own = np.maximum(total(self.yardstick_error), total(self.spread))
        own = np.maximum(own, total(self.ulp) * RMS_ULPS**2)
        return total(self.error), own, np.asarray(self.measured.sum(axes, keepdims=True))

    @cached_property
    def overall(self) -> tuple[float, int]:
        """RMS error over the error to expect of PyTorch, and how many elements that covers."""
        error, own, count = (a.item() for a in self.sums_of_squares(tuple(range(len(self.shape)))))
        return (math.sqrt(error / own) if own else math.inf if error else 0.0), count

    @cached_property
    def row_error(self) -> Array:
        """The RMS error to expect of PyTorch in each row of the last axis."""
        _, own, count = self.sums_of_squares((-1,))
        return np.sqrt(own / np.maximum(count, 1))

    def populations(self) -> list["Comparison"]:
        """Itself, or else its masked and its unmasked elements apart.

        The last place of a mask such as -10,000 would drown every error in its row. A mask shows
        as large values with an empty stretch of magnitudes below them.
        """
        size = np.abs(self.reference[self.finite & ~self.exact], dtype=np.float64)
        if not self.floating or not size.size or size.max() < _SMALLEST_MASK:
            return [self]
        exponents, counts = np.unique(np.frexp(size[size > 0])[1], return_counts=True)
        has_gap = (np.diff(exponents) > _EMPTY_OCTAVES) & (2.0 ** exponents[1:] > _SMALLEST_MASK)
        has_gap &= counts.cumsum()[:-1] >= max(4, size.size / 500)
        if not has_gap.any():
            return [self]
        is_small = np.abs(self.reference) < 2.0 ** exponents[has_gap.argmax()]
        return [self._only(is_small), self._only(~is_small)]

    def _only(self, kept: Array) -> "Comparison":
        """The other elements look like moved data that arrived intact."""
        actual, reference, yardstick, spread = (
            np.where(kept, values, 0).astype(values.dtype)
            for values in (self.actual, self.reference, self.yardstick, self.spread)
        )
        expected = Expected(self.expected.name, reference, yardstick, spread, self.exact | ~kept)
        return Comparison(actual.astype(self.dtype), expected)

    def place(self, flat_index: int | np.integer[Any]) -> str:
        index = np.unravel_index(flat_index, self.shape) if self.expected.reference.ndim else ()
        return f"{self.expected.name}[{','.join(map(str, index))}]"

    def _or_zeros(self, values: Array | None, dtype: Any) -> Array:
        return np.broadcast_to(np.zeros((), dtype) if values is None else values, self.shape)

    def _take_nearest_choices(self, indices: Array, values: Array) -> None:
        distance = np.abs(self.actual.reshape(-1)[indices] - values)
        by_distance = np.lexsort((distance, indices))
        nearest = by_distance[np.unique(indices[by_distance], return_index=True)[1]]
        places, chosen = indices[nearest], values[nearest]
        self.reference, self.yardstick = self.reference.copy(), self.yardstick.copy()
        self.reference.reshape(-1)[places] = chosen
        self.yardstick.reshape(-1)[places] = chosen.astype(self.dtype)


def rms(values: Array, where: Array | bool = True) -> float:
    count = np.count_nonzero(np.broadcast_to(where, values.shape))
    total = np.square(values, dtype=np.float64).sum(where=where)
    return math.sqrt(total / count) if count else 0.0


def _comparable(values: Array) -> Array:
    """numpy computes slowly, or not at all, in the narrow types."""
    is_narrow = is_floating(values.dtype) and values.dtype.itemsize < 4
    return np.atleast_1d(values.astype(np.float32) if is_narrow else values)


def _difference(values: Array, reference: Array, where: Array) -> Array:
    difference: Array = np.subtract(
        values, reference, out=np.zeros(values.shape), where=where, dtype=np.float64
    )
    return difference
