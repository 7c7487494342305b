"""Compares one output with its reference, and computes the statistics that the checks share."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harness.core.expected import Array, Expected
from harness.core.number_types import BY_NAME, FLOAT32, is_floating
from harness.verdict.blocks import blocks, elementwise, rms, wide
from harness.verdict.magnitudes import beneath_larger_values, typical_sizes

# One rounding's RMS error, in units in the last place.
RMS_ULPS = 1 / math.sqrt(12)
# An element can be judged while PyTorch's own error there is below this share of the output's RMS,
NOISE_SHARE = 0.05
# or is within this many roundings of the element itself.
NOISE_ROUNDINGS = 32
# A reference this far below the spread is zero but for float64's own roundings.
_ONLY_NOISE = 1e-6
_EXPONENT_BITS = 0x7FF << 52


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
        self.exact = self._or_zeros(expected.exact, np.bool_)
        self.spread = self._or_zeros(expected.spread, np.float32)
        self.after_tie = self._or_zeros(expected.after_tie, np.bool_)
        self.has_choice, self.other_choices = self._or_zeros(None, np.bool_), 0
        if expected.choice_indices is not None and expected.choice_values is not None:
            self._take_nearest_choices(expected.choice_indices, expected.choice_values)
        if self.floating and not expected.trials and not self.exact.all():
            self.spread = self._estimated_spread()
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
    def signal(self) -> float:
        """The size that an error must stay well below. An output of zeros has none, so it is 1."""
        noise = rms(self.spread, self.finite & ~self.exact)
        return self.reference_rms if self.reference_rms > _ONLY_NOISE * noise else 1.0

    @cached_property
    def signals(self) -> Array:
        """The signal for each element, to which far larger values such as a mask add nothing."""
        beneath = beneath_larger_values(self.reference) if self.signal > 1 else None
        if beneath is None:
            return np.broadcast_to(self.signal, self.shape)
        return beneath.clip(1, self.signal)

    @cached_property
    def unstable(self) -> Array:
        """The elements where PyTorch's own error is too large for them to be judged."""

        def is_unstable(
            own: Array, spread: Array, error: Array, reference: Array, signal: Array
        ) -> Array:
            doubt = np.maximum(np.abs(own), spread)
            unstable: Array = doubt > NOISE_SHARE * signal
            if unstable.any():
                ulp = self.ulp(reference) if self.floating else 0
                unstable &= doubt > NOISE_ROUNDINGS * RMS_ULPS * ulp
                # What PyTorch and the output both get right is right, however it might have gone.
                unstable &= np.maximum(np.abs(own), np.abs(error)) > ulp
            return unstable

        own, least = self.yardstick_error, NOISE_SHARE * min(self.signal, 1)
        if max(self.spread.max(initial=0), own.max(initial=0), -own.min(initial=0)) <= least:
            return np.broadcast_to(False, self.shape)
        operands = own, self.spread, self.error, self.reference, self.signals
        return elementwise(is_unstable, np.bool_, *operands) & ~self.exact

    @cached_property
    def measured(self) -> Array:
        """The elements that count toward an RMS error."""
        measured: Array = self.finite & ~self.exact & ~self.unstable
        return measured

    @property
    def parts(self) -> tuple[Array, ...]:
        """The arrays whose blocks `terms` takes."""
        return self.measured, self.error, self.yardstick_error, self.spread, self.reference

    def terms(self, kept: Array, error: Array, own: Array, spread: Array, reference: Array) -> Sums:
        """Returns what each element of a block adds to the sums."""
        rounding = RMS_ULPS * self.ulp(reference)
        sizes = [np.abs(wide(part, kept)) for part in (error, own, spread, rounding)]
        return Sums._make([kept.astype(np.float64), *map(np.square, sizes), sizes[0], *sizes[2:]])

    @cached_property
    def _sums(self) -> tuple[Sums, Sums]:
        rows = Sums(*np.zeros((len(Sums._fields), *self.shape[:-1], 1)))
        columns = Sums(*np.zeros((len(Sums._fields), self.shape[-1])))
        for kept, error, own, spread, reference, *totals in blocks(*self.parts, *rows, *columns):
            if not kept.any():
                continue
            terms = self.terms(kept, error, own, spread, reference)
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

    @cached_property
    def rms_errors(self) -> tuple[float, float]:
        """The output's and PyTorch's own, over all finite elements."""
        return rms(self.error, self.finite), rms(self.yardstick_error, self.finite)

    @cached_property
    def sliced_axes(self) -> list[int]:
        """The axes whose slices are more than one element, and less than the output."""
        return [axis for axis, size in enumerate(self.shape) if size not in (1, self.actual.size)]

    def position(self, axis: int, index: int) -> int:
        """Returns the output's index for one of `slices(axis)`. Only a slab's differs."""
        return index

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

    def _estimated_spread(self) -> Array:
        """Stands in for the error of terms that cancel, where no trials have measured it."""
        half_a_rounding = 0.72 * RMS_ULPS * BY_NAME[self.dtype.name].eps / 2
        estimate = half_a_rounding * typical_sizes(self.reference, by_column=True)
        return np.maximum(self.spread, estimate, dtype=self.error_type)

    def _take_nearest_choices(self, indices: Array, values: Array) -> None:
        distance = np.abs(self.actual.reshape(-1)[indices].astype(np.float64) - values)
        by_distance = np.lexsort((distance, indices))
        nearest = by_distance[np.unique(indices[by_distance], return_index=True)[1]]
        places, chosen = indices[nearest], values[nearest]
        # Of nearly equal floats, another may be the nearest by rounding alone.
        apart = NOISE_ROUNDINGS * self.ulp(chosen) if self.floating else 0
        moved = np.abs(chosen - self.reference.reshape(-1)[places]) > apart
        self.other_choices = int(np.count_nonzero(moved))
        self.reference, self.yardstick = self.reference.copy(), self.yardstick.copy()
        self.reference.reshape(-1)[places] = chosen
        self.yardstick.reshape(-1)[places] = chosen.astype(self.dtype)
        self.has_choice = np.zeros(self.shape, np.bool_)
        self.has_choice.reshape(-1)[places] = True
