"""Finds patterns in a wrong output's errors: unwritten elements, a region, a scale or an offset."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.core.expected import Array
from harness.verdict.blocks import dot, rms
from harness.verdict.comparison import Comparison

NEARLY_ALL = 0.95
MAX_LISTED = 4
DENSE_SHARE = 0.1  # of the wrong elements in the worst slice, for a slice to be in the region
ZEROS = "are exactly zero"
# A fit explains the error if its residual is below this share of it.
_UNEXPLAINED = 0.1


@dataclass(frozen=True)
class Pattern:
    relative_error: float = 0.0  # RMS, over the wrong elements
    not_finite: bool = False
    unwritten: str | None = None
    region: str | None = None
    scale: float | None = None
    offset: float | None = None


class Moments(NamedTuple):
    """Sums over an output's elements, from which a scale or an offset is fitted."""

    elements: float
    error: float
    error_squares: float
    yardstick_squares: float
    reference_squares: float
    error_by_reference: float

    def rms(self, squares: float) -> float:
        return math.sqrt(squares / self.elements) if self.elements else 0.0

    @property
    def rms_errors(self) -> tuple[float, float]:
        return self.rms(self.error_squares), self.rms(self.yardstick_squares)


def moments_of(c: Comparison, where: Array) -> Moments:
    squares = (dot(values, values, where) for values in (c.error, c.yardstick_error, c.reference))
    error, product = dot(c.error, where, where), dot(c.error, c.reference, where)
    return Moments._make((np.count_nonzero(where), error, *squares, product))


def pattern_of(c: Comparison, wrong: Array) -> Pattern:
    """Returns the error pattern. `wrong` is all False if only the RMS check failed."""
    where = (wrong if wrong.any() else c.measured) & c.finite
    size = max(rms(c.reference, where), rms(c.actual, where))
    not_finite = bool((wrong & ~np.isfinite(c.actual)).any())
    fitted = c.finite if c.exact.all() else c.finite & ~c.exact
    scale, offset = (None, None) if not_finite else fit(moments_of(c, fitted))
    return Pattern(
        rms(c.error, where) / size if size else 0.0,
        not_finite,
        _unwritten(c, wrong) if wrong.any() else None,
        _region(c, wrong) if wrong.any() else None,
        scale,
        offset,
    )


def _unwritten(c: Comparison, wrong: Array) -> str | None:
    values = c.actual[wrong]
    before = c.expected.before
    if before is not None and np.mean(values == np.atleast_1d(before)[wrong]) >= NEARLY_ALL:
        return "still hold what was there before"
    return ZEROS if np.mean(values == 0) >= NEARLY_ALL else None


def fit(sums: Moments) -> tuple[float | None, float | None]:
    """Returns (scale, offset), with at most one set: the one that explains the output's error."""
    count, (size, own) = sums.elements, sums.rms_errors
    if count < 4 or not size:
        return None, None
    # Rounding remains after any fit.
    allowed = max(_UNEXPLAINED * size, min(2 * own, size / 2))
    signal = sums.rms(sums.reference_squares)
    along = sums.error_by_reference / count / signal if signal else 0.0
    mean = sums.error / count
    if size**2 - max(along**2, mean**2) > allowed**2:
        return None, None
    return (1 + along / signal, None) if abs(along) >= abs(mean) else (None, mean)


def _region(c: Comparison, wrong: Array) -> str | None:
    """Describes the slices that hold the wrong elements, if those are concentrated in a few."""
    if wrong.size == 1:
        return None
    if np.count_nonzero(wrong) == 1:
        return f"the one element {c.place(np.argmax(wrong))}"
    parts, inside = [], wrong
    for axis, size in enumerate(c.shape):
        counts = wrong.sum(tuple(a for a in range(wrong.ndim) if a != axis))
        indices = np.flatnonzero(counts >= DENSE_SHARE * counts.max())
        if len(indices) < size and counts[indices].sum() >= NEARLY_ALL * counts.sum():
            inside = inside.take(indices, axis)
            parts.append((axis, _runs(indices)))
    is_compact = all(len(runs) <= MAX_LISTED or _period(runs) for _, runs in parts)
    if parts and is_compact and is_filled(int(inside.sum()), inside.size, wrong.size):
        return f"{c.expected.name} " + "; ".join(describe(a, r, c.shape[a]) for a, r in parts)
    off_border = int(np.atleast_2d(wrong)[..., 1:-1, 1:-1].sum())
    return border(c.expected.name, c.shape, int(wrong.sum()), off_border)


def is_filled(wrong: int, region: int, output: int) -> bool:
    """Returns whether so many wrong elements mark out a region of that size."""
    return wrong >= 0.25 * region and region <= 0.75 * output


def border(name: str, shape: tuple[int, ...], wrong: int, off_border: int) -> str | None:
    if len(shape) < 2 or min(shape[-2:]) < 4 or wrong < 8 or off_border > (1 - NEARLY_ALL) * wrong:
        return None
    return f"{name}, on the border of axes {len(shape) - 2} and {len(shape) - 1}"


def _runs(indices: Array) -> list[tuple[int, int]]:
    groups = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    return [(int(group[0]), int(group[-1])) for group in groups]


def _period(runs: list[tuple[int, int]]) -> int | None:
    steps = {following[0] - run[0] for run, following in zip(runs, runs[1:], strict=False)}  # noqa: RUF007
    return steps.pop() if len(steps) == 1 else None


def describe(axis: int, runs: list[tuple[int, int]], size: int) -> str:
    spans = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    if len(runs) > MAX_LISTED:
        return f"axis {axis} at {spans[0]} and every {_period(runs)} after"
    text = f"axis {axis} at {', '.join(spans)} of {size}"
    start, end = runs[0]
    tile = min(start & -start, 256)
    if len(runs) > 1 or (start == end != size - 1):
        return text
    if tile >= 8:
        return f"{text} ({'the tail, ' if end == size - 1 else ''}from a tile boundary of {tile})"
    return f"{text} (not from a tile boundary)" if start and start != end else text
