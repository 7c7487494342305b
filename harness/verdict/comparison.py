"""Compares one output with its reference, and computes the statistics that the checks share."""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harness.core.expected import Array, Expected
from harness.core.number_types import BY_NAME, FLOAT32, is_floating
from harness.verdict.blocks import blocks, elementwise, rms, wide

# One rounding's RMS error, in units in the last place.
RMS_ULPS = 1 / math.sqrt(12)
# An element can be judged while PyTorch's own error there is below this share of the output's RMS,
NOISE_SHARE = 0.05
# or is within this many roundings of the element itself.
NOISE_ROUNDINGS = 32
_SMALLEST_MASK, _EMPTY_OCTAVES = 256, 3
_EXPONENT_BITS, _EXPONENT_SHIFT, _EXPONENT_BIAS = 0x7FF << 52, 52, 1023


class Sums(NamedTuple):
    """Sums over the measured elements of each slice: count, squares, then magnitudes (`_size`)."""

    elements: Array
    error: Array
    yardstick: Array
    spread: Array
    rounding: Array
    error_size: Array
    spread_size: Array
    rounding_size: Array

    @property
    def own(self) -> Array:
        """The sum of squares of the error expected of PyTorch."""
        return np.maximum(np.maximum(self.yardstick, self.spread), self.rounding)

    def each(self, change: Callable[[Array], Any]) -> "Sums":
        return Sums(*map(change, self))


class Comparison:
    """An output and its errors. `actual` has the expected shape and type; a scalar becomes 1-D."""

    def __init__(self, actual: Array, expected: Expected) -> None:
        self.expected = expected
        self.dtype = actual.dtype
        self.floating = is_floating(actual.dtype)
        self.actual, self.reference, self.yardstick = map(
            np.ascontiguousarray, (actual, expected.reference, expected.yardstick)
        )
        self.shape = self.actual.shape
        # Errors need few digits. Their sums are taken in float64.
        fits_float32 = self.floating and self.dtype.itemsize <= FLOAT32.bytes
        self.error_type = np.float32 if fits_float32 else np.float64
        if expected.choice_indices is not None and expected.choice_values is not None:
            self._take_nearest_choices(expected.choice_indices, expected.choice_values)
        self.exact = self._or_zeros(expected.exact, np.bool_)
        self.spread = self._or_zeros(expected.spread, np.float32)
        self.error, self.finite = self._error_of(self.actual)
        self.yardstick_error = self._error_of(self.yardstick)[0]

    def ulp(self, reference: Array) -> Array:
        """Returns the spacing of the output's type at each value in a block of the reference."""
        limits = BY_NAME[self.dtype.name]
        smallest = limits.smallest_normal
        bits = reference.astype(np.float64, copy=False).view(np.int64)
        power = (bits & _EXPONENT_BITS).view(np.float64)
        power[(power < smallest) | (power == np.inf)] = smallest
        power *= limits.eps
        return np.maximum(power, smallest, out=power) if limits.flushes_subnormals else power

    @cached_property
    def reference_rms(self) -> float:
        return rms(self.reference, np.isfinite(self.reference) & ~self.exact)

    @cached_property
    def unstable(self) -> Array:
        """The elements where PyTorch's own error is too large for them to be judged."""

        def is_unstable(own: Array, spread: Array, reference: Array, exact: Array) -> Array:
            doubt = np.maximum(np.abs(own), spread)
            unstable: Array = doubt > NOISE_SHARE * self.reference_rms
            if self.floating and unstable.any():
                unstable &= doubt > NOISE_ROUNDINGS * RMS_ULPS * self.ulp(reference)
            return unstable & ~exact

        operands = self.yardstick_error, self.spread, self.reference, self.exact
        return elementwise(is_unstable, np.bool_, *operands)

    @cached_property
    def measured(self) -> Array:
        """The elements that count toward an RMS error."""
        measured: Array = self.finite & ~self.exact & ~self.unstable
        return measured

    @cached_property
    def _sums(self) -> tuple[Sums, Sums]:
        rows = Sums(*np.zeros((len(Sums._fields), *self.shape[:-1], 1)))
        columns = Sums(*np.zeros((len(Sums._fields), self.shape[-1])))
        arrays = self.measured, self.error, self.yardstick_error, self.spread, self.reference
        for kept, error, own, spread, reference, *totals in blocks(*arrays, *rows, *columns):
            if not kept.any():
                continue
            rounding = RMS_ULPS * self.ulp(reference)
            sizes = [np.abs(wide(part, kept)) for part in (error, own, spread, rounding)]
            terms = [kept.astype(np.float64), *map(np.square, sizes), sizes[0], *sizes[2:]]
            for term, row, column in zip(terms, totals, totals[len(terms) :], strict=False):
                row += np.einsum("ij->i", term)[:, None]
                column += term.sum(0)
        return rows, columns

    @property
    def rows(self) -> Sums:
        """The sums for each row of the last axis."""
        return self._sums[0]

    @cached_property
    def total(self) -> Sums:
        return self._sums[1].each(np.sum)

    def slices(self, axis: int) -> Sums:
        """Returns the sums for each index of `axis`, shaped to broadcast against the output."""
        if axis == len(self.shape) - 1:
            return self._sums[1]
        others = tuple(a for a in range(len(self.shape)) if a != axis)
        return self.rows.each(lambda sums: sums.sum(others, keepdims=True))

    @property
    def ratio(self) -> float:
        """RMS error over the error to expect of PyTorch."""
        error, own = float(self.total.error), float(self.total.own)
        return math.sqrt(error / own) if own else math.inf if error else 0.0

    @property
    def row_error(self) -> Array:
        """The RMS error to expect of PyTorch in each row of the last axis."""
        return np.sqrt(self.rows.own / np.maximum(self.rows.elements, 1))

    def split_by_mask(self) -> list["Comparison"]:
        """Returns separate comparisons for unmasked and masked elements, or [self] with no mask.

        One ulp of a mask value such as -10,000 would hide every other error in its row. A mask is
        detected as large values with a gap in magnitude below them.
        """
        return self._mask_split or [self]

    @cached_property
    def _mask_split(self) -> list["Comparison"]:
        if not self.floating:
            return []
        if -_SMALLEST_MASK < self.reference.min() <= self.reference.max() < _SMALLEST_MASK:
            return []
        counts = np.zeros(2 * (_EXPONENT_BIAS + 1), np.int64)
        for reference, kept in blocks(self.reference, self.finite & ~self.exact):
            bits = reference[kept].astype(np.float64).view(np.int64) & _EXPONENT_BITS
            counts += np.bincount(bits >> _EXPONENT_SHIFT, minlength=len(counts))
        octaves = np.flatnonzero(counts[1:]) + 1  # bin 0 holds the zeros
        starts = 2.0 ** (octaves[1:] - _EXPONENT_BIAS)
        has_gap = (np.diff(octaves) > _EMPTY_OCTAVES) & (starts >= _SMALLEST_MASK)
        has_gap &= counts[octaves].cumsum()[:-1] >= max(4, counts.sum() / 500)
        if not has_gap.any():
            return []
        edge = starts[has_gap.argmax()]
        is_small = (self.reference < edge) & (self.reference > -edge)
        return [self._only(is_small), self._only(~is_small)]

    def _only(self, kept: Array) -> "Comparison":
        """Returns a copy that measures only the `kept` elements, and treats the rest as exact."""
        part = copy.copy(self)
        for name, member in vars(Comparison).items():
            if isinstance(member, cached_property):
                vars(part).pop(name, None)
        part.exact, part.finite = self.exact | ~kept, self.finite & kept
        return part

    @property
    def own_error_name(self) -> str:
        return "one rounding's" if self.expected.stand_in else "PyTorch's own"

    @property
    def own_result_name(self) -> str:
        return "the rounded reference" if self.expected.stand_in else "PyTorch's own result"

    def place(self, flat_index: int | np.integer[Any]) -> str:
        return self.expected.name + self.index_text(flat_index)

    def index_text(self, flat_index: int | np.integer[Any]) -> str:
        index = np.unravel_index(flat_index, self.shape) if self.expected.reference.ndim else ()
        return f"[{','.join(map(str, index))}]"

    def _error_of(self, values: Array) -> tuple[Array, Array]:
        """Returns the error and a mask of where both sides are finite. Elsewhere the error is 0."""
        error, finite = np.empty(self.shape, self.error_type), np.empty(self.shape, np.bool_)
        largest = float(np.finfo(self.error_type).max)
        for out, both, value, reference in blocks(error, finite, values, self.reference):
            value = value.astype(np.float64)
            both[...] = np.isfinite(value) & np.isfinite(reference)
            value -= reference
            out[...] = wide(value, both).clip(-largest, largest)
        return error, finite

    def _or_zeros(self, values: Array | None, dtype: Any) -> Array:
        return np.broadcast_to(np.zeros((), dtype) if values is None else values, self.shape)

    def _take_nearest_choices(self, indices: Array, values: Array) -> None:
        distance = np.abs(self.actual.reshape(-1)[indices].astype(np.float64) - values)
        by_distance = np.lexsort((distance, indices))
        nearest = by_distance[np.unique(indices[by_distance], return_index=True)[1]]
        places, chosen = indices[nearest], values[nearest]
        self.reference, self.yardstick = self.reference.copy(), self.yardstick.copy()
        self.reference.reshape(-1)[places] = chosen
        self.yardstick.reshape(-1)[places] = chosen.astype(self.dtype)
