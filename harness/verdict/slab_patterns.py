"""Finds the pattern of a tensor's errors from counts that are kept slab by slab."""

import math
from dataclasses import replace

import numpy as np

from harness.core.expected import Array
from harness.verdict import patterns, slabs
from harness.verdict.patterns import Pattern
from harness.verdict.slabs import Slab, Whole


class _Profile:
    """Counts the wrong elements along an axis. One that is longer than a slab is kept in bins."""

    def __init__(self, size: int) -> None:
        self.width = math.ceil(size / slabs.SLAB_ELEMENTS)
        bins = math.ceil(size / self.width)
        self._counts, self._last = np.zeros((2, bins), np.int64)
        self._first = np.full(bins, size)

    def add(self, positions: Array, counts: Array) -> None:
        positions, counts = positions[counts > 0], counts[counts > 0]
        bins = positions // self.width
        np.add.at(self._counts, bins, counts)
        np.minimum.at(self._first, bins, positions)
        np.maximum.at(self._last, bins, positions)

    def dense_runs(self) -> tuple[Array, Array, int]:
        """Returns where the runs of often wrong slices start and end, and the count in them."""
        density = self._counts / np.maximum(self._last - self._first + 1, 1)
        kept = density >= patterns.DENSE_SHARE * density.max()
        first, last = self._first[kept], self._last[kept]
        is_gap = first[1:] - last[:-1] > 1
        starts, ends = first[np.r_[True, is_gap]], last[np.r_[is_gap, True]]
        return starts, ends, int(self._counts[kept].sum())


class SlabPatterns:
    def __init__(self, whole: Whole) -> None:
        self._whole, self._name, self._place = whole, "", ""
        self.count = self._zeros = self._off_border = 0
        self._not_finite = False
        self._profiles = {axis: _Profile(n) for axis, n in enumerate(whole.shape) if n > 1}

    def add(self, c: Slab, wrong: Array) -> None:
        if not wrong.any():
            return
        self._name, self._place = c.expected.name, c.place(np.argmax(wrong))
        values = c.actual[wrong]
        self.count += values.size
        self._zeros += int(np.count_nonzero(values == 0))
        self._not_finite |= not np.isfinite(values).all()
        for axis, profile in self._profiles.items():
            counts = wrong.reshape(math.prod(c.shape[:axis]), c.shape[axis], -1).sum((0, 2))
            profile.add(c.positions(axis), counts)
        if wrong.ndim > 1:
            rows, columns = (
                c.positions(a) % max(self._whole.shape[a] - 1, 1) > 0 for a in (-2, -1)
            )
            self._off_border += int(np.count_nonzero(wrong & rows[:, None] & columns))

    def pattern(self) -> Pattern:
        scale, offset = (None, None) if self._not_finite else patterns.fit(self._whole.moments)
        found = Pattern(not_finite=self._not_finite, scale=scale, offset=offset)
        if not self.count:
            return found
        is_unwritten = self._zeros / self.count >= patterns.NEARLY_ALL
        return replace(
            found, unwritten=patterns.ZEROS if is_unwritten else None, region=self._region()
        )

    def _region(self) -> str | None:
        shape, name = self._whole.shape, self._name
        if self.count == 1:
            return f"the one element {self._place}"
        parts, inside, volume, is_compact = [], self.count, self._whole.size, True
        for axis, profile in self._profiles.items():
            starts, ends, count = profile.dense_runs()
            length = int((ends - starts + 1).sum())
            if length < shape[axis] and count >= patterns.NEARLY_ALL * self.count:
                inside, volume = inside - (self.count - count), volume // shape[axis] * length
                # Gaps as narrow as a bin may show the bins' period, and not the fault's.
                is_periodic = not np.diff(starts, 2).any()
                is_periodic &= bool((starts[1:] - ends[:-1] > profile.width).all())
                is_compact &= len(starts) <= patterns.MAX_LISTED or is_periodic
                runs = np.c_[starts, ends][: patterns.MAX_LISTED + 1].tolist()
                parts.append(patterns.describe(axis, runs, shape[axis]))
        if parts and is_compact and patterns.is_filled(inside, volume, self._whole.size):
            return f"{name} {'; '.join(parts)}"
        return patterns.border(name, shape, self.count, self._off_border)
